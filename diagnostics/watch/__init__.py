"""Read a running job's counters, and say why it is slow or stands still."""
