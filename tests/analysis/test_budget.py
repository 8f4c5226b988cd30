"""--budget, on a pretended clock: an epoch of a member takes a second, and nothing else any."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from photos import write_album
from scipy import stats
from support import digits, real_digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.analysis import spending
from digit_recognizer.analysis.forecast import forecast
from digit_recognizer.core import budget as budgets
from digit_recognizer.core.budget import Budget
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.engine.estimating import Estimate, Timer
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.engine.jobs import Job
from digit_recognizer.stats.accuracy import Accuracy

pytestmark = pytest.mark.usefixtures("undrawn")

SMALL = {"size": 12, "batch_size": 32, "bn_rows": 0}


@pytest.fixture
def clock(monkeypatch):
    """`slowness` is unknown to the estimates; at `killed_at`, the user presses Ctrl-C."""
    clock, run = SimpleNamespace(now=0.0, slowness=1.0, killed_at=np.inf), Job.run
    write_competition("data")
    for name, layers in (("quick", "4p,dense16"), ("standard", "8p,16p,dense32")):
        changes = SMALL | {"layers": layers, "epochs": 2 if name == "quick" else 4}
        monkeypatch.setitem(RECIPES, name, RECIPES[name].changed(changes))
    monkeypatch.setattr(budgets, "_FAMILY", ("quick", "standard"))

    def cost(recipe):
        return (recipe.size / 32) ** 2 if recipe.is_frozen else recipe.epochs

    def timed(job, advance):
        clock.now += (seconds := cost(job.learner.recipe) * clock.slowness)
        if clock.now > clock.killed_at:
            raise KeyboardInterrupt
        member, weights = yield from run(job, advance)
        return replace(member, seconds=seconds), weights

    def estimate(timer, trainer):
        queue = trainer.missing(trainer.checked_places())
        return Estimate(len(queue), 1, "cpu", sum(cost(missing.recipe) for missing in queue), 0)

    monkeypatch.setattr(Job, "run", timed)
    monkeypatch.setattr(Timer, "estimate", estimate)
    monkeypatch.setattr(spending, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def spend(clock, seconds, each=None, settings=(), **options):
    budget = Budget(seconds, started=clock.now)
    training = dr.prepare("data", [], settings, folds=3, jobs=1, budget=budget, **options)
    return dr.train(training, each=each)


@pytest.mark.parametrize("seconds", [80, 150])
def test_it_screens_trains_refits_and_ends_with_the_budget(clock, seconds):
    results = []
    spent = spend(clock, seconds, lambda run: results.append((clock.now, dr.write_submission(run))))
    assert 0.95 * seconds <= clock.now <= seconds and results[0][0] <= 0.08 * seconds
    assert spent.best.oof_score.value > spent.tried[0].score.value and spent.best.has_refits
    assert len(spent.screened) == 4 and dr.open_run().name == spent.best.name
    assert spent.interval[0] < results[-1][1].test_score.value < spent.interval[1]


def test_a_machine_that_turns_slow_is_stopped_in_time_with_a_valid_result(clock):
    def slow_down(run):
        clock.slowness = 2 if clock.slowness == 1 else 4

    spent = spend(clock, 60, slow_down)
    # The pretended clock moves a whole member at a time, of 12 epochs at most.
    assert clock.now <= 60 + 2 * 12 and dr.write_submission(spent.best).rows == 60
    assert any(own.state == "unfinished" for own in dr.runs().runs)


def test_it_resumes_and_goes_on_under_a_larger_budget(clock):
    clock.killed_at = 35
    with pytest.raises(KeyboardInterrupt):
        spend(clock, 80, dr.write_submission)
    assert len(pd.read_csv("submission.csv")) == 60 and not dr.open_run().missing()
    kept = {file: file.stat().st_mtime_ns for file in Path("artifacts").glob("*-cv-*/weights/*")}
    clock.killed_at = np.inf
    first = spend(clock, 80)
    assert 76 <= clock.now <= 80 + 16  # the member that was cut off, and what was not yet noted
    ended = clock.now
    assert np.array_equal(spend(clock, 80).best.oof, first.best.oof) and clock.now == ended
    assert (
        spend(clock, 10, lambda run: setattr(clock, "now", clock.now + 9)).seconds == first.seconds
    )
    longer = spend(clock, 130)
    assert 0.95 * 130 <= longer.seconds <= 130 and longer.best.name == first.best.name
    assert all(file.stat().st_mtime_ns == written for file, written in kept.items())


def test_a_clear_loser_is_dropped_after_one_fold_and_never_trained(clock, monkeypatch):
    monkeypatch.setattr(
        budgets, "VARIANTS", {budgets.PLAIN: {"lr": 1e-6, "muon_lr": 1e-6}, "learning": {}}
    )
    spent = spend(clock, 100)
    assert [own.is_dropped for own in spent.screened] == [
        True,
        False,
    ] and spent.screened_rows == 100
    assert all(side.run.plan.recipe.lr > 1e-6 for side in spent.tried[1:-1])
    assert "dropped: clearly worse" in str(spent) and spent.best.oof_score.value > 0.6


def test_random_labels_stay_at_chance_unlike_the_submissions_score_on_the_training_rows(clock):
    write_competition(
        "data", real_digits()[0][:210], np.random.default_rng(0).integers(10, size=210)
    )
    still = [(name, 0) for name in ("rotate", "zoom", "shift", "shear", "elastic", "focus")]
    run = spend(clock, 280, settings=[*still, ("epochs", 20)], seeds=1).best
    naive = np.sum(Predictor(run).probabilities(run.task.train_images).argmax(1) == run.labels)
    honest, naive = (
        stats.binomtest(int(n), 150, 0.1, "greater").pvalue
        for n in (run.oof_accuracy.correct, naive)
    )
    assert honest > 0.01 and naive < 1e-9


def test_photos(clock, backbone):
    for file in Path("data").iterdir():
        file.unlink()
    write_album()
    spent = spend(clock, 30, settings=[("backbone", backbone), ("size", 32)])
    assert [own.name for own in spent.screened][1:] == ["a looser head", "a stiffer head"]
    assert spent.best.has_refits and clock.now <= 30


def test_the_command_keeps_one_submission_and_tells_the_story(clock, monkeypatch):
    monkeypatch.setattr(
        Budget, "of", lambda given: given if isinstance(given, Budget) else Budget(50, 0)
    )
    result = digits("run", "--budget", "50s", "--folds", 3, "--jobs", 1, "--run", "mine", "--json")
    assert [file.name for file in Path().glob("*.csv")] == ["submission_cv.csv"]
    assert result.json["run"] == "mine" and "like these, expect" in result.stderr
    low, high = result.json["budget"]["expected_interval"]
    assert low < result.json["oof_interval"][0] < result.json["oof_interval"][1] < high


def test_what_it_refuses(clock):
    with pytest.raises(dr.UserError, match="Give at least 4s"):
        spend(clock, 2)
    digits("train-cv", "--recipe", "quick", "--folds", 2, "--seeds", 1, "--run", "taken")
    assert "another run" in refusal("train-cv", "--budget", "1m", "--run", "taken")
    assert "each setting once" in refusal(
        "train-cv", "--budget", "1m", "--epochs", 1, "--epochs", 2
    )
    for text in ("20", "0m", "-5m", "soon", "5 months", ""):
        assert "such as 90s" in refusal("run", "--budget", text)


def test_times_as_people_write_them():
    written = {"90s": 90, "20m": 1200, "20 Min": 1200, "1h30m": 5400, "1.5 hours": 5400, 45: 45}
    assert {given: Budget.of(given).seconds for given in written} == written


def test_the_forecast_covers_a_test_sample():
    random, covered = np.random.default_rng(0), []
    for _ in range(1000):
        score, test = Accuracy(random.binomial(4000, 0.9), 4000), random.binomial(500, 0.9) / 500
        metric, task = SimpleNamespace(sign=1, lowest=0), SimpleNamespace(test_ids=range(500))
        low, high = forecast(SimpleNamespace(oof_score=score, metric=metric, task=task))[1]
        covered.append([low <= test <= high, score.interval[0] <= test <= score.interval[1]])
    assert 0.95 < np.mean(covered, 0)[0] < 0.995 and np.mean(covered, 0)[1] < 0.6


def test_its_blend_outlives_its_steps_and_no_other_budget_replaces_it(clock):
    first = spend(clock, 60, run="final")
    oof, ended = first.best.oof, clock.now
    dr.remove_runs(*(own.name for own in dr.runs().runs if own.name != "final"))
    np.testing.assert_allclose(spend(clock, 60, run="final").best.oof, oof, atol=0.02)
    assert clock.now == ended
    with pytest.raises(dr.UserError, match="another run"):
        spend(clock, 20, settings=[("rotate", 1)], run="final")


def test_a_short_budget_goes_into_epochs_before_seeds(clock, monkeypatch):
    for name in ("quick", "standard"):
        monkeypatch.setitem(RECIPES, name, RECIPES[name].changed({"epochs": 40}))
    blend = spend(clock, 45).best
    plan = max(blend.parts, key=lambda part: part.oof_score.value).plan
    assert (plan.recipe.epochs, plan.seeds) == (11, 1)
