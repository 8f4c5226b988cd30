"""Checking the arguments of a call from Python against its annotations."""

import functools
import inspect
import numbers
import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, Union, cast, get_args, get_origin

import numpy as np

from .errors import UserError

_ALSO: dict[Any, Any] = {int: numbers.Integral, float: numbers.Real, bool: (int, np.bool_)}


def _fits(value: object, hint: Any) -> bool:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, types.UnionType):
        return any(_fits(value, option) for option in inner)
    if kind is Literal:
        return isinstance(value, str) and value in inner
    if kind is tuple and isinstance(value, tuple | list):
        return len(value) == len(inner) and all(map(_fits, value, inner, strict=True))
    if kind in (Sequence, Iterable) and isinstance(value, Sequence | np.ndarray | set):
        return not isinstance(value, str) and all(_fits(item, inner[0]) for item in value)
    return isinstance(value, _ALSO.get(kind, kind))


def _plain(value: Any) -> Any:
    value = list(value) if isinstance(value, Iterator) else value
    return value.item() if isinstance(value, np.generic) else value


def checked[Function: Callable[..., Any]](function: Function) -> Function:
    """A wrong argument then raises a UserError that names it, and no TypeError from deep inside."""
    signature, name = inspect.signature(function), function.__name__

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(_plain, args)), {key: _plain(v) for key, v in kwargs.items()}
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            names = ", ".join(signature.parameters) or "nothing"
            raise UserError(f"{name}(): {error}. It takes {names}.") from None
        for key, value in given.items():
            wanted = signature.parameters[key]
            for item in value if wanted.kind is wanted.VAR_POSITIONAL else [value]:
                if not _fits(item, wanted.annotation):
                    is_short = isinstance(item, str | float | int)
                    shown = repr(item) if is_short else f"a {type(item).__name__}"
                    options = re.sub(r"[\w.]+\.|<class '|'>", "", str(wanted.annotation))
                    raise UserError(f"{name}(): {key} cannot be {shown}. It takes {options}.")
        if given.get("margin") is not None and not 0 < given["margin"] <= 1:
            raise UserError(
                f"margin={given['margin']}: give a fraction above 0, such as 0.0005 for 0.05%."
            )
        if given.get("jobs") is not None and given["jobs"] < 1:
            raise UserError(f"jobs={given['jobs']}: give at least 1.")
        return function(*args, **kwargs)

    return cast(Function, call)
