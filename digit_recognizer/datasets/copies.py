"""Finding an image's shifted, warped, re-encoded or noisy copies, in about linear time.

Two different handwritten 1s can be nearer than a 5 and its own copy, so no fixed distance tells
copies. A pair counts when it aligns many times better than look-alikes of its kind usually do.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.memory import keep_freed_memory
from .alignment import Pair, borders, by_ink, by_spectrum, facing, mismatch, smoothed, unit
from .limits import THREADS

# A pair's mismatch, as a share of the usual one. The loosest counts only where copies are common
# and many of them are barely found, as then others are being missed.
CLEAR_COPY, COPY, LIKELY_COPY = 0.02, 0.045, 0.2
COMMON = 0.05
PHOTO_COPY = 0.03  # at this size, photos of parts from one factory pass a looser test
ANY_COPY, NO_COPY = 0.0002, 0.06  # mismatches that need no comparing
LARGEST_BY_LIKELY = 16
FEATURES, LANDMARKS, LEAF, BLOCK, MOST_ROUNDS = 40, 500, 256, 512, 10


def _in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(work, items))


def _in_blocks(work: Callable[[slice], Any], count: int) -> list[Any]:
    return _in_threads(work, (slice(start, start + BLOCK) for start in range(0, count, BLOCK)))


class _Search:
    def __init__(self, smooth: np.ndarray, asking: np.ndarray, are_photos: bool) -> None:
        self.smooth, self.asking, self.count = smooth, asking, len(smooth)
        self.groups = np.arange(self.count, dtype=np.int32)
        self.members: dict[int, list[int]] = {}
        self.strict, self.loosest = (PHOTO_COPY,) * 2 if are_photos else (COPY, LIKELY_COPY)
        self.closest, self.threshold = np.ones(self.count), self.strict
        self.twins = [np.empty((2, 0), int)]  # pairs that are all but the same

    def share(self, ratio: float) -> float:
        return float(np.mean(self.closest[self.asking] < ratio))

    def _mismatch(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        def of(s: slice) -> np.ndarray:
            return mismatch(*(array[i[s]] for array in (self.smooth, self.poses) for i in (a, b)))

        return np.hstack([[], *_in_blocks(of, len(a))])

    def _describe(self, view: Callable[[np.ndarray], Pair]) -> None:
        """Features keep their main directions only, which makes the search several times faster."""
        sample = view(self.smooth[: 4 * LANDMARKS])[1]  # rows come in the order of their digests
        axes = np.linalg.eigh(sample.T @ sample)[1][:, -FEATURES:]

        def of(s: slice) -> Pair:
            poses, features = view(self.smooth[s])
            return poses, unit(features @ axes)

        self.poses, self.features = map(
            np.concatenate, zip(*_in_blocks(of, self.count), strict=True)
        )

    def _usual(self) -> np.ndarray:
        """For each image, the feature gap and the mismatch to look-alikes that are no copies."""
        marks = np.arange(min(self.count, LANDMARKS))
        features, rank = self.features[marks], max(3, len(marks) // 25)
        gaps = 1 - features @ features.T
        order = gaps.argsort(1)

        def beyond(rank: int) -> np.ndarray:
            alike = order.take(range(rank, rank + 3), 1, mode="clip")
            aligned = self._mismatch(marks.repeat(3), alike.ravel()).reshape(-1, 3).min(1)
            return np.log(np.stack([gaps[marks, alike[:, 0]], aligned]).clip(1e-6))

        # A leap shows that the nearer ones were copies, of which a few images have very many.
        near, far = beyond(rank), beyond(2 * rank)
        logs = np.where(far[1] - near[1] > np.log(15), far, near)
        nearest = _in_blocks(lambda s: (self.features[s] @ features.T).argmax(1), self.count)
        return np.exp(logs[:, order[:, :8]].mean(2))[:, np.hstack(nearest)]

    def _neighbours(self, seed: int) -> Pair:
        """Each image's nearest of another group, and the gap, within its leaf of a random tree."""
        random, levels = np.random.RandomState(seed), ((self.count - 1) // LEAF).bit_length()
        order = np.resize(random.permutation(self.count), -(-self.count >> levels) << levels)[None]
        for _ in range(levels):
            rows = self.features[order]
            ends = np.take_along_axis(
                rows, random.randint(len(order.T), size=(len(order), 2, 1)), 1
            )
            along = (rows @ (ends[:, 0] - ends[:, 1])[:, :, None])[:, :, 0]
            halves = np.take_along_axis(order, along.argpartition(len(order.T) // 2), 1)
            order = halves.reshape(2 * len(order), -1)
        nearest = np.zeros(self.count, int)
        for leaf in order:
            rows, own = self.features[leaf], self.groups[leaf]
            nearest[leaf] = leaf[np.where(own[:, None] == own, -2, rows @ rows.T.copy()).argmax(1)]
        return nearest, 1 - np.einsum("ij,ij->i", self.features, self.features[nearest])

    def _join(self, a: int, b: int, ratio: float) -> bool:
        """A chain of look-alikes must not grow into a class, which no fold could then learn."""
        sides = [self.members.get(group, [group]) for group in self.groups[[a, b]].tolist()]
        small, large = sorted(sides, key=len)
        most = max(LARGEST_BY_LIKELY, self.count // 12 if ratio < COPY else 0)
        if small[0] == large[0] or len(small) + len(large) > most:
            return False
        self.groups[small] = large[0]
        self.members[large[0]] = large + self.members.pop(small[0], small)
        return True

    def run(self, view: Callable[[np.ndarray], Pair]) -> None:
        """In each round every image asks its nearest neighbour, unless a nearer one was no copy."""
        self._describe(view)
        usual_gap, usual_mismatch = self._usual()
        limit = np.where(self.asking, 0.6 * usual_gap + ANY_COPY, -1)
        for turn in range(MOST_ROUNDS):
            (one, gap), (other, other_gap) = _in_threads(self._neighbours, (2 * turn, 2 * turn + 1))
            partner, gap = np.where(gap < other_gap, one, other), np.minimum(gap, other_gap)
            a = np.flatnonzero((gap < limit) & (self.groups != self.groups[partner]))
            a = a[(partner[partner[a]] != a) | (a < partner[a]) | ~np.isin(partner[a], a)]
            b = partner[a]
            left = self._mismatch(a, b)
            ratio = np.where(left < NO_COPY, left / usual_mismatch[[a, b]].min(0), 1)
            ratio[left < ANY_COPY] = 0
            self.twins.append(np.stack([a, b])[:, ratio == 0])
            for side in (a, b):
                np.minimum.at(self.closest, side, ratio)
            if self.share(COPY) > max(COMMON, self.share(CLEAR_COPY) + COMMON / 2):
                self.threshold = self.loosest
            joined = np.zeros(len(a), bool)
            # Two images that each have a far better match are seldom copies of one another.
            allowed = np.clip(3 * self.closest[[a, b]].max(0), self.strict, self.threshold)
            for i in (order := ratio.argsort())[(ratio < allowed)[order]]:
                joined[i] = self._join(a[i], b[i], ratio[i])
            for side in (a, b):
                np.minimum.at(limit, side[~joined], 0.999 * gap[a][~joined])
            if turn >= 2 and joined.sum() <= self.count // 2000:
                return


def find_copies(
    images: np.ndarray, keys: np.ndarray, *, known: int = 0, are_photos: bool = False
) -> Pair:
    """Each row's group, and whether it has a copy that is all but the same.

    With `known`, that copy must be one of so many first rows, and copies among those are not
    looked for. The order of the rows changes nothing. A photo's mirror image is a copy too.
    """
    keep_freed_memory()
    _, rows, distinct, repeats = np.unique(keys, True, True, True)
    turned: Any = facing if are_photos else np.asarray
    smooth = np.concatenate(_in_blocks(lambda s: turned(smoothed(images[rows[s]])), len(rows)))
    search = _Search(smooth, np.isin(np.arange(len(rows)), distinct[known:]), are_photos)
    with threadpool_limits(1, "blas"):
        search.run(by_ink)
        reaches_the_border = np.median(np.ptp(borders(smooth), axis=1)) > 25
        if reaches_the_border or search.share(COPY) > COMMON:
            search.run(by_spectrum)
    twins = np.hstack([*search.twins, np.tile(np.flatnonzero(repeats > 1), (2, 1))])
    twins = np.hstack([twins, twins[::-1]])
    has_twin = twins[0, np.isin(twins[1], distinct[: known or None])]
    return search.groups[distinct], np.isin(distinct, has_twin)
