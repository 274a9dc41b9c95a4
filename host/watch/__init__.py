"""Watch the running job from a thread beside it, and compare it with the last one that worked."""
