"""Does `digits compare` keep its promises? False alarms, coverage and power, beside McNemar's.

python benchmarks/calibration.py simulated
python benchmarks/calibration.py groups
python benchmarks/calibration.py real DATA

DATA is anything that --data takes, such as `mnist`. Real pairs are ordinary runs under
artifacts/, so the command resumes.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from digit_recognizer import compare, load
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.plan import Plan
from digit_recognizer.engine.placing import Placer
from digit_recognizer.engine.trainer import Trainer
from digit_recognizer.stats import ALPHA
from digit_recognizer.stats.accuracy import Accuracy
from digit_recognizer.stats.paired import Comparison, compare_predictions
from digit_recognizer.stats.recipes import compare_recipes

SPREADS = (0.0, 0.0002, 0.0005, 0.001)
VERY_SHORT = {"layers": "8p,16p,dense32", "size": 12, "epochs": 1}


@dataclass(frozen=True)
class World:
    """A member errs on a row where difficulty + luck + noise > 0.

    Difficulty belongs to the row, and is drawn anew for each pair; luck belongs to the member and
    moves its true accuracy by the seed spread; noise is their own. At the defaults two members
    share two thirds of their errors; real ones share about 60%.
    """

    rows: int = 42_000
    folds: int = 5
    seeds: int = 2
    error_rate: float = 0.0045
    correlation: float = 0.96

    def pair(
        self, generator: np.random.Generator, spread: float, gain: float
    ) -> tuple[Comparison, Comparison]:
        """The seed-aware test, and McNemar's on the seed ensembles, where B is `gain` better."""
        difficulty = generator.standard_normal(self.rows) * self.correlation**0.5
        folds = np.arange(self.rows) % self.folds
        noise = (1 - self.correlation) ** 0.5
        members, ensembles = [], []
        for rate in (self.error_rate, self.error_rate - gain):
            rates = generator.normal(rate, spread, (self.seeds, self.folds)).clip(1e-6)
            luck = special.ndtri(rates)
            # Rows more than six deviations from an error never are one, and need no draws.
            near = np.flatnonzero(difficulty + luck.max() > -6 * noise)
            margins = np.full((self.seeds, self.rows), -1.0)
            margins[:, near] = generator.normal(difficulty[near] + luck[:, folds[near]], noise)
            members.append(margins < 0)
            ensembles.append(margins.mean(0) < 0)
        aware = compare_recipes(members[0], members[1], folds)
        return aware, compare_predictions(ensembles[0], ensembles[1])


@dataclass(frozen=True)
class GroupedWorld:
    """Two equally good recipes on groups of 1 to 50 rows, a fifth of which a member gets wrong.

    `alike` is how much of a row's fate its group decides: 1 for copies, less for one writer's
    images. Each recipe has groups that suit it, and each member has luck with whole groups.
    """

    groups: int
    alike: float
    skewed: bool = False  # most groups are small, and a few are large
    error_rate: float = 0.2

    def outcomes(self, generator: np.random.Generator) -> dict[str, bool]:
        sizes = generator.integers(1, 51, self.groups)
        if self.skewed:
            sizes = np.exp(generator.random(self.groups) ** 2 * np.log(51)).astype(int)
        groups = np.repeat(np.arange(self.groups), sizes)

        def draw(share: float, *shape: int) -> np.ndarray:
            shared = generator.standard_normal((*shape, self.groups))[..., groups]
            own = generator.standard_normal((*shape, len(groups)))
            return share**0.5 * (self.alike**0.5 * shared + (1 - self.alike) ** 0.5 * own)

        margins = draw(0.7) + draw(0.15, 2, 1) + draw(0.15, 2, 2) + special.ndtri(self.error_rate)
        (a, b), (both_a, both_b), folds = margins < 0, margins.mean(1) < 0, groups % 5
        low, high = Accuracy.of(a[0], groups).interval
        return {
            "predictions": compare_predictions(both_a, both_b, groups).p < ALPHA,
            "recipes": compare_recipes(a, b, folds, groups).p < ALPHA,
            "ranked ensembles": compare_recipes(a, b, folds, groups, gains=both_b * 1.0 - both_a).p
            < ALPHA,
            "rows as units": compare_predictions(both_a, both_b).p < ALPHA,
            "coverage of an accuracy": low <= 1 - self.error_rate <= high,
        }


