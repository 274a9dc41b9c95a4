"""The VAE guard: a rehearsal in a child process, and a ladder of safer ways to run."""
