"""A user's own loss, augmentation or optimiser, from a file or a notebook."""

import ast
import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..core.errors import UserError
from ..core.plan import setting_name
from ..core.recipe import CODE_SETTINGS
from .own_model import ModelFile
from .pretrained import pinned
from .source_hash import source_hash


@contextmanager
def blamed_on(setting: str, wanted: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Your {setting} fails with {error!r}. It must {wanted}.") from error


@dataclass(frozen=True)
class OwnCode:
    source: ModelFile | Callable[..., Any]
    identity: str  # name@hash, which is the setting's value in the recipe

    @classmethod
    def find(cls, setting: str, source: object) -> OwnCode:
        if isinstance(source, str):
            file = ModelFile.read(source, setting)
            with file.builder() as found:
                text = ast.dump(ast.parse(file.text)).encode()
                return cls(file, f"{file}@{source_hash(found, file.path, text, objects=True)}")
        if not callable(source):
            raise UserError(
                f"{setting}= got a {type(source).__name__}. Give a function or class; for an "
                "optimiser, one that builds it from the parameters, such as torch.optim.RMSprop."
            )
        name = getattr(getattr(source, "func", source), "__name__", type(source).__name__)
        return cls(source, f"{name}@{source_hash(source, objects=True)}")

    def fresh(self) -> Callable[..., Any]:
        """A copy, as an object that remembers one member's rows must not serve the next."""
        if not isinstance(self.source, ModelFile):
            return copy.deepcopy(self.source)
        with self.source.builder() as found:
            return found

    def built(self) -> Callable[..., Any]:
        """A class, or a function that needs no argument, makes the thing that is meant."""
        found: Any = self.fresh()
        is_maker = inspect.isclass(found)
        if inspect.isfunction(found):
            is_maker = all(
                p.default is not p.empty for p in inspect.signature(found).parameters.values()
            )
        return found() if is_maker else found


def plain_settings(
    settings: Iterable[tuple[str, object]],
) -> tuple[list[tuple[str, object]], dict[str, OwnCode]]:
    """With an identity in place of each piece of code or backbone's folder; and that code."""
    plain, code = list[tuple[str, object]](), {}
    for typed, value in settings:
        key = setting_name(typed)
        is_a_name = isinstance(value, str) and key == "optimizer" and ":" not in value
        if key in CODE_SETTINGS and not is_a_name and str(value).lower() != "none":
            own = OwnCode.find(key, value)
            code[value := own.identity] = own
        plain.append((key, pinned(str(value)) if key == "backbone" else value))
    return plain, code
