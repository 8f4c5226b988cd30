"""The classic systems, and their techniques as settings of any network."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fitting import TINY, fitted, rows, untrained
from support import TINY as TINY_FLAGS
from support import digits, real_digits, refusal, write_competition
from torchvision.transforms import functional as vision

import digit_recognizer as dr
from digit_recognizer.analysis.collapses import find_collapses
from digit_recognizer.core.history import Epoch, Score
from digit_recognizer.core.named_recipes import BLENDS, RECIPES
from digit_recognizer.core.plan import MemberId
from digit_recognizer.learners import loop
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.own_model import OwnModel
from digit_recognizer.report.run_figures import curves_figure

PARAMETERS = {
    "onecycle-cnn": 304_810,
    "plateau-cnn": 242_250,
    "plateau-cnn-unstable": 242_250,
    "dense": 567_434,
    "dense-augmented": 567_434,
    "small-cnn": 130_890,
    "gamma-cnn": 542_230,
    "numpy-mlp": 814_090,
    "numpy-cnn": 5_796,
    "deotte-cnn": 326_410,
}
CLASSICS = list(PARAMETERS)[1:]
STILL = replace(TINY, size=0, crop=0, rotate=0, zoom=0, shift=0, shear=0, elastic=0)


def script(monkeypatch, scores):
    """Makes validation give these scores. Returns the weights that each was given for."""
    scores, seen = iter(scores), []

    def scripted(classifier, watch):
        seen.append(classifier.weights())
        return next(scores)

    monkeypatch.setattr(loop, "validate", scripted)
    return seen


def test_the_list_has_every_recipe_at_its_published_size():
    result = digits("recipes", "--json")
    sizes = {recipe["name"]: recipe["parameters"] for recipe in result.json}
    assert list(sizes) == [*RECIPES, *BLENDS] and PARAMETERS.items() <= sizes.items()
    assert "814,090" in result.stderr


@pytest.mark.parametrize("name", CLASSICS)
def test_each_classic_goes_from_files_to_a_submission(name):
    write_competition("data", *(array[:80] for array in real_digits()), test_rows=20)
    run = dr.cross_validate("data", name, folds=2, seeds=1, epochs=1, device="cpu")
    assert dr.write_submission(run, tta=True, device="cpu").rows == 20
    stored = run.members[0, 0]
    classifier = untrained(run.plan.recipe, run.task.test_images)
    classifier.load_weights(run.weights(MemberId(0, 0)))
    again = classifier.predict(run.task.test_images)
    np.testing.assert_allclose(again, stored.test, atol=1e-5)


def test_slow_batch_norm_statistics_keep_up_on_few_rows():
    recipe = RECIPES["plateau-cnn-unstable"].changed({"epochs": 3})
    _, history, _ = fitted(recipe, rows(0, 800), rows(800, 1100))
    assert history[-1].validation_accuracy > 0.8
    full_size = untrained(recipe, np.zeros((20_000, 1, 28, 28), np.uint8))
    assert full_size.network[2].momentum == 0.01


@pytest.mark.parametrize(("name", "factor"), [("numpy-mlp", 0.97), ("deotte-cnn", 0.95)])
@pytest.mark.parametrize("epochs", [30, 10])
def test_exponential_rates_are_the_published_ones_stretched_over_the_epochs(name, factor, epochs):
    recipe = RECIPES[name].changed({"epochs": epochs, "layers": "dense4"})
    expected = [recipe.lr * factor ** (30 * epoch / epochs) for epoch in range(epochs)]
    _, history, _ = fitted(recipe, rows(0, 8))
    assert [epoch.rate for epoch in history] == pytest.approx(expected, rel=2e-3)
    assert RECIPES["numpy-mlp"].averaged_epochs(epochs) == {30: 11, 10: 4}[epochs]


@pytest.mark.parametrize("measure", ["loss", "accuracy"])
def test_plateau_rates_agree_with_torch(monkeypatch, measure):
    random = np.random.default_rng(0)
    scores = [Score(int(random.integers(3) + i // 8), -random.random()) for i in range(30)]
    script(monkeypatch, scores)
    recipe = replace(TINY, epochs=30, schedule="plateau", plateau_on=measure, lr_floor=0.05)
    _, history, _ = fitted(recipe, rows(0, 8), rows(8, 18))
    optimizer = torch.optim.SGD([torch.zeros(1)], recipe.lr)
    oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, "max", 0.5, patience=1, threshold=0, min_lr=0.05 * recipe.lr
    )
    for epoch, score in zip(history, scores, strict=True):
        assert epoch.rate == pytest.approx(optimizer.param_groups[0]["lr"])
        oracle.step(score.correct if measure == "accuracy" else score.negative_loss)
    assert history[-1].rate == pytest.approx(0.05 * recipe.lr)


@pytest.mark.parametrize(("keep", "expected"), [("best", 2), ("last", 5)])
def test_early_stopping_at_a_constant_rate(monkeypatch, keep, expected):
    seen = script(monkeypatch, [Score(correct, -1.0) for correct in (5, 9, 8, 8, 7)])
    recipe = replace(TINY, epochs=20, schedule="constant", patience=3, keep=keep)
    classifier, history, kept = fitted(recipe, rows(0, 64), rows(64, 74))
    assert ([epoch.rate for epoch in history], kept) == ([recipe.lr] * 5, expected)
    np.testing.assert_equal(classifier.weights(), seen[expected - 1])


def test_stopping_early_still_averages(monkeypatch):
    recipe = replace(TINY, epochs=20, schedule="constant", keep="last")
    seen = script(monkeypatch, [Score(5, -1.0)] * 10)
    fitted(replace(recipe, epochs=5), rows(0, 64), rows(64, 74))
    averaged, _, kept = fitted(replace(recipe, patience=1, average=0.15), rows(0, 64), rows(64, 74))
    expected = np.mean([weights["network.0.weight"] for weights in seen[2:5]], 0)
    assert kept == 5
    np.testing.assert_allclose(averaged.weights()["network.0.weight"], expected, atol=1e-6)


def test_a_classic_recipe_leaves_an_own_models_first_weights():
    def build():
        layer = torch.nn.Linear(784, 10)
        torch.nn.init.ones_(layer.weight)
        return torch.nn.Sequential(torch.nn.Flatten(), layer)

    model = OwnModel.find(build)
    recipe = RECIPES["numpy-mlp"].with_model(model.identity)
    assert Classifier(recipe, (1, 28, 28), 10, model).network[1].weight.min() == 1
    assert (
        Classifier(replace(recipe, init="he"), (1, 28, 28), 10, model).network[1].weight.min() < 0
    )


@pytest.mark.parametrize("watch", [None, rows(200, 210)])
def test_averaging_gives_the_mean_weights_with_their_own_batch_norm_statistics(monkeypatch, watch):
    recipe = replace(STILL, epochs=6, schedule="constant", bn_rows=0, keep="last")
    images, _ = train = rows(0, 200)
    seen = script(monkeypatch, [Score(1, -1.0)] * 12)
    fitted(recipe, train, rows(200, 210))
    classifier, _, _ = fitted(replace(recipe, average=0.5), train, watch)
    for name, parameter in classifier.named_parameters():
        expected = np.mean([weights[name] for weights in seen[3:6]], 0)
        np.testing.assert_allclose(parameter.detach(), expected, atol=1e-6)
    with torch.no_grad():
        features = classifier.network[:2]((torch.tensor(images) - images.mean()) / images.std())
    variance = classifier.network[2].running_var
    torch.testing.assert_close(variance, features.var((0, 2, 3)), rtol=1e-3, atol=1e-4)


def test_gamma_agrees_with_torchvision_and_stays_within_its_limit():
    images = torch.zeros(200, 1, 28, 28, dtype=torch.uint8)
    images[:, 0, 5, 5:8] = torch.tensor([64, 128, 255], dtype=torch.uint8)
    with isolated(0, "cpu"):
        drawn = untrained(replace(STILL, gamma=2.0), images.numpy()).augmented(images) / 255
    exponents = drawn[:, 0, 5, 5].log() / np.log(64 / 255)
    assert 0.5 <= exponents.min() < 0.55 and 1.8 < exponents.max() <= 2.001
    expected = vision.adjust_gamma(images[0] / 255, exponents[0].item())
    torch.testing.assert_close(drawn[0], expected, atol=2e-3, rtol=0)


def test_originals_escape_every_augmentation():
    images = torch.from_numpy(rows(0, 1000)[0])
    recipe = replace(TINY, size=0, crop=0, gamma=1.5, originals=0.3)
    with isolated(0, "cpu"):
        drawn = untrained(recipe, images.numpy()).augmented(images)
    untouched = (drawn - images).abs().amax((1, 2, 3)) < 0.01
    assert untouched.float().mean() == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("method", ["none", "dataset", "image", "both"])
def test_standardising(method):
    images = np.concatenate([rows(0, 50)[0], np.zeros((1, 1, 28, 28), np.uint8)])
    unit, each = images / 255, {"axis": (1, 2, 3), "keepdims": True}
    by_image = (unit - unit.mean(**each)) / np.maximum(unit.std(**each), 1e-9)
    expected = {
        "none": unit,
        "dataset": (unit - unit.mean()) / unit.std(),
        "image": by_image,
        "both": by_image / unit.std(),
    }
    inputs = untrained(replace(STILL, standardise=method), images).inputs(torch.tensor(images))
    np.testing.assert_allclose(inputs, expected[method], atol=1e-3)


def history_of(*checks):
    return [Epoch(i, 0.001, 0.1, 0.9, loss, right) for i, (right, loss) in enumerate(checks, 1)]


@pytest.mark.parametrize(
    ("after", "rows", "collapsed"),
    [
        ((0.9025, 0.280), 6000, True),  # the reported collapse
        ((0.9650, 0.060), 6000, True),
        ((0.9850, 0.120), 6000, True),
        ((0.9860, 0.050), 6000, False),
        ((0.9600, 0.120), 100, False),  # three rows
    ],
)
def test_what_counts_as_a_collapse(after, rows, collapsed):
    found = find_collapses(history_of((0.5, 1.0), (0.9914, 0.027), after, (0.99, 0.03)), rows)
    assert [collapse.epoch for collapse in found] == [3] * collapsed


def test_a_collapse_is_named_and_marked_with_the_rate_cuts(monkeypatch):
    write_competition("data")
    script(monkeypatch, [Score(14, -0.1), Score(3, -3.0), Score(14, -0.2), Score(14, -0.2)] * 2)
    flags = [word.replace("epochs=2", "epochs=4") for word in TINY_FLAGS]
    said = digits("train-cv", *flags, "--folds", 2, "--seeds", 1, "--set", "schedule=plateau")
    assert "collapsed in fold0-seed0, epoch 2" in said.stdout
    assert "a lower rate (--set muon_lr=0.017)" in said.stdout
    run = dr.open_run()
    marks = {line.get_label(): line.get_xdata()[0] for line in curves_figure(run).axes[0].lines}
    assert (marks["collapse"], marks["rate halved"]) == (2, 3.5)
    page = Path(dr.write_report(run)).read_text("utf-8")
    assert "Likely remedies" in page and 'class="worse dots"' in page


def test_all_rows_leaves_nothing_for_a_plateau_to_watch():
    write_competition("data")
    assert "schedule=plateau" in refusal("train", "--recipe", "gamma-cnn", "--all-rows")
