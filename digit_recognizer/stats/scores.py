"""Each metric as a score for every row, whose mean is the metric.

Where a metric is no mean of rows (F1, kappa, AUC), a row's score is the metric plus the row's
influence on it. The rows' spread is then the metric's sampling error, so one interval and one
test serve for all. Targets are positions in the classes, or rows × tags of booleans.
"""

import numpy as np
import scipy


def marks(targets: np.ndarray, classes: int) -> np.ndarray:
    """Rows × classes of booleans."""
    return targets.astype(bool) if targets.ndim == 2 else targets[:, None] == np.arange(classes)


def accuracy(targets: np.ndarray, decided: np.ndarray) -> np.ndarray:
    is_same = targets == decided
    return is_same.all(1) if targets.ndim == 2 else is_same


def mean_precision(targets: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """`ranked` has each row's K guesses, the likeliest first."""
    is_hit = ranked == targets[:, None]
    return is_hit.any(1) / (is_hit.argmax(1) + 1)


def log_loss(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if targets.ndim == 2:
        likelihoods = np.where(targets, probabilities, 1 - probabilities)
    else:
        likelihoods = probabilities[np.arange(len(targets)), targets] / probabilities.sum(1)
    return -np.log(np.maximum(likelihoods, 1e-15, dtype=float)).reshape(len(targets), -1).mean(1)


def _mean_of_ratios(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The mean over columns of Σ above / Σ below. A column with nothing below does not count."""
    totals = below.sum(0)
    if not totals.any():
        return np.zeros(len(above))
    above, below, totals = above[:, totals > 0], below[:, totals > 0], totals[totals > 0]
    ratios = above.sum(0) / totals
    # By leaving the row out, since a plain derivative understates the error of a rare class.
    influence = (above - ratios.astype("f4") * below) / np.maximum(totals - below, 1, dtype="f4")
    influence = influence.mean(1, dtype=float) * (len(above) - 1)
    return ratios.mean() + influence - influence.mean()


def _both_marks(targets: np.ndarray, decided: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes = int(max(targets.max(), decided.max(), 1)) + 1
    return marks(targets, classes).view(np.int8), marks(decided, classes).view(np.int8)


def balanced_accuracy(targets: np.ndarray, decided: np.ndarray) -> np.ndarray:
    true, said = _both_marks(targets, decided)
    return _mean_of_ratios(true * said, true)


def macro_f1(targets: np.ndarray, decided: np.ndarray) -> np.ndarray:
    true, said = _both_marks(targets, decided)
    return _mean_of_ratios(2 * true * said, true + said)


def micro_f1(targets: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """Of tags. With two classes, the one tag is being of the second."""
    true, said = (np.reshape(given == 1, (len(given), -1)) for given in (targets, decided))
    hits = (true & said).sum(1, keepdims=True)
    return _mean_of_ratios(2 * hits, true.sum(1, keepdims=True) + said.sum(1, keepdims=True))


def kappa(targets: np.ndarray, decided: np.ndarray) -> np.ndarray:
    """Quadratic: one less the squared error, as a share of that of shuffled predictions."""
    error = np.square(targets - decided, dtype=float)
    by_chance = targets.var() + decided.var() + (targets.mean() - decided.mean()) ** 2
    if not by_chance:
        return np.ones(len(targets))
    own = np.square(targets - decided.mean()) + np.square(decided - targets.mean())
    share = error.mean() / by_chance
    return 1 - share - (error - error.mean() - share * (own - own.mean())) / by_chance


def auc(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each class against the rest, averaged. The influences are DeLong's."""
    true, rank, columns = marks(targets, probabilities.shape[1]), scipy.stats.rankdata, []
    if targets.ndim == 1 and true.shape[1] == 2:
        true, probabilities = true[:, 1:], probabilities[:, 1:]
    total = np.zeros(len(targets))
    for is_in, given in zip(true.T, probabilities.T, strict=True):
        if 0 < (inside := is_in.sum()) < len(is_in):
            outside, ranks = len(is_in) - inside, rank(given)
            beaten = (ranks[is_in] - rank(given[is_in])) / outside
            beating = 1 - (ranks[~is_in] - rank(given[~is_in])) / inside
            columns.append(area := beaten.mean())
            total[is_in] += (beaten - area) * (len(is_in) - 1) / max(inside - 1, 1)
            total[~is_in] += (beating - area) * (len(is_in) - 1) / max(outside - 1, 1)
    return np.mean(columns) + total / len(columns) if columns else total + 0.5
