"""What a learner takes in place of images: features or activations, computed once and kept.

They depend on no label and on no other row, so every fold, seed and later run shares them.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core import CACHE, is_fast_gpu
from ..core.pictures import Images, Pictures, keys_of, squares
from ..core.progress import progress
from ..core.task import digest
from ..learners.head import KINDS, Features
from ..learners.kept import Kept, new_shard, shards_in
from ..learners.learner import Learner
from ..learners.pretrained import backbones_in
from .workers import cores

VERSION = 1  # of the features: those that an earlier one has left in the cache are not used
BATCHES_A_SHARD = 32
FEW = 64  # so many pictures for a loaded backbone are not worth a file in the cache
GPU_THREADS = 3  # while the card has the batch of one, the others decode theirs


@dataclass(frozen=True)
class Encoder:
    learner: Learner
    jobs: int | None = None
    backbones: dict | None = None  # where to keep them loaded between calls

    def _folders(self, name: str, views: int) -> list[Path]:
        recipe = self.learner.recipe
        return [
            CACHE / "features" / digest(VERSION, name, recipe.size, recipe.tune, view)
            for view in range(views)
        ]

    def _kept(self, name: str, images: Images, views: int, *, trial: bool) -> tuple[Kept, float]:
        """A `trial` computes a few, which stand in for all, and tells the rest's seconds."""
        keys = keys_of(images)
        folders, seconds = self._folders(name, views), 0.0
        is_saved = self.backbones is None or len(keys) > FEW
        shards = [shards_in(folder) if is_saved else [] for folder in folders]
        distinct = np.sort(np.unique(keys, return_index=True)[1])
        lacking = [distinct[at < 0] for at in Kept.find(shards, keys[distinct]).places[..., 1].T]
        if total := sum(map(len, lacking)):
            from ..learners.backbone import Backbone
            from ..learners.isolation import isolated

            recipe, device = self.learner.recipe, self.learner.device
            threads = (self.jobs or cores()) if device == "cpu" else 1
            threads = GPU_THREADS if is_fast_gpu(device) else threads
            title = f"Reading {total:,} pictures with {Path(name).name}"
            # Threads with a core each beat torch's own, and share one copy of the weights.
            own_threads = threads if not is_saved and total <= 2 else 1  # too few to share out
            with isolated(0, device, own_threads), ThreadPoolExecutor(threads) as pool:
                loaded = {} if self.backbones is None else self.backbones
                if (key := (name, recipe.size, recipe.tune)) not in loaded:
                    loaded[key] = Backbone(name, recipe.size, device).for_encoding(recipe.tune)
                backbone = loaded[key]
                size, start = backbone.batch_size, time.perf_counter()
                if trial:
                    lacking = [rows[: 4 * size * threads] for rows in lacking]
                with progress(title, total) as advance:
                    for view, rows in enumerate(lacking):
                        encode = partial(backbone.encoded, mirror=bool(view))
                        for some in _pieces(rows, size * BATCHES_A_SHARD):
                            found = pool.map(encode, (images[b] for b in _pieces(some, size)))
                            folder = folders[view] if is_saved else None
                            shards[view].append(new_shard(folder, keys[some], [*found]))
                            advance(len(some))
            seconds = (time.perf_counter() - start) * (total / sum(map(len, lacking)) - 1)
        kept = Kept.find(shards, keys)
        if trial:
            kept = kept[np.resize(np.flatnonzero(kept.places.min((1, 2)) >= 0), len(keys))]
        return kept, seconds

    def timed_inputs(self, images: Images, *, tta: bool, trial: bool) -> tuple[Any, float]:
        recipe = self.learner.recipe
        if not recipe.backbone and isinstance(images, Pictures):
            return np.ascontiguousarray(squares(images, self.learner.shape[1])), 0
        if not recipe.backbone or recipe.tune < 0:
            return images, 0
        views = recipe.tta_passes if tta else 1
        found = [self._kept(n, images, views, trial=trial) for n in backbones_in(recipe.backbone)]
        parts, seconds = [kept for kept, _ in found], sum(cost for _, cost in found)
        if recipe.tune:
            return parts[0], seconds
        arrays = {}
        for kind in KINDS:
            ends = np.cumsum([part.shape_of(kind)[0] for part in parts])
            arrays[kind] = np.empty((views, len(images), ends[-1]), np.float16)
            for part, columns in zip(parts, np.split(arrays[kind], ends[:-1], 2), strict=True):
                for view in range(views):
                    part.read(kind, view, columns[view])
        return Features(arrays, np.arange(len(images))), seconds

    def inputs(self, images: Images, *, tta: bool = False) -> Any:
        """Indexed by row, as the images are."""
        return self.timed_inputs(images, tta=tta, trial=False)[0]


def _pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
