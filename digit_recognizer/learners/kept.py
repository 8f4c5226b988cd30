"""What a backbone made of each image, kept on disk under the image's digest."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import UNREADABLE, write_atomically
from ..core.split import rows_of
from ..core.task import digest

Shard = Path | np.ndarray  # records of a `key` and what was computed; an array if it was not saved


def _opened(shard: Shard) -> np.ndarray:
    """Mapped anew each time, so that what was read leaves the process's memory."""
    return np.load(shard, mmap_mode="r") if isinstance(shard, Path) else shard


def shards_in(folder: Path) -> list[Shard]:
    """A damaged one is passed over, and so computed again."""
    whole: list[Shard] = []
    for file in sorted(folder.glob("*.npy")):
        with contextlib.suppress(*UNREADABLE):
            whole += [file] * bool(len(_opened(file)["key"]))
    return whole


def new_shard(folder: Path | None, keys: np.ndarray, batches: list[dict[str, np.ndarray]]) -> Shard:
    fields = {"key": keys} | {n: np.concatenate([b[n] for b in batches]) for n in batches[0]}
    records = np.empty(len(keys), [(n, a.dtype, a.shape[1:]) for n, a in fields.items()])
    for name, values in fields.items():
        records[name] = values
    if not folder:
        return records
    np.save(content := io.BytesIO(), records)
    try:
        return write_atomically(folder / f"{digest(keys)}.npy", content.getvalue()).resolve()
    except UserError:
        if "kept" in fields:  # activations would not fit in memory
            raise
        return records


@dataclass(frozen=True, eq=False)
class Kept:
    """Indexed by row, as an array is. It reads only what `read` is asked for."""

    shards: Sequence[Shard]
    places: np.ndarray  # rows × views × (shard, record); a record of -1 is not computed yet

    @classmethod
    def find(cls, views: Sequence[Sequence[Shard]], keys: np.ndarray) -> Kept:
        shards: list[Shard] = []
        places = np.full((len(keys), len(views), 2), -1)
        for view, own in enumerate(views):
            if stored := [np.array(_opened(shard)["key"]) for shard in own]:
                starts, rows = np.cumsum([0, *map(len, stored)]), rows_of(keys, np.hstack(stored))
                shard = np.searchsorted(starts, rows, "right") - 1
                found = np.stack([shard + len(shards), rows - starts[shard]], 1)
                places[rows >= 0, view] = found[rows >= 0]
            shards += own
        return cls(shards, places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: np.ndarray | slice) -> Kept:
        return replace(self, places=self.places[rows])

    def shape_of(self, field: str) -> tuple[int, ...]:
        return _opened(self.shards[0])[field].shape[1:]

    def read(
        self, field: str, views: np.ndarray | int, into: np.ndarray | None = None
    ) -> np.ndarray:
        """One view for all rows, or one for each."""
        shard, record = self.places[np.arange(len(self)), views].T
        into = np.empty((len(self), *self.shape_of(field)), np.float16) if into is None else into
        for number in np.unique(shard):
            into[shard == number] = _opened(self.shards[number])[field][record[shard == number]]
        return into
