"""One file a member, so that it is on disk whole or not at all."""

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..files import write_atomically
from ..training.history import Epoch

Arrays = dict[str, np.ndarray]


class DamagedFileError(Exception):
    """Missing, cut short, altered, or another member's."""


@dataclass(frozen=True)
class Member:
    weights: Arrays
    history: list[Epoch]
    kept_epoch: int
    seconds: float
    device: str
    oof: np.ndarray  # probabilities for the held-out rows, in row order
    oof_tta: np.ndarray
    test: np.ndarray

    def save(self, path: Path, stamp: str) -> None:
        arrays = {f"weights.{name}": array for name, array in self.weights.items()}
        arrays |= {"oof": self.oof, "oof_tta": self.oof_tta, "test": self.test}
        notes = {name: getattr(self, name) for name in ("kept_epoch", "seconds", "device")}
        notes["history"] = [asdict(epoch) for epoch in self.history]
        save_arrays(path, arrays, notes, stamp)

    @classmethod
    def read(cls, path: Path, stamp: str) -> "Member":
        arrays, notes = read_arrays(path, stamp)
        notes |= {name: arrays.pop(name) for name in ("oof", "oof_tta", "test")}
        weights = {name.removeprefix("weights."): array for name, array in arrays.items()}
        history = [Epoch(**epoch) for epoch in notes.pop("history")]
        return cls(weights, history, **notes)


def _checksum(arrays: Arrays, notes: str) -> str:
    checksum = zlib.crc32(notes.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"


def save_arrays(path: Path, arrays: Arrays, notes: dict, stamp: str) -> None:
    text = json.dumps(notes | {"stamp": stamp})
    write_atomically(path, save(arrays, {"notes": text, "crc32": _checksum(arrays, text)}))


def read_arrays(path: Path, stamp: str) -> tuple[Arrays, dict]:
    try:
        with safe_open(path, "np") as file:
            names, metadata = file.keys(), file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in names}
    except (OSError, SafetensorError) as error:
        raise DamagedFileError(path) from error
    if _checksum(arrays, metadata.get("notes", "")) != metadata.get("crc32"):
        raise DamagedFileError(path)
    notes = json.loads(metadata["notes"])
    if notes.pop("stamp", stamp) != stamp:  # the format allows a file without one
        raise DamagedFileError(path)
    return arrays, notes
