"""Cure a node that has failed, and keep a job's work over the end of the process."""
