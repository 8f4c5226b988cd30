"""Which jobs are missing, and where they run."""
