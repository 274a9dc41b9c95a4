"""`accelguard demo`: a small diffusion transformer, sampled plainly and through both guards."""
