"""A user's own nn.Module, from a file or a notebook."""

import ast
import inspect
import random
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import UserError
from .source_hash import source_hash

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class ModelFile:
    """Read once, so that editing the file while members are still to train changes none of them."""

    path: Path
    name: str
    text: bytes

    @classmethod
    def read(cls, source: str, flag: str = "model") -> ModelFile:
        file, _, name = source.rpartition(":")
        if not Path(file).is_file():
            raise UserError(f"--{flag} {source}: give a file and a name in it, as mine.py:build.")
        return cls(Path(file).resolve(), name, Path(file).read_bytes())

    @contextmanager
    def builder(self) -> Iterator[Callable[..., Any]]:
        """Within it, the builder can import the files beside its own."""
        spec = ModuleSpec("own_model", SourceFileLoader("own_model", str(self.path)))
        module, folder = module_from_spec(spec), str(self.path.parent)
        module.__file__ = str(self.path)
        sys.path.insert(0, folder)
        try:
            yield self._run(module)
        finally:
            sys.path.remove(folder)

    def _run(self, module: types.ModuleType) -> Callable[..., Any]:
        sys.modules[module.__name__] = module  # dataclasses look their module up
        try:
            exec(compile(self.text, self.path, "exec"), vars(module))
        except Exception as error:
            raise UserError(
                f"{self.path}: running it fails with {type(error).__name__}: {error}"
            ) from error
        finally:
            del sys.modules[module.__name__]
        if not callable(found := vars(module).get(self.name)):
            raise UserError(f"{self.path}: no function or class {self.name!r}. Check the name.")
        return found

    def __str__(self) -> str:
        here = Path.cwd().resolve()
        path = self.path.relative_to(here) if self.path.is_relative_to(here) else self.path
        return f"{path.as_posix()}:{self.name}"


ModelSource = str | ModelFile | Callable[..., Any]


@dataclass(frozen=True)
class OwnModel:
    source: ModelFile | Callable[..., Any]
    identity: str  # name@hash
    earlier_identity: str  # as run formats 1 and 2 have it: with comments, and without late imports

    @classmethod
    def find(cls, source: ModelSource) -> OwnModel:
        source = ModelFile.read(source) if isinstance(source, str) else source
        if isinstance(source, ModelFile):
            with source.builder() as builder:
                now = source_hash(builder, source.path, ast.dump(ast.parse(source.text)).encode())
                earlier = source_hash(builder, source.path, source.text, imports=False)
            return cls(source, f"{source}@{now}", f"{source}@{earlier}")
        if hasattr(source, "state_dict") and not isinstance(source, type):
            raise UserError(
                "model= got a built network, but each model needs fresh weights. "
                "Pass its class, or a function that builds one."
            )
        name = getattr(getattr(source, "func", source), "__name__", "model")
        return cls(source, *(f"{name}@{source_hash(source, imports=i)}" for i in (True, False)))

    def _call(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        known: dict = dict.fromkeys(["classes", "num_classes"], classes)
        known |= {"shape": shape, "in_channels": shape[0]}
        source = self.source
        with source.builder() if isinstance(source, ModelFile) else nullcontext(source) as build:
            wanted = inspect.signature(build).parameters
            return build(**{name: value for name, value in known.items() if name in wanted}).cpu()

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        import torch

        next_seed = random.getrandbits(32)
        try:
            network, twin = self._call(shape, classes), self._call(shape, classes)
            with torch.no_grad():  # this also gives lazy layers their size
                output = tuple(network.eval()(torch.zeros(2, *shape)).shape)
        except ImportError as error:
            raise UserError(f"The model {self.identity} needs more installed: {error}.") from error
        except Exception as error:
            raise UserError(
                f"The model {self.identity} fails on images of {shape}: {error!r}. Its builder "
                "can ask for the arguments `shape` and `classes`, to fit the data."
            ) from error
        # Code that fixes its own seed would otherwise give every member the same random stream.
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(next_seed)
        if set(network.parameters()) & set(twin.parameters()):
            raise UserError(
                f"The model {self.identity} reuses layers that exist outside it, so a model would "
                "start from weights that have seen its held-out rows. Create all layers inside it."
            )
        if output != (2, classes):
            raise UserError(
                f"The model {self.identity} turns 2 images into {output}. "
                f"It must return one logit a class: (2, {classes})."
            )
        if not list(network.parameters()):
            raise UserError(f"The model {self.identity} has no weights to train. Add a layer.")
        return network
