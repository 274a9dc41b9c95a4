"""A stand-in for xformers 0.0.35, whose attention has no CPU path."""
