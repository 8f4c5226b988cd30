"""`best`, which trains its parts inside one run."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import TINY, TINY_SETTINGS, digits, real_digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import BLENDS, RECIPES, origin
from digit_recognizer.core.recipe import Recipe

pytestmark = pytest.mark.usefixtures("undrawn")

BEST = ["--recipe", "best", *TINY[2:], "--folds", 2, "--seeds", 1]
OPTIONS = {"folds": 2, "seeds": 1, "device": "cpu", **TINY_SETTINGS}


@pytest.fixture(autouse=True)
def few_rows():
    write_competition("data", *(array[:120] for array in real_digits()), test_rows=20)


def member_files():
    return {
        path: path.stat().st_mtime_ns for path in Path("artifacts").rglob("members/fold?-seed?.s*")
    }


def test_it_is_the_mean_of_its_parts_trained_apart():
    result = digits("run", *BEST, "--no-tta", "--json").json
    best = dr.open_run()
    assert [path.name for path in Path("artifacts").glob("[!.]*")] == [result["run"]]
    assert dr.cross_validate("data", "best", **OPTIONS).name == best.name

    parts = enumerate(BLENDS["best"])
    apart = [dr.cross_validate("data", name, seed=seed, **OPTIONS) for seed, name in parts]
    assert len({run.oof.tobytes() for run in apart}) == len(apart)
    np.testing.assert_allclose(best.oof, np.mean([run.oof for run in apart], 0), atol=1e-6)
    dr.write_submission(dr.blend(*apart), "apart.csv", tta=False)
    assert Path("apart.csv").read_bytes() == Path("submission_cv.csv").read_bytes()


def test_the_command_that_it_names_finishes_it_and_more_seeds_extend_it():
    digits("train-cv", *BEST, "--set", "rotate=15", "--run", "top")
    expected = dr.open_run("top").oof
    Path("artifacts/top/parts/1/members/fold0-seed0.safetensors").unlink()
    kept = member_files()
    command = shlex.split(refusal("evaluate-cv").partition("finishes it: digits ")[2])
    digits(*command, "--device", "cpu")
    np.testing.assert_equal(dr.open_run("top").oof, expected)

    digits(*command, "--device", "cpu", "--seeds", 2)
    digits(*command, "--device", "cpu")  # one seed again
    assert dr.open_run("top").oof_by_seed().shape[0] == 2
    assert kept.items() < member_files().items()


def test_a_seed_counts_only_once_every_part_has_it():
    digits("train-cv", *BEST, "--run", "top")
    expected, record = dr.open_run("top").oof, Path("artifacts/top/run.json")
    digits("train-cv", *BEST, "--run", "top", "--seeds", 2)
    Path("artifacts/top/parts/3/members/fold1-seed1.safetensors").unlink()
    with_two_seeds = record.read_bytes()
    digits("train-cv", *BEST, "--run", "top")
    record.write_bytes(with_two_seeds)  # as if killed before the blend's own record was written
    np.testing.assert_equal(dr.open_run("top").oof, expected)


@pytest.mark.parametrize("file", ["folds.npz", "parts/1/folds.npz"])
def test_a_damaged_file_is_mended_without_training(file):
    digits("train-cv", *BEST, "--run", "top")
    before = member_files()
    Path("artifacts/top", file).write_bytes(b"")
    command = shlex.split(refusal("evaluate-cv").partition("again: digits ")[2])
    digits(*command, "--device", "cpu")
    assert not dr.evaluate("top").run.missing() and member_files() == before


@pytest.mark.parametrize(
    "settings",
    [{}, {"min_steps": 0}, {"epochs": 10}, {"epochs": 3, "min_steps": 600, "zoom": 0.15}],
)
def test_its_origin_rebuilds_every_part(settings):
    parts = [RECIPES[name].changed(settings) for name in BLENDS["best"]]
    _, changes = origin(Recipe(name="best"), parts)
    assert [RECIPES[name].changed(changes) for name in BLENDS["best"]] == parts


def test_it_overwrites_no_other_run():
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1, "--run", "plain")
    digits("train-cv", *BEST, "--run", "top")
    shutil.copytree("artifacts/top", "artifacts/lost")
    Path("artifacts/lost/run.json").unlink()
    shutil.copytree("artifacts/plain/members", "artifacts/orphans/members")
    before = member_files()
    assert "another run" in refusal("train-cv", *BEST, "--run", "plain")
    assert "no run.json" in refusal("train-cv", *BEST, "--run", "orphans")
    assert "being a blend" in refusal("train-cv", *TINY, "--run", "top")
    assert "no run.json" in refusal("train-cv", *TINY, "--run", "lost")
    like_the_first_part = ["--set", "rotate=15", "--seeds", 2, "--run", "top"]
    assert "differs in: rotate" in refusal("train-cv", *BEST, *like_the_first_part)
    assert not dr.open_run("top").missing()
    inner = [f"artifacts/top/parts/{index}" for index in range(4)]
    assert "another run" in refusal("blend", *inner, "--run", "top")
    assert "another run" in refusal("blend", *inner[2:], "--run", "lost")
    digits("train-cv", *BEST, "--run", "lost")
    assert "another run" in refusal("blend", *inner, "--run", "lost")
    assert member_files() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "--recipe", "best"], "For one model"),
        (["run", *BEST, "--epochs", 3], "Sweeps are for"),
    ],
)
def test_what_a_blend_cannot_do_is_refused_before_training(words, message):
    assert message in refusal(*words)
    assert not Path("artifacts").exists()


def test_a_part_that_diverges_ends_it():
    assert "NaN" in refusal("train-cv", *BEST, "--set", "lr=1e30")
    assert "cannot be finished" in refusal("evaluate-cv")
