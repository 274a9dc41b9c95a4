"""The work of the diagnostics node."""
