"""A user's own nn.Module: finding it, building it, and noticing when its source changes."""

import dis
import functools
import hashlib
import inspect
import pickle
import runpy
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError

if TYPE_CHECKING:
    from torch import nn

ModelSource = str | Callable[..., Any]


@dataclass(frozen=True)
class OwnModel:
    source: ModelSource  # "file.py:name", or a class or function
    identity: str  # name@hash

    @classmethod
    def find(cls, source: ModelSource) -> "OwnModel":
        if isinstance(source, str):
            path, name = _file_and_name(source)
            code = [path.read_bytes().replace(b"\r\n", b"\n")]
            # The file's own text is not enough: it may import layers from a file beside it.
            code += _fingerprint(_defined_in(path, name), set(), path.parent.resolve())
            source, label = f"{path.resolve()}:{name}", f"{path.name}:{name}"
        elif hasattr(source, "state_dict") and not isinstance(source, type):
            raise UserError(
                "model= got a built network, but each member needs fresh weights. "
                "Pass its class, or a function that builds one."
            )
        else:
            code = list(_fingerprint(source, set(), Path.cwd()))
            label = getattr(getattr(source, "func", source), "__name__", "model")
        return cls(source, f"{label}@{hashlib.sha256(b'|'.join(code)).hexdigest()[:12]}")

    def build(self, shape: tuple[int, ...], classes: int) -> "nn.Module":
        import torch

        source = self.source
        builder = _defined_in(*_file_and_name(source)) if isinstance(source, str) else source
        offered = dict(zip(("channels", "height", "width"), shape, strict=True))
        offered |= {"classes": classes, "num_classes": classes, "in_channels": shape[0]}
        known: dict[str, object] = {**offered, "shape": shape}
        # `width` and `channels` with a default are most likely the network's own settings.
        arguments = {
            name: known[name]
            for name, parameter in inspect.signature(builder).parameters.items()
            if name in known and (parameter.default is parameter.empty or "classes" in name)
        }
        try:
            network = builder(**arguments)
            with torch.no_grad():  # this also gives lazy layers their size
                output = tuple(network.eval()(torch.zeros(2, *shape)).shape)
        except Exception as error:
            raise UserError(
                f"The model {self.identity} fails on images of {shape}: {error!r}. It must build "
                "an nn.Module, and can ask for the arguments `shape` and `classes`."
            ) from error
        if output != (2, classes):
            raise UserError(
                f"The model {self.identity} turns 2 images into {output}. "
                f"It must return one logit a class: (2, {classes})."
            )
        return network


def _file_and_name(source: str) -> tuple[Path, str]:
    file, _, name = source.rpartition(":")
    if not Path(file).is_file():
        raise UserError(f"--model {source}: give a file and a name in it, as my_net.py:build.")
    return Path(file), name


def _defined_in(path: Path, name: str) -> Callable[..., Any]:
    import torch

    folder = str(path.parent.resolve())
    sys.path.insert(0, folder)
    try:
        # A torch.manual_seed() in the file would otherwise give every member the same stream.
        with torch.random.fork_rng(devices=[]):
            defined = runpy.run_path(str(path), run_name="own_model")
    except Exception as error:
        raise UserError(f"{path}: running it fails with {error!r}. Mend the file.") from error
    finally:
        sys.path.remove(folder)
    if not callable(defined.get(name)):
        raise UserError(f"{path}: it defines no function or class {name!r}. Check --model.")
    return defined[name]


def _is_users(thing: object, folder: Path) -> bool:
    """Defined in a notebook, a script or a file under `folder`, and not in an installed package."""
    module = thing if inspect.ismodule(thing) else sys.modules.get(getattr(thing, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return True
    file = Path(getattr(module, "__file__", None) or "/site-packages").resolve()
    is_ours = module.__name__.startswith("digit_recognizer")
    return not is_ours and "site-packages" not in file.parts and file.is_relative_to(folder)


def _fingerprint(thing: Any, seen: set[int], folder: Path) -> Iterator[bytes]:
    """All the user's code and values that `thing` reaches. A notebook's class has no file."""
    inner: list[Any] = []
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
        if id(thing) not in seen and (not seen or _is_users(thing, folder)):
            seen.add(id(thing))
            inner = _parts(thing)
    elif hasattr(thing, "state_dict"):  # a network: its pickle would hold memory addresses
        yield repr(thing).encode()
        inner = [tensor.cpu().numpy() for tensor in thing.state_dict().values()]
    elif hasattr(thing, "detach"):
        inner = [thing.detach().cpu().numpy()]
    elif _is_users(type(thing), folder) and hasattr(thing, "__dict__"):
        inner = [type(thing), vars(thing)]
    else:
        try:
            yield pickle.dumps(thing, 4)
        except (pickle.PicklingError, TypeError, AttributeError):
            yield type(thing).__name__.encode()
    for part in inner:
        yield from _fingerprint(part, seen, folder)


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
