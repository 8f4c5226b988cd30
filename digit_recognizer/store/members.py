"""A member's files, each of which proves that it is whole and is that member's."""

import json
import zlib
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..core.files import write_atomically
from ..core.history import Epoch, Member

Arrays = dict[str, np.ndarray]
_PREDICTIONS = ("oof", "oof_tta", "test")


@dataclass(frozen=True)
class Sealed:
    path: Path
    stamp: str
    earlier_stamps: Container[str | None] = ()

    def write(self, arrays: Arrays, notes: dict | None = None) -> None:
        text = json.dumps((notes or {}) | {"stamp": self.stamp})
        write_atomically(self.path, save(arrays, {"notes": text, "crc32": _checksum(arrays, text)}))

    def read(self) -> tuple[Arrays, dict] | None:
        """None if it is missing, cut short, altered, or another job's."""
        try:
            with safe_open(self.path, "np") as file:
                names, metadata = file.keys(), file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in names}
        except OSError, SafetensorError:
            return None
        if _checksum(arrays, metadata.get("notes", "")) != metadata.get("crc32"):
            return None
        notes = json.loads(metadata["notes"])
        stamp = notes.pop("stamp", None)
        return (arrays, notes) if stamp == self.stamp or stamp in self.earlier_stamps else None

    def write_member(self, member: Member) -> None:
        notes: dict = vars(member) | {"history": list(map(vars, member.history))}
        self.write({name: notes.pop(name) for name in _PREDICTIONS}, notes)

    def read_member(self) -> Member | None:
        if not (found := self.read()):
            return None
        arrays, notes = found
        history = [Epoch(**epoch) for epoch in notes.pop("history")]
        notes.update((name, arrays[name]) for name in _PREDICTIONS)
        return Member(history, **notes)


def _checksum(arrays: Arrays, notes: str) -> str:
    checksum = zlib.crc32(notes.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"
