"""Which file an id means. Ids may leave off the extension, the folders, or leading zeros."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence

from ..core.errors import UserError
from .album import Entry, role_of
from .picture_file import SUFFIXES

_PLAIN_TEST = re.compile(r"(\w+_)?test(ing)?[\W_]*(set|data|images?|imgs?|\d*)", re.I)


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and f".{suffix.lower()}" in SUFFIXES else name


def _loosely(name: str) -> str:
    stem = _stem(name).casefold()
    return stem.lstrip("0") if stem.isdecimal() else stem


def listed(names: Sequence[object], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


class Finder:
    def __init__(self, pictures: list[Entry]) -> None:
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        for picture in pictures:
            self._by_name[_loosely(picture.parts[-1])].append(picture)
        folders = [picture.parts[:-1] for picture in pictures]
        first, last = min(folders), max(folders)
        self._shared = next(
            (i for i, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]),
            max(0, len(first) - 1),
        )

        self._has_training_folder = any(
            role_of(name) == "train" for folder in set(folders) for name in folder[self._shared :]
        )

    def role(self, picture: Entry) -> tuple[str, int]:
        """By its outermost folder that has one, as a class may be `train` too; and its depth."""
        for depth in range(self._shared, len(picture.parts) - 1):
            role = role_of(name := picture.parts[depth])
            # With no training folder, `valid` and `test tube` are classes.
            if role and (self._has_training_folder or _PLAIN_TEST.fullmatch(name)):
                return role, depth + 1
        return "", 0

    def candidates(self, identifier: str, role: str) -> list[Entry]:
        *folders, name = re.split(r"[/\\]", identifier)
        found = self._by_name.get(_loosely(name), [])
        # Each preference narrows the choice, unless it would leave nothing.
        tests = [
            lambda p: len(p.parts) > 1 and p.parts[-2] in folders[-1:],
            lambda p: len(p.parts) > 2 and p.parts[-3] in folders[-2:-1],
            lambda p: self.role(p)[0] == role,
            lambda p: not self.role(p)[0],
            lambda p: _stem(p.parts[-1]) == _stem(name),
            lambda p: p.parts[-1] == name,
        ]
        for test in tests if len(found) > 1 else ():
            found = list(filter(test, found)) or found
        return found

    def share_found(self, ids: Sequence[str]) -> float:
        """How well a column names files: a grade or a sender may name a few, again and again."""
        sample = ids[:: len(ids) // 500 + 1]
        return sum(bool(self.candidates(i, "")) for i in set(sample)) / len(sample)

    def files(self, table: object, ids: Sequence[str], role: str) -> list[Entry]:
        options = [self.candidates(identifier, role) for identifier in ids]
        # Where both parts count from 1, a missing picture must not be filled from the other part.
        is_own = [bool(found) and self.role(found[0])[0] == role for found in options]
        if 2 * sum(is_own) > len(ids):
            other = "train" if role == "test" else "test"
            options = [
                [p for p in found if self.role(p)[0] != other or other in identifier.lower()]
                for identifier, found in zip(ids, options, strict=True)
            ]
        missing = [i or "an empty id" for i, found in zip(ids, options, strict=True) if not found]
        if missing:
            raise UserError(
                f"{table}: no picture was found for {listed(missing)}. Download the pictures "
                f"again{'' if role == 'test' else ', or remove those rows'}."
            )
        meant: dict[Entry, str] = {}
        for identifier, (first, *others) in zip(ids, options, strict=True):
            if rivals := [p for p in others if not filecmp.cmp(first.path, p.path, shallow=False)]:
                raise UserError(
                    f"{table}: the id {identifier} could mean {listed([first, *rivals])}. Write "
                    "the folder and the extension into the ids, or move the other files away."
                )
            if first in meant:
                raise UserError(
                    f"{table}: the ids {meant[first]} and {identifier} both mean {first}. "
                    "Give each picture one row."
                )
            meant[first] = identifier
        return list(meant)
