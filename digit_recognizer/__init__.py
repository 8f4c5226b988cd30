"""From Kaggle's train.csv to an honest submission, with a test for every improvement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import UserError as UserError

if TYPE_CHECKING:
    from .api import *  # noqa: F403
    from .using.estimator import ImageClassifier as ImageClassifier

_FUNCTIONS = """load check_device explore recipes prepare preview estimate train cross_validate
open_run evaluate assess compare blend compare_parts check_output write_submission write_report
read_handwriting submit draw as_json import_run write_folds runs remove_runs rename_run
predict predictor write_predictions export"""
if not TYPE_CHECKING:
    __all__ = ["UserError", *_FUNCTIONS.split()]


def __getattr__(name: str) -> Any:
    # On first use, so that `digits --help` and the workers do not load the whole library.
    if name == "ImageClassifier":
        return import_module(".using.estimator", __name__).ImageClassifier
    if name not in _FUNCTIONS.split():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".api", __name__), name)


def __dir__() -> list[str]:
    return ["ImageClassifier", "UserError", *_FUNCTIONS.split()]
