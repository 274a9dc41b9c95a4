"""Shared by the node's schema and the guard."""

TOLERANCE = 0.1
VERIFY_EVERY = 4