def grouped(pairs: int) -> None:
    worlds = [
        GroupedWorld(g, alike, skewed)
        for g in (20, 100, 500)
        for alike, skewed in ((1, False), (0.3, False), (1, True), (0.3, True))
    ]
    for world in worlds:
        generator = np.random.default_rng(world.groups)
        found = [world.outcomes(generator) for _ in range(pairs)]
        print(
            world,
            *(f"{name} {np.mean([f[name] for f in found]):.1%}" for name in found[0]),
            sep=" | ",
        )


def share(hits: list[bool]) -> str:
    rate = Accuracy.of(np.array(hits))
    return f"{rate.value:.1%} [{100 * rate.interval[0]:.1f}, {100 * rate.interval[1]:.1f}]"


def simulated(pairs: int) -> None:
    print("| seed spread, pp | false alarms | p, above 6% | McNemar's false alarms | ", end="")
    print("coverage | power at 0.05 pp | at 0.10 pp | at 0.20 pp |\n" + "|---" * 8 + "|")
    for spread in SPREADS:
        generator = np.random.default_rng(round(spread * 1e6))
        aware, plain = zip(*(World().pair(generator, spread, 0) for _ in range(pairs)), strict=True)
        alarms = [c.p < ALPHA for c in aware]
        above = stats.binomtest(sum(alarms), pairs, 0.06, alternative="greater").pvalue
        covered, powers = [], []
        for gain in (0.0005, 0.001, 0.002):
            found = [World().pair(generator, spread, gain)[0] for _ in range(pairs // 4)]
            covered += [c.interval[0] <= gain <= c.interval[1] for c in found]
            powers.append(f"{np.mean([c.verdict == 'better' for c in found]):.0%}")
        cells = [share(alarms), f"{above:.2f}", share([c.p < ALPHA for c in plain]), share(covered)]
        print(f"| {100 * spread:.2f} | {' | '.join(cells + powers)} |", flush=True)


def real(data: str, pairs: int) -> None:
    task = load(data)
    recipe = RECIPES["quick"].changed(VERY_SHORT)
    # Each run has its own base seed and is in one pair only.
    plans = [Plan(recipe, folds=2, seed=s) for s in range(2 * pairs)]
    runs = Trainer(task, plans, Placer(task, plans[0])).train()
    aware, plain, single = [], [], []
    for a, b in zip(runs[::2], runs[1::2], strict=True):
        judgement = compare(a, b)
        first, second = judgement.sides
        assert first.by_seed is not None and second.by_seed is not None
        aware.append(judgement.comparisons[0].p < ALPHA)
        plain.append(compare_predictions(first.correct, second.correct).p < ALPHA)
        one_seed = first.by_seed[0], second.by_seed[0]
        single.append(compare_predictions(*one_seed).p < ALPHA)
    print(f"mean OOF accuracy {np.mean([run.oof_accuracy.value for run in runs]):.2%}")
    for name, alarms in (
        ("seed-aware", aware),
        ("McNemar on the seed ensembles", plain),
        ("McNemar on one seed each", single),
    ):
        print(f"{name}: {sum(alarms)} false alarms in {pairs} pairs, {share(alarms)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["simulated", "groups", "real"])
    parser.add_argument("data", nargs="?", default="data")
    parser.add_argument("--pairs", type=int, help="default: 2,000 simulated or 40 real")
    arguments = parser.parse_args()
    if arguments.kind == "simulated":
        simulated(arguments.pairs or 2_000)
    elif arguments.kind == "groups":
        grouped(arguments.pairs or 2_000)
    else:
        real(arguments.data, arguments.pairs or 40)
