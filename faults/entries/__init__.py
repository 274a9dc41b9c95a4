"""The catalogue's entries, by subject."""
