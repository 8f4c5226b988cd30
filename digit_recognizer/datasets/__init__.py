"""Files to a Competition, and submissions in and out."""
