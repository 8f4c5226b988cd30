"""More labelled rows, made like a task's own; and the rows of its own that are test images."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core import CACHE
from ..core.errors import UserError
from ..core.files import writing
from ..core.pictures import Images, Packer, Pictures, each_picture, keys_of, stored_form
from ..core.progress import note
from ..core.task import Task, digest
from .forms import class_positions, key_of
from .group_column import group_cells
from .grouping import are_too_many, copies_with, is_blank, overlap_of
from .labels import some_of
from .loading import training_rows
from .picture_file import as_image
from .submissions import Answers
from .tables import ImageRows

HARMLESS = 0.001  # of the training rows: so few test images among them cannot move a score
FEWEST_LEFT = 30


@dataclass(frozen=True)
class Extra:
    images: Images
    labels: np.ndarray
    copies: np.ndarray  # a number for each training row and then each of these; alike if copies
    groups: np.ndarray | None  # its cells of the task's group column

    def some(self, is_kept: np.ndarray) -> Extra:
        own = np.ones(len(self.copies) - len(is_kept), bool)
        groups = None if self.groups is None else self.groups[is_kept]
        copies = self.copies[np.hstack([own, is_kept])]
        return Extra(self.images[is_kept], self.labels[is_kept], copies, groups)


def like(task: Task, rows: ImageRows, source: str) -> tuple[np.ndarray, Images]:
    """As the task's `train_images` and `train_source` are."""
    given, (channels, height, width) = rows.pictures or rows.images, task.shape
    if bool(rows.pictures) == bool(task.train_pictures) and rows.images.shape[1:] == task.shape:
        return rows.images, given
    if task.train_pictures:
        path, thumbnails = CACHE.resolve() / "pictures" / f"{digest(rows.images)}.jpegs", []
        with writing(path) as file:
            pack = Packer(file)
            for content, thumbnail in map(stored_form, each_picture(given)):
                pack.add(content)
                thumbnails.append(thumbnail)
        return np.stack(thumbnails), Pictures(path, pack.index())
    if channels not in (1, 3):
        raise UserError(f"--extra {source}: its images must be {channels}×{height}×{width} too.")
    note(f"--extra {source}: its images are resized to {channels}×{height}×{width}.")
    images = np.array([as_image(picture, task.shape) for picture in each_picture(given)])
    return images, images


def _labels(task: Task, rows: ImageRows, source: str) -> np.ndarray:
    """By name; -1 for a class that the task lacks."""
    assert rows.labels is not None
    found = rows.labels
    if task.has_tags or found.ndim == 2:
        key = Answers(source, ("id", *rows.label_names), found, found)
        found = key_of(key, task.classes, task.has_tags)
    if task.has_tags:
        if not found.any():
            raise UserError(f"--extra {source}: it has none of the tags. Spell them alike.")
        return found
    positions = class_positions(found, task.classes)
    unknown = some_of(np.unique(found[positions < 0]).tolist())
    if positions.max() < 0:
        raise UserError(
            f"--extra {source}: its classes ({unknown}) are not the data's "
            f"({some_of(task.classes)}). They are matched by name, so spell them alike."
        )
    if unknown:
        count = np.sum(positions < 0)
        note(f"--extra {source}: {count:,} rows of other classes ({unknown}) are left out.")
    return positions


def read_extra(data: Task | str | Path, task: Task) -> Extra:
    """Its training rows. They are refused if they give the task's test rows away."""
    source = data.source if isinstance(data, Task) else str(data)
    rows = training_rows(data, task.classes, task.has_tags, json.loads(task.reading))
    labels, (thumbnails, images) = _labels(task, rows, source), like(task, rows, source)
    groups = copies_with(task, np.concatenate([task.test_images, thumbnails]))["groups"]
    own, test, extra = np.split(groups, np.cumsum([len(task.labels), len(task.test_ids)]))
    is_new = ~np.isin(test, own) & ~is_blank(task.test_images)
    same = np.isin(keys_of(task.test_images), keys := keys_of(thumbnails))[is_new].sum()
    near, most = np.isin(test[is_new], extra).sum(), min(len(test), len(extra))
    if are_too_many(int(same), int(near), most):
        raise UserError(
            f"--extra {source}: it holds {near:,} of the {len(test):,} test images, or "
            "near-copies, with their labels, so a submission would be scored on memory. "
            "Give other data."
        )
    if (is_test := np.isin(extra, test[is_new])).any():
        note(f"--extra {source}: {is_test.sum():,} rows look like test images, and are left out.")
    # They would only lengthen the training, and that gain would be credited to the data.
    if (is_known := np.isin(keys, task.train_keys)).any():
        note(f"--extra {source}: {is_known.sum():,} rows are training rows, and are left out.")
    found = Extra(images, labels, np.hstack([own, extra]), group_cells(rows, task.group_by))
    return found.some(~is_test & ~is_known & (task.has_tags or labels >= 0))


def without_test_rows(task: Task) -> tuple[Task, Extra | None]:
    """The task without its training rows that are test images; and those, if they may train.

    Where a submission is refused for them, their labels are a model's or the key's, and either
    would carry what the held-out rows know into the training.
    """
    is_test = np.isin(task.train_keys, keys_of(task.test_images)) & ~is_blank(task.train_images)
    if is_test.sum() <= max(2, HARMLESS * len(is_test)) or np.sum(~is_test) < FEWEST_LEFT:
        return task, None
    known = len(np.unique(task.train_keys[is_test]))
    kept = replace(task.with_rows(~is_test), test_images_known=known)
    if overlap_of(task).trains_on_test:
        note(
            f"{is_test.sum():,} training rows are test images. They are neither trained on nor "
            "scored, as their labels would flatter the score. If a model labelled them, take them "
            "out of the file and give --pseudo RUN."
        )
        return kept, None
    note(f"{is_test.sum():,} training rows are also test images. They train, and are not scored.")
    found = task.with_rows(is_test)
    copies = copies_with(kept, found.train_images)["groups"]
    return kept, Extra(found.train_source, found.labels, copies, found.train_groups)
