"""From Kaggle's train.csv to an honest submission, with a test for every improvement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .api import (
        blend,
        compare,
        cross_validate,
        evaluate,
        load,
        open_run,
        read_handwriting,
        write_report,
        write_submission,
    )

__all__ = [
    "UserError",
    "blend",
    "compare",
    "cross_validate",
    "evaluate",
    "load",
    "open_run",
    "read_handwriting",
    "write_report",
    "write_submission",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `digits --help` and the workers do not load the whole library.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".datasets.loading" if name == "load" else ".api", __name__), name)


def __dir__() -> list[str]:
    return __all__
