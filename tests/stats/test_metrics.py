"""Every metric against scikit-learn, and its sampling error against other estimates of it."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as oracle

from digit_recognizer.core.errors import UserError
from digit_recognizer.stats.metrics import metric_named
from digit_recognizer.stats.recipes import compare_scores


def drawn(seed, classes, are_tags, rows=300, skill=2.0):
    random = np.random.default_rng(seed)
    shares = np.geomspace(1, 0.3, classes) / np.geomspace(1, 0.3, classes).sum()
    targets = random.choice(classes, rows, p=shares)
    marks = random.random((rows, classes)) < shares if are_tags else np.eye(classes)[targets]
    logits = (skill * marks + random.standard_normal((rows, classes))).round(1)  # with ties
    return (marks, special.expit(logits - 1)) if are_tags else (targets, special.softmax(logits, 1))


def by_top_k(targets, ranked):
    hits = np.array([(ranked[:, :k] == targets[:, None]).any(1).mean() for k in range(4)])
    return np.sum(np.diff(hits) / [1, 2, 3])


ORACLES = {
    ("accuracy", 4, False): oracle.accuracy_score,
    ("accuracy", 4, True): oracle.accuracy_score,
    ("balanced-accuracy", 4, False): oracle.balanced_accuracy_score,
    ("log-loss", 4, False): oracle.log_loss,
    ("log-loss", 2, False): oracle.log_loss,
    ("log-loss", 3, True): lambda t, p: oracle.log_loss(t.ravel(), p.ravel()),
    ("auc", 2, False): lambda t, p: oracle.roc_auc_score(t, p[:, 1]),
    ("auc", 4, False): lambda t, p: oracle.roc_auc_score(t, p, multi_class="ovr"),
    ("auc", 4, True): oracle.roc_auc_score,
    ("kappa", 4, False): lambda t, d: oracle.cohen_kappa_score(t, d, weights="quadratic"),
    ("f1", 2, False): oracle.f1_score,
    ("f1", 4, False): lambda t, d: oracle.f1_score(t, d, average="micro"),
    ("f1", 4, True): lambda t, d: oracle.f1_score(t, d, average="micro"),
    ("macro-f1", 4, False): lambda t, d: oracle.f1_score(t, d, average="macro"),
    ("macro-f1", 4, True): lambda t, d: oracle.f1_score(t, d, average="macro"),
    ("map@3", 5, False): by_top_k,
}
FOLDS = np.arange(300) % 5


@pytest.fixture(params=ORACLES, ids=str)
def case(request):
    name, classes, are_tags = request.param
    return (
        metric_named(name, classes, are_tags=are_tags),
        (classes, are_tags),
        ORACLES[request.param],
    )


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_scikit_learns(case, seed):
    metric, kind, expected = case
    targets, probabilities = drawn(seed, *kind)
    decided = metric.decide(targets, probabilities, FOLDS)
    score = metric.measure(targets, metric.score(targets, decided), None)
    assert score.value == pytest.approx(expected(targets, decided), abs=1e-7)
    assert score.interval[0] < score.value < score.interval[1]


def test_its_interval_is_as_wide_as_a_bootstraps(case):
    metric, kind, _ = case
    targets, probabilities = drawn(0, *kind)
    decided = metric.decide(targets, probabilities, FOLDS)
    samples = np.random.default_rng(0).integers(300, size=(300, 300))
    spread = np.std([metric.score(targets[rows], decided[rows]).mean() for rows in samples])
    width = np.ptp(metric.measure(targets, metric.score(targets, decided), None).interval)
    assert 0.85 < width / (2 * 1.96 * spread) < 1.35


def test_a_folds_own_targets_do_not_reach_its_decisions(case):
    metric, kind, _ = case
    targets, probabilities = drawn(0, *kind)
    changed = targets.copy()
    changed[FOLDS == 0] = drawn(1, *kind)[0][FOLDS == 0]
    before, after = (metric.decide(t, probabilities, FOLDS)[FOLDS == 0] for t in (targets, changed))
    np.testing.assert_array_equal(before, after)


def test_copies_are_no_new_evidence(case):
    metric, kind, _ = case
    (targets, weak), strong = drawn(0, *kind, skill=1.5), drawn(0, *kind)[1]
    decided, rows = (
        [metric.decide(targets, p, FOLDS) for p in (weak, strong)],
        np.arange(1200) % 300,
    )
    once = compare_scores(metric, *(metric.score(targets, d) for d in decided), None, "")
    scores = [metric.score(targets[rows], d[rows]) for d in decided]
    often = compare_scores(metric, *scores, rows, "")
    assert once.verdict == often.verdict == "better"
    assert often.interval == pytest.approx(once.interval, rel=0.05)
    alone = metric.measure(targets, metric.score(targets, decided[0]), None)
    assert metric.measure(targets[rows], scores[0], rows).interval == pytest.approx(
        alone.interval, rel=0.02
    )


def test_the_variance_of_auc_is_delongs():
    targets, probabilities = drawn(0, 2, False)
    wins = np.sign(probabilities[targets == 1, 1, None] - probabilities[targets == 0, 1]) / 2 + 0.5
    delong = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    by_row = metric_named("auc").score(targets, probabilities)
    assert stats.sem(by_row) ** 2 == pytest.approx(delong, rel=0.02)


def test_two_log_losses_get_the_paired_t_test():
    metric, (targets, a), b = metric_named("log-loss"), drawn(0, 4, False), drawn(0, 4, False)[1]
    b = special.softmax(np.log(b) + np.random.default_rng(1).normal(0, 0.5, b.shape), 1)
    losses = [metric.score(targets, p) for p in (a, b)]
    found = compare_scores(metric, *losses, None, "")
    assert found.p == pytest.approx(stats.ttest_rel(*losses).pvalue, rel=0.05)
    assert found.difference == pytest.approx(losses[0].mean() - losses[1].mean())


def test_label_smoothing_alone_changes_no_log_loss():
    metric, (targets, sharp) = metric_named("log-loss"), drawn(0, 4, False)
    flat = special.softmax(np.log(sharp) / 3, 1)
    scores = (metric.by_row(targets, given, FOLDS) for given in (sharp, flat))
    assert abs(compare_scores(metric, *scores, None, "").difference) < 1e-3


@pytest.mark.parametrize(("name", "classes"), [("balanced-accuracy", 4), ("f1", 2), ("kappa", 4)])
def test_a_fitted_rule_beats_the_likeliest_class(name, classes):
    random, shares = np.random.default_rng(0), np.geomspace(1, 0.05, classes)
    targets = random.choice(classes, 4000, p=shares / shares.sum())
    seen = targets + random.standard_normal(4000)
    given = special.softmax(np.log(shares) - (seen[:, None] - np.arange(classes)) ** 2 / 2, 1)
    metric = metric_named(name, classes)
    fitted = metric.by_row(targets, given, np.arange(4000) % 5).mean()
    assert fitted > metric.score(targets, given.argmax(1)).mean() + 0.02


def test_a_perfect_score_on_few_rows_is_not_certain(case):
    metric, kind, _ = case
    targets, probabilities = drawn(0, *kind, rows=60, skill=30)
    score = metric.measure(targets, metric.by_row(targets, probabilities, FOLDS[:60]), None)
    assert metric.sign < 0 or score.interval[0] < min(0.99, score.value)


@pytest.mark.parametrize("name", ["rmse", "map@0", ""])
def test_an_unknown_metric_is_refused(name):
    with pytest.raises(UserError, match="no such metric"):
        metric_named(name)
