"""Fitting and predicting. Nothing here knows of folds, runs or files."""

from typing import Any

import numpy as np

Rows = tuple[Any, np.ndarray]  # images, or what a backbone made of them; and labels
Weights = dict[str, np.ndarray]
