"""The values that every other layer shares. Nothing here needs torch."""

import os
from contextvars import ContextVar
from functools import singledispatch
from importlib import import_module
from pathlib import Path
from typing import Any

ARTIFACTS = Path("artifacts")
CACHE = ARTIFACTS / ".cache"
# Differences within ±0.05 percentage points (14 of Kaggle's 28,000 test rows) count as none.
MARGIN = 0.0005
METRICS = "accuracy, balanced-accuracy, log-loss, auc, kappa, f1, macro-f1 or map@K"
VERBOSE = ContextVar("verbose", default=False)  # whether words go into detail


def is_fast_gpu(device: object) -> bool:
    """Lanes, CUDA graphs and 16 bits have not run on a card yet, so they have to be asked for."""
    return str(device).startswith("cuda") and os.environ.get("DIGITS_FAST_GPU") == "1"


@singledispatch
def describe(result: object) -> str:
    """A result in words. report/ registers the wording, so that no result has to know it."""
    return object.__repr__(result)


class Result:
    """Prints as it does in a terminal, also as the last line of a notebook's cell."""

    def __repr__(self) -> str:
        return describe(self)

    def _repr_html_(self) -> str:
        return _in_a_notebook().as_cell(self)

    def details(self) -> str:
        """In words, as with --verbose."""
        with VERBOSE.set(True):
            return describe(self)

    def to_frame(self, name: str | None = None) -> Any:
        """One of its tables as a DataFrame: docs/reference.md lists them."""
        return _in_a_notebook().frame_of(self, name)

    def plot(self) -> Any:
        """Its Matplotlib figures, by name."""
        return _in_a_notebook().plot(self)


class Number(Result, float):
    """A number that also knows its interval, and prints with it."""

    @property
    def value(self) -> float:
        return float(self)

    def __bool__(self) -> bool:
        return True  # a score of 0 is still a score


def _in_a_notebook() -> Any:
    return import_module("..report.notebook", __name__)  # late, for pandas and Matplotlib
