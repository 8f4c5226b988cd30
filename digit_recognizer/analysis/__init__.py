"""From runs and data to results. Judging needs no torch."""
