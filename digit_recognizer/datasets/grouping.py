"""Which rows belong together, and which test rows the training rows give away."""

import contextlib
from dataclasses import dataclass

import numpy as np
import scipy

from ..core import CACHE
from ..core.errors import UserError
from ..core.files import UNREADABLE, read_arrays, write_arrays
from ..core.pictures import keys_of
from ..core.task import Task, digest

VERSION = 3  # of the search: what an earlier one has left in the cache is not used
WORTH_KEEPING = 2_000  # rows
# Shares of the test images that are in training by accident. CIFAR-10 and Fashion-MNIST were
# published with near-copies of a few in every hundred.
STRAY_SAME, STRAY_NEAR = 0.01, 0.25
STRAY_PICTURES = 0.5  # competitions of scraped photos come with many copies across the two parts
_found: dict[str, dict[str, np.ndarray]] = {}


def copies_with(task: Task, others: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Among the training rows alone, whose groups must depend on nothing else; or with others."""
    name = digest(VERSION, task.images_digest, "" if others is None else digest(others))
    path = CACHE / f"copies-{name}.npz"
    if name not in _found:
        with contextlib.suppress(*UNREADABLE):
            _found[name] = read_arrays(path, "groups", "same", "keys")
    if name not in _found:
        from .copies import find_copies

        images, keys = task.train_images, task.train_keys
        if others is not None:
            images, keys = np.concatenate([images, others]), np.hstack([keys, keys_of(others)])
        known = 0 if others is None else len(task.labels)
        groups, same = find_copies(images, keys, known=known, are_photos=task.is_photographic)
        _found[name] = {"groups": groups, "same": same, "keys": keys}
        if len(keys) >= WORTH_KEEPING:
            with contextlib.suppress(UserError):
                write_arrays(path, _found[name])
    return _found[name]


def is_blank(images: np.ndarray) -> np.ndarray:
    return images.min((1, 2, 3)) == images.max((1, 2, 3))


def copy_groups(task: Task) -> np.ndarray:
    """Each training row's number, shared with its copies and near-copies."""
    return copies_with(task)["groups"]


def _joined(copies: np.ndarray, cells: np.ndarray | None, binds: np.ndarray) -> np.ndarray:
    """Groups by a column's cells, joined where they share a copy that `binds`."""
    if cells is None:
        return copies
    rows = np.arange(len(cells))
    # An image that many writers share is a template: it goes with its copies, and with no writer.
    writers = np.bincount([copy for copy, _ in set(zip(copies, cells, strict=True))])
    is_template = (writers[copies] > 3) & (np.mean(writers[copies] > 3) < 0.25)
    is_named = (cells != "") & ~is_template
    kinds = (cells, rows[is_named]), (copies, rows[binds | ~is_named])
    links = []
    for values, linked in kinds:
        _, first, value_of = np.unique(values[linked], return_index=True, return_inverse=True)
        links.append([linked, linked[first[value_of]]])
    ends = np.hstack(links)
    graph = scipy.sparse.coo_matrix((np.ones(len(ends.T)), ends), (len(rows), len(rows)))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]


def groups_of(task: Task) -> np.ndarray:
    """Each training row's group: its copies, and all rows of its writer or patient."""
    found = copies_with(task)
    copies, binds = found["groups"], found["same"]
    if task.train_groups is not None:
        # Blanks, and a few chance look-alikes, would chain all writers into one.
        are_common = np.mean(np.bincount(copies)[copies] > 1) > 0.1
        binds = (binds | are_common) & ~is_blank(task.train_images)
    return _joined(copies, task.train_groups, binds)


def are_too_many(same: int, near: int, rows: int) -> bool:
    """Whether so many copies and near-copies among the test rows can be no accident."""
    return same > max(2, STRAY_SAME * rows) or near > max(2, STRAY_NEAR * rows)


@dataclass(frozen=True)
class Overlap:
    """Each test image counts once, however often it stands there, and a blank one not at all."""

    rows: int
    same: int  # as a training image, or all but
    near: int  # those, and the shifted, warped or re-encoded ones
    groups: np.ndarray  # of the test rows
    are_pictures: bool = False

    @property
    def trains_on_test(self) -> bool:
        if self.are_pictures:
            return self.near > max(2, STRAY_PICTURES * self.rows)
        return are_too_many(self.same, self.near, self.rows)

    def __str__(self) -> str:
        found = f"{self.near:,} of the {self.rows:,} test images"
        return f"{found} are also training images, or near-copies"


def overlap_of(task: Task) -> Overlap:
    if not len(task.test_ids):
        return Overlap(0, 0, 0, np.empty(0, int))
    found, start = copies_with(task, task.test_images), len(task.labels)
    groups, same, keys = (found[name][start:] for name in ("groups", "same", "keys"))
    is_blank_row = is_blank(task.test_images)
    is_given = np.isin(groups, found["groups"][:start]) & ~is_blank_row
    exact, near = (len(np.unique(keys[rows])) for rows in (is_given & same, is_given))
    joined = _joined(groups, task.test_groups, ~is_blank_row)
    known = task.test_images_known
    return Overlap(len(keys), exact + known, near + known, joined, task.train_ids is not None)


def require_honest_test(task: Task) -> None:
    if not len(task.test_ids):
        raise UserError(
            f"{task.source}: there are no test rows. Put test.csv, or the test pictures, beside "
            "the training rows."
        )
    if (overlap := overlap_of(task)).trains_on_test:
        raise UserError(
            f"{task.source}: {overlap}, so a submission would be scored on memory. Train on the "
            "competition's own training file. To train on a run's test predictions, give --pseudo."
        )
