"""A hash of a user's code that changes when anything of theirs that it uses does."""

import contextlib
import dis
import functools
import hashlib
import importlib
import inspect
import pickle
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class _Reach(NamedTuple):
    folders: list[Path]
    imports: bool
    objects: bool


def source_hash(
    builder: Any,
    file: Path | None = None,
    text: bytes = b"",
    *,
    imports: bool = True,
    objects: bool = False,
) -> str:
    """A file's own `text` is not enough: it may import layers from another file.

    With `objects`, torch modules that it uses count with their code and attributes.
    """
    home = sys.modules.get(getattr(getattr(builder, "func", builder), "__module__", ""))
    file = file or Path(getattr(home, "__file__", None) or "cell")
    reach = _Reach([file.resolve().parent, Path.cwd()], imports, objects)
    parts = [text.replace(b"\r\n", b"\n"), *_fingerprint(builder, set(), reach)]
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:12]


def _is_users(thing: object, folders: list[Path]) -> bool:
    """Defined in a notebook, a script or a file under `folders`, and not installed."""
    module = thing if inspect.ismodule(thing) else sys.modules.get(getattr(thing, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return True
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ()), "/site-packages"]
    file = Path(next(filter(None, places))).resolve()
    is_ours = module.__name__.startswith("digit_recognizer")
    return (
        not is_ours and "site-packages" not in file.parts and any(map(file.is_relative_to, folders))
    )


def _fingerprint(thing: Any, seen: set[int], reach: _Reach) -> Iterator[bytes]:
    """All the user's code and values that `thing` reaches. A notebook's class has no file."""
    inner: list[Any] = []
    folders = reach.folders
    if isinstance(thing, types.CodeType):
        yield thing.co_code + repr(thing.co_names).encode()
        inner = list(thing.co_consts)
    elif isinstance(thing, functools.partial):
        inner = [thing.func, thing.args, thing.keywords]
    elif isinstance(thing, list | tuple | dict | set | frozenset):
        inner = list(thing.items() if isinstance(thing, dict) else thing)
        inner = sorted(inner, key=repr) if isinstance(thing, set | frozenset) else inner
    elif isinstance(thing, staticmethod | classmethod | property):
        inner = [thing.fget if isinstance(thing, property) else thing.__func__]
    elif isinstance(thing, type | types.FunctionType | types.ModuleType):
        yield thing.__name__.encode()
        if id(thing) not in seen and (not seen or _is_users(thing, folders)):
            seen.add(id(thing))
            inner = _parts(thing)
            if reach.imports and isinstance(thing, types.FunctionType):
                imported = _imported(thing.__code__, thing.__globals__)
                inner += [module for module in imported if _is_users(module, folders)]
    elif hasattr(thing, "state_dict"):  # a network: its pickle would hold memory addresses
        yield re.sub(r" at 0x\w+", "", repr(thing)).encode()
        inner = [t for t in thing.state_dict().values() if "Uninitialized" not in type(t).__name__]
        for module in thing.modules() if reach.objects and hasattr(thing, "modules") else ():
            inner += [type(module), {k: v for k, v in vars(module).items() if k[0] != "_"}]
    elif hasattr(thing, "detach"):
        inner = [thing.detach().cpu().numpy()]
    elif _is_users(type(thing), folders) and hasattr(thing, "__dict__"):
        inner = [type(thing), vars(thing)]
    else:
        try:
            yield pickle.dumps(thing, 4)
        except pickle.PicklingError, TypeError, AttributeError:
            yield type(thing).__name__.encode()
    for part in inner:
        yield from _fingerprint(part, seen, reach)


def _parts(thing: type | types.FunctionType | types.ModuleType) -> list[Any]:
    if not isinstance(thing, types.FunctionType):
        own = [v for k, v in vars(thing).items() if inspect.isfunction(v) or k[:2] != "__"]
        return [*getattr(thing, "__bases__", ()), *own]

    def names(code: types.CodeType) -> list[str]:
        nested = [c for c in code.co_consts if isinstance(c, types.CodeType)]
        loaded = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
        return loaded + [name for c in nested for name in names(c)]

    used = [thing.__globals__[n] for n in names(thing.__code__) if n in thing.__globals__]
    captured = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *used, *captured]


def _imported(code: types.CodeType, scope: dict[str, Any]) -> Iterator[types.ModuleType]:
    """The modules that this code imports only when it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    wanted = [
        (step.argval, names.argval, level.argval)
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    ]
    if {"import_module", "__import__"} & set(code.co_names):
        wanted += [(text, (), 0) for text in code.co_consts if isinstance(text, str)]
    for name, names, level in wanted:
        with contextlib.suppress(Exception):  # building the model will tell what is wrong
            yield importlib.__import__(name, scope, {}, names or (), level)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _imported(constant, scope)
