"""Folds, the run folder, running members and judging them."""
