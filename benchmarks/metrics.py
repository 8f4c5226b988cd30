"""Does each metric keep its promises? False alarms and coverage, in simulation.

python benchmarks/metrics.py [TRIALS]

Two equally good recipes, of two seeds each, are judged as `digits compare` judges them, with
their thresholds and temperatures cross-fitted. The true score is that of 200,000 rows.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from digit_recognizer.stats import ALPHA
from digit_recognizer.stats.metrics import metric_named
from digit_recognizer.stats.recipes import compare_scores

CASES = [(name, 5, False) for name in ("accuracy", "balanced-accuracy", "log-loss", "kappa")]
CASES += [("macro-f1", 5, False), ("map@3", 5, False), ("auc", 2, False), ("f1", 2, False)]
CASES += [("auc", 5, True), ("f1", 5, True), ("macro-f1", 5, True)]


@dataclass(frozen=True)
class World:
    name: str
    rows: int
    rarest: float  # the last class's frequency, as a share of the first's
    group_size: int = 1  # on average; a group shares half of its rows' difficulty

    def draw(
        self, random: np.random.Generator, rows: int, classes: int, are_tags: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The targets, the groups, and recipes × seeds × rows × classes of probabilities."""
        groups = np.arange(rows)
        if self.group_size > 1:
            groups = np.sort(random.integers(rows // self.group_size, size=rows))
        shares = np.geomspace(1, self.rarest, classes)
        targets = random.choice(classes, rows, p=(shares := shares / shares.sum()))
        marks = random.random((rows, classes)) < shares if are_tags else np.eye(classes)[targets]

        def noise(spread: float, *shape: int) -> np.ndarray:
            own, shared = random.standard_normal((2, *shape, rows, classes))
            signed = shared[..., groups, :] * (2 * marks - 1)
            return spread * (own + signed) / 2**0.5

        logits = 2 * marks + noise(0.85) + noise(0.4, 2, 1) + noise(0.3, 2, 2)
        if are_tags:
            return marks, groups, special.expit(2 * logits - 2 + special.logit(shares))
        return targets, groups, special.softmax(2 * logits + np.log(shares), -1)


WORLDS = [World("even", 1_000, 0.5), World("rare", 400, 0.05), World("groups", 1_000, 0.2, 12)]


def rates(world: World, name: str, classes: int, are_tags: bool, trials: int) -> np.ndarray:
    """Of false alarms on two sets of predictions, and on two recipes; and of coverage."""
    threadpool_limits(1)
    metric, random = (
        metric_named(name, classes, are_tags=are_tags),
        np.random.default_rng([world.rows, world.group_size, are_tags, *name.encode()]),
    )
    targets, _, given = world.draw(random, 200_000, classes, are_tags)
    ensemble, found = given[0].mean(0), []
    truth = metric.score(targets, metric.fit(targets, ensemble)(ensemble)).mean()
    for _ in range(trials):
        targets, groups, given = world.draw(random, world.rows, classes, are_tags)
        folds = groups % 5
        a, b = (metric.by_row(targets, recipe.mean(0), folds) for recipe in given)
        seeds = [np.array([metric.by_row(targets, seed, folds) for seed in own]) for own in given]
        low, high = metric.measure(targets, a, groups).interval
        predictions = compare_scores(metric, a, b, groups, "")
        recipes = compare_scores(metric, seeds[0], seeds[1], groups, "", None, folds)
        found.append([predictions.p < ALPHA, recipes.p < ALPHA, low <= truth <= high])
    return np.mean(found, 0)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("false alarms (predictions, recipes) and coverage, %:", *(w.name for w in WORLDS), "all")
    with ProcessPoolExecutor() as pool:
        work = [[pool.submit(rates, world, *case, count) for world in WORLDS] for case in CASES]
        for (metric_name, _, of_tags), futures in zip(CASES, work, strict=True):
            results = [100 * future.result() for future in futures]
            cells = ("{:4.1f} {:4.1f} {:5.1f}".format(*r) for r in [*results, np.mean(results, 0)])
            print(f"{metric_name + ' of tags' * of_tags:18}", *cells, sep="  |  ", flush=True)
