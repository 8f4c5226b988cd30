"""Fitting and predicting. Nothing here knows of folds, runs or files."""

import numpy as np

Rows = tuple[np.ndarray, np.ndarray]  # images and labels
Weights = dict[str, np.ndarray]
