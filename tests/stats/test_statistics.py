import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from benchmarks.calibration import GroupedWorld, World
from digit_recognizer.stats.accuracy import Accuracy, confusion, consensus_errors
from digit_recognizer.stats.calibration import cross_calibrated, fit_temperature, with_temperature
from digit_recognizer.stats.paired import (
    compare_predictions,
    holm,
    holm_p,
    sign_flip_p,
    tango_interval,
)
from digit_recognizer.stats.recipes import compare_recipes


def judged(fixed, broken, rows, **options):
    a, b = np.ones((2, rows), bool)
    a[:fixed] = False
    b[fixed : fixed + broken] = False
    return compare_predictions(a, b, **options)


@pytest.mark.parametrize(
    ("fixed", "broken", "rows", "p", "interval", "verdict"),
    [
        (25, 21, 42_000, 0.658738, (-0.02305, 0.04283), "equivalent"),
        (22, 16, 42_000, 0.417692, (-0.01522, 0.04510), "equivalent"),
        (90, 30, 42_000, 0, (0.09331, 0.19684), "better"),
        (30, 90, 42_000, 0, (-0.19684, -0.09331), "worse"),
        (6, 16, 161, 0.052479, (-12.40234, -0.54334), "inconclusive"),
        (1, 7, 21, 0.070312, (-51.72323, -2.60030), "inconclusive"),
    ],
)
def test_published_values(fixed, broken, rows, p, interval, verdict):
    result = judged(fixed, broken, rows)
    assert (result.fixed, result.broken, result.verdict) == (fixed, broken, verdict)
    assert result.p == pytest.approx(p, abs=1e-6)
    assert 100 * np.array(result.interval) == pytest.approx(interval, abs=1e-5)


@pytest.mark.parametrize(("rows", "verdict"), [(42_000, "equivalent"), (100, "inconclusive")])
def test_no_flips_prove_equivalence_only_on_many_rows(rows, verdict):
    result, z = judged(0, 0, rows), stats.norm.ppf(0.975)
    assert result.interval == pytest.approx((-(z**2) / (rows + z**2), z**2 / (rows + z**2)))
    assert (result.p, result.verdict) == (1, verdict)
    assert result.smallest_visible > 0


def test_every_small_table_has_an_interval_round_its_estimate():
    for rows in (1, 2, 9):
        for fixed in range(rows + 1):
            for broken in range(rows + 1 - fixed):
                low, high = tango_interval(fixed, broken, rows)
                assert -1 <= low <= (fixed - broken) / rows <= high <= 1
                assert high - low > 0.1
                if fixed + broken:
                    exact = stats.binomtest(fixed, fixed + broken).pvalue
                    assert judged(fixed, broken, rows).p == pytest.approx(exact)


def test_holm_can_take_a_verdict_away():
    alone = [judged(20, 8, 5000), judged(10, 9, 5000), judged(40, 8, 5000)]
    together = holm(alone)
    assert [c.p for c in together] == pytest.approx([2 * alone[0].p, 1, 3 * alone[2].p])
    assert (alone[0].verdict, together[0].verdict) == ("better", "inconclusive")


def test_wilson_interval():
    assert Accuracy(42_000 - 156, 42_000).interval == pytest.approx((0.99566, 0.99682), abs=5e-6)


def test_confusion_and_consensus():
    labels, predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    assert (confusion(labels, predicted, 4) == confusion_matrix(labels, predicted)).all()
    by_seed = np.array([[0, 1, 1, 2], [0, 1, 2, 0]])
    assert consensus_errors(np.zeros(4, int), by_seed).tolist() == [1]


def test_temperature_is_recovered_and_never_fitted_on_its_own_fold():
    generator = np.random.default_rng(0)
    true = generator.dirichlet([0.3] * 5, 8000)
    labels = (generator.random((8000, 1)) > true.cumsum(1)).sum(1).clip(max=4)
    timid, folds = with_temperature(true, 2.0), np.arange(8000) % 4
    assert fit_temperature(labels, timid) == pytest.approx(0.5, rel=0.05)
    relabelled = np.where(folds == 0, 0, labels)
    before, after = (cross_calibrated(given, timid, folds) for given in (labels, relabelled))
    assert (before == after).all(1).tolist() == (folds == 0).tolist()


