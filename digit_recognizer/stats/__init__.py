"""Pure functions of arrays: no torch, no files, no printing."""

Interval = tuple[float, float]

ALPHA = 0.05
# Differences within ±0.05 percentage points (14 of Kaggle's 28,000 test rows) count as none.
MARGIN = 0.0005
