"""Files to a Task, and submissions in and out."""