def test_recipe_test_on_a_case_worked_by_hand():
    # Two folds of 50 rows. A's seeds miss 10 and 0 rows of fold 0; B's miss none.
    a, b = np.ones((2, 2, 100), bool)
    a[0, :10] = False
    result = compare_recipes(a, b, np.arange(100) // 50)
    between_rows, between_seeds, from_rows = 10 * 0.25 - 25 / 100, 50 / 2, 10 * 0.5 / 2
    variance = between_rows + between_seeds - from_rows
    freedom = 4 * (variance / between_seeds) ** 2
    reach = stats.t.ppf(0.975, freedom) * variance**0.5
    assert result.interval == pytest.approx(((5 - reach) / 100, (5 + reach) / 100))
    # Only ten rows differ, each by a half, which is then the continuity correction.
    assert result.p == pytest.approx(2 * stats.t.sf((5 - 0.5) / variance**0.5, freedom))
    assert result.verdict == "inconclusive"


def test_identical_runs_on_few_rows_are_not_called_equivalent():
    same = np.ones((2, 300), bool)
    assert compare_recipes(same, same, np.arange(300) % 3).verdict == "inconclusive"


def test_simulated_seed_luck_fools_mcnemar_and_not_the_recipe_test():
    generator, pairs = np.random.default_rng(0), 200
    null = [World().pair(generator, spread=0.001, gain=0) for _ in range(pairs)]
    aware, plain = np.sum([[c.p < 0.05 for c in pair] for pair in null], 0)
    assert stats.binomtest(int(aware), pairs, 0.06, alternative="greater").pvalue > 0.05
    assert plain > 0.2 * pairs
    real = [World().pair(generator, spread=0.0002, gain=0.001)[0] for _ in range(40)]
    assert sum(c.verdict == "better" for c in real) >= 36


@pytest.mark.parametrize(("fixed", "broken"), [(4, 0), (5, 0), (7, 1), (9, 2), (9, 0), (18, 5)])
def test_with_few_flips_the_recipe_test_is_no_bolder_than_the_exact_one(fixed, broken):
    a, b = np.ones((2, 2, 4000), bool)
    a[:, :fixed] = b[:, fixed : fixed + broken] = False
    result = compare_recipes(a, b, np.arange(4000) % 5)
    assert result.verdict == judged(fixed, broken, 4000).verdict


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_statsmodels(seed):
    generator = np.random.default_rng(seed)
    fixed, broken, right = generator.integers(0, 10 ** (1 + seed % 4), 3).tolist()
    rows, raw = fixed + broken + right + 1, generator.random(seed + 1) ** 3
    assert judged(fixed, broken, rows).p == pytest.approx(mcnemar([[0, fixed], [broken, 0]]).pvalue)
    assert Accuracy(right, rows).interval == pytest.approx(
        proportion_confint(right, rows, method="wilson")
    )
    assert holm_p(raw) == pytest.approx(multipletests(raw, method="holm")[1])


@pytest.mark.parametrize("seed", range(10))
def test_the_sign_flip_test_agrees_with_trying_every_flip(seed):
    sums = np.random.default_rng(seed).integers(-4, 7, 10)
    every = stats.permutation_test([sums], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_p(sums) == pytest.approx(every.pvalue)


@pytest.mark.parametrize("copies", [2, 50])
def test_copies_of_every_row_change_no_verdict_and_no_interval(copies):
    a, b = np.ones((2, 200), bool)
    a[:8] = b[8:10] = False
    groups = np.tile(np.arange(200), copies)
    once, often = compare_predictions(a, b), compare_predictions(a[groups], b[groups], groups)
    assert often.p == pytest.approx(once.p) == pytest.approx(0.109375)
    assert often.interval == pytest.approx(once.interval)
    assert Accuracy.of(a[groups], groups).interval == pytest.approx(Accuracy.of(a).interval)

    seeds_a, seeds_b = np.random.default_rng(0).random((2, 2, 200)) < [[[0.8]], [[0.86]]]
    once = compare_recipes(seeds_a, seeds_b, np.arange(200) % 5)
    often = compare_recipes(seeds_a[:, groups], seeds_b[:, groups], groups % 5, groups)
    assert (often.p, *often.interval) == pytest.approx((once.p, *once.interval), rel=0.02)


@pytest.mark.parametrize("alike", [1, 0.3])
def test_groups_fool_a_test_of_rows_and_not_ours(alike):
    generator = np.random.default_rng(0)
    found = [GroupedWorld(60, alike).outcomes(generator) for _ in range(300)]
    counts = {name: sum(outcome[name] for outcome in found) for name in found[0]}
    for name in ("predictions", "recipes", "ranked ensembles"):
        assert stats.binomtest(int(counts[name]), 300, 0.06, "greater").pvalue > 0.05
    assert counts["rows as units"] > 45 and counts["coverage of an accuracy"] > 270


def test_fixed_and_broken_rows_add_up_to_the_difference_that_is_tested():
    a, b = np.random.default_rng(0).random((2, 2, 1000)) < [[[0.7]], [[0.8]]]
    result = compare_recipes(a, b, np.arange(1000) % 5)
    assert result.fixed - result.broken == pytest.approx(1000 * result.difference, abs=1)
