"""The levels of effort distort strokes, and go gently on other images."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from photos import photo
from scipy.ndimage import grey_dilation, zoom
from support import digits, real_digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.analysis.spending import Spender
from digit_recognizer.core.named_recipes import RECIPES

pytestmark = pytest.mark.usefixtures("undrawn")

SMALL = ["--set", "layers=4p,dense8", "--epochs", 1, "--folds", 2, "--seeds", 1, "--jobs", 1]


def strokes():
    return real_digits()[0][:120].reshape(-1, 28, 28)


def blotches(side=28):
    return np.array([photo(seed, size=(side, side)).convert("L") for seed in range(120)])


def silhouettes():
    return grey_dilation(strokes(), (1, 9, 9))


def grain():
    return np.random.default_rng(0).integers(256, size=(120, 28, 28))


def task_of(images):
    pixels = images.reshape(len(images), -1)
    return dr.load(write_competition("data", pixels, np.arange(120) % 3, test_rows=20))


def recipes(task, *names, **settings):
    plans = dr.prepare(task, names, list(settings.items())).plans
    return [part.recipe for plan in plans for part in plan.trained]


@pytest.mark.parametrize(
    "change",
    [
        lambda images: images,
        lambda images: 255 - images,
        lambda images: grey_dilation(images, (1, 2, 2)),
        lambda images: zoom(images, (1, 2, 2), order=1),
        lambda images: zoom(images, (1, 0.5, 0.5), order=1),
        lambda images: images // 2 + np.random.default_rng(0).integers(60, 66, images.shape),
        lambda images: 255 - images * 3.0 // 4 - np.linspace(0, 50, 28).round(),  # shaded paper
    ],
)
def test_strokes_keep_the_recipes_as_they_are(change):
    assert recipes(task_of(change(strokes())), "quick", "standard") == [
        RECIPES["quick"],
        RECIPES["standard"],
    ]


@pytest.mark.parametrize(
    ("images", "size"), [(silhouettes, 28), (blotches, 28), (grain, 28), (lambda: blotches(48), 32)]
)
def test_other_images_are_seen_finer_and_distorted_less(images, size):
    found = recipes(task_of(images()), "quick", "standard", "best")
    assert {(r.size, r.rotate, r.elastic, r.focus) for r in found} == {(size, 0, 0, 0)}


def test_what_the_user_asks_for_holds():
    task = task_of(blotches())
    (own,) = recipes(task, "quick", rotate=7, size=16)
    assert (own.rotate, own.size, own.elastic) == (7, 16, 0)
    assert recipes(task, "quick", adapt="False") == [RECIPES["quick"]]
    assert recipes(task, "onecycle-cnn", RECIPES["quick"]) == [
        RECIPES["onecycle-cnn"],
        RECIPES["quick"],
    ]
    assert "adapt=maybe: give true or false" in refusal("train-cv", "--set", "adapt=maybe")


def test_it_can_be_asked_for_on_strokes():
    assert [own.rotate for own in recipes(task_of(strokes()), "quick", adapt=True)] == [0]


@pytest.mark.parametrize(("settings", "rotate"), [([], 0), ([("adapt", "false")], 10)])
def test_a_budget_starts_from_the_same_recipes(settings, rotate):
    training = dr.prepare(task_of(blotches()), [], settings, budget="1m")
    candidates = Spender(training, training.budget, print).steps.candidates
    assert {candidates.recipe(name).rotate for name in ("quick", "standard")} == {rotate}


def test_labels_play_no_part():
    task = task_of(blotches())
    assert recipes(replace(task, labels=task.labels[::-1]), "quick") == recipes(task, "quick")


@pytest.mark.parametrize("recipe", ["quick", "best"])
@pytest.mark.parametrize("adapt", ["true", "false"])
def test_a_runs_own_command_resumes_it(recipe, adapt):
    task_of(blotches())
    digits("train-cv", "--recipe", recipe, "--set", f"adapt={adapt}", "--run", "tiny", *SMALL)
    said = digits(*shlex.split(dr.open_run("tiny").command)[1:]).stderr
    assert "saved after" not in said and "trained already" in said
    if adapt == "false":
        assert "adapt=false" in refusal("train-cv", "--recipe", recipe, "--run", "tiny", *SMALL)
