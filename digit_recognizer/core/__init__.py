"""The values that every other layer shares. Nothing here needs torch."""

import os
from functools import singledispatch
from pathlib import Path

ARTIFACTS = Path("artifacts")
CACHE = ARTIFACTS / ".cache"
# Differences within ±0.05 percentage points (14 of Kaggle's 28,000 test rows) count as none.
MARGIN = 0.0005
METRICS = "accuracy, balanced-accuracy, log-loss, auc, kappa, f1, macro-f1 or map@K"


def is_fast_gpu(device: object) -> bool:
    """Lanes, CUDA graphs and 16 bits have not run on a card yet, so they have to be asked for."""
    return str(device).startswith("cuda") and os.environ.get("DIGITS_FAST_GPU") == "1"


@singledispatch
def describe(result: object) -> str:
    """A result in words. report/ registers the wording, so that no result has to know it."""
    return object.__repr__(result)


@singledispatch
def as_html(result: object) -> str | None:
    return None


class Result:
    """Prints as it does in a terminal, also as the last line of a notebook's cell."""

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)
