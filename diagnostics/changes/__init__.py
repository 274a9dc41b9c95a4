"""What differs from the last time that a workflow worked."""
