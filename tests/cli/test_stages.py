"""Each command as a user runs it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import ROOT, TINY, digits, real_digits, refusal, write_competition, write_csv

import digit_recognizer as dr
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.report.wording import table

SCRIPTS = ["config", "data", "eda", "train", "predict", "train_cv", "evaluate_cv"]


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_has_its_commands_flags_and_its_help_loads_no_library(name):
    done = python("-X", "importtime", ROOT / f"{name}.py", "--help")
    flags = [
        [word for word in text.split() if word[:2] == "--" and word[2:].isalpha()]
        for text in (done.stdout, digits(name.replace("_", "-"), "--help").stdout)
    ]
    assert "--json" in flags[0] and set(flags[0]) == set(flags[1])
    assert "numpy" not in done.stderr


def test_judging_does_not_import_torch(trained):
    done = python("-X", "importtime", ROOT / "evaluate_cv.py", "--write-submission", "--no-tta")
    assert "scipy" in done.stderr and "| torch" not in done.stderr.replace("  ", "")
    assert " torch.nn" not in done.stderr


def test_run_goes_from_the_files_to_a_submission():
    write_competition("data")
    result = digits("run", *TINY, "--folds", 2, "--json").json
    submission, key = pd.read_csv("submission_cv.csv"), pd.read_csv("data/solution.csv")
    assert list(submission) == ["ImageId", "Label"]
    assert submission.ImageId.tolist() == list(range(1, 61))
    assert result["test_accuracy"] == (submission.Label == key.Label).mean() > 0.4
    assert result["oof_interval"][0] < result["oof_accuracy"] < result["oof_interval"][1]
    names = [comparison["name"] for comparison in result["comparisons"]]
    assert names == ["TTA (8 passes)", "ensemble vs seed 0", "ensemble vs seed 1"]
    (kept,) = Path("artifacts", result["run"], "submissions").glob("*.csv")
    assert kept.read_bytes() == Path("submission_cv.csv").read_bytes()
    assert {"augmentation", "eda_classes", "cv_errors"} < {
        f.stem for f in Path("figures").iterdir()
    }


def test_eda_finds_what_was_planted():
    pixels, labels = (array[:600].copy() for array in real_digits())
    pixels[4] = 0
    pixels[[10, 20]], labels[10], labels[20] = pixels[[1, 2]], labels[1], (labels[2] + 1) % 10
    pixels[30] = 255 - pixels[30]
    pixels[400:] = np.roll(pixels[400:], 2, axis=1)
    pixels[599] = pixels[0]
    write_competition("data", pixels, labels, test_rows=200)
    found = digits("eda", "--json").json
    assert (found["blank_rows"], found["duplicate_rows"]) == ([5], [11, 21])
    assert (found["conflicting_rows"], found["overlap"]) == ([[3, 21]], 1)
    assert found["least_typical_rows"][0] == 31
    assert [shift["trait"] for shift in found["shift"] if shift["p"] < 0.05] == ["centre across"]
    assert found["pixel_deviation"] == pytest.approx(pixels[:400].std())
    assert list(found["class_counts"].values()) == np.bincount(labels[:400]).tolist()


def test_train_shows_its_accuracy_as_selected_and_predict_takes_that_run(trained):
    said = digits("train", *TINY).stdout
    assert "chose the epoch" in said and "last epoch 2" in said and "of 30" in said
    assert digits("predict", "--json").json["members"] == 1
    assert "tiny" in digits("evaluate-cv").stderr  # the last cross-validation, and says so
    assert "single model" in refusal("evaluate-cv", "--run", dr.open_run().name)


def test_all_rows_holds_none_out():
    write_competition("data")
    assert digits("train", *TINY, "--all-rows", "--json").json["selected_accuracy"] is None
    assert (dr.open_run().folds == -1).all()
    assert digits("predict", "--json").json["test_accuracy"] > 0.3
    assert "--patience" in refusal("train", *TINY, "--all-rows", "--patience", 2)


def test_an_estimate_counts_only_missing_members_and_saves_nothing(trained):
    before = sorted(Path("artifacts").rglob("*"))
    words = ["train-cv", *TINY, "--folds", 3, "--estimate-only", "--json"]
    estimate = digits(*words, "--run", "tiny", "--seeds", 3).json
    assert estimate["members"] == 3 and estimate["seconds"] > 0
    assert digits(*words).json["members"] == 6
    assert sorted(Path("artifacts").rglob("*")) == before


def test_the_export_reproduces_every_figure_of_the_evaluation(trained):
    result = digits("evaluate-cv", "--export", "--write-submission", "--no-tta", "--json").json
    oof, test = map(pd.read_csv, result["exports"])
    correct = oof.filter(like="p_").to_numpy().argmax(1) == pd.read_csv("data/train.csv").label
    assert result["oof_accuracy"] == pytest.approx(correct.mean())
    assert result["by_fold"] == pytest.approx(correct.groupby(oof.fold).mean().tolist())
    for seed, comparison in zip(result["by_seed"], result["comparisons"][1:], strict=True):
        assert comparison["difference"] == pytest.approx(correct.mean() - seed)
    written = pd.read_csv("submission_cv.csv")
    assert (test.filter(like="p_").to_numpy().argmax(1) == written.Label).all()


def test_stored_weights_give_the_stored_probabilities(trained):
    predictor = Predictor(dr.open_run("tiny"), device="cpu")
    again = predictor.probabilities(predictor.run.task.test_images)
    np.testing.assert_allclose(again, predictor.test_probabilities(), atol=1e-6)


def test_tta_is_used_when_judged_better_and_computed_once(trained, monkeypatch):
    run = dr.open_run("tiny")
    for identity, member in run.members.items():
        run.save(identity, replace(member, oof_tta=member.oof), run.weights(identity))
    assert "as that did not clearly help" in repr(dr.write_submission())
    assert not list(run.folder.glob("members/*.tta.*"))

    for identity, member in run.members.items():
        perfect = np.eye(10, dtype=np.float32)[run.labels[run.folds == identity.fold]]
        run.save(identity, replace(member, oof_tta=perfect), run.weights(identity))
    said = digits("evaluate-cv", "--write-submission").stdout
    assert "with TTA (test-time augmentation), as that helped" in said
    assert digits("predict", "--write-submission", "--json").json["tta"]
    assert not digits("predict", "--no-tta", "--json").json["tta"]
    monkeypatch.delattr("digit_recognizer.engine.inference.Predictor._restored")
    digits("predict", "--tta")
    assert Path("submission.csv").read_bytes() == Path("submission_cv.csv").read_bytes()


def test_a_class_with_fewer_rows_than_folds():
    pixels, labels = (array[:125].copy() for array in real_digits())
    labels[0] = 11
    write_competition("data", pixels, labels, test_rows=5)
    digits("train-cv", *TINY, "--seeds", 1)
    assert dr.open_run().oof.shape == (120, 11)
    assert digits("evaluate-cv", "--json").json["consensus_errors"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict"], "Run train.py or train_cv.py"),
        (["evaluate-cv"], "Run train_cv.py"),
        (["evaluate-cv", "--run", "nope"], "nope: no such run"),
        (["compare"], "no finished cross-validation"),
        (["eda", "--data", "nowhere"], "no such folder or file"),
        (["train", "--recipe", "fast"], "Give quick, standard"),
        (["train", "--set", "lr"], "KEY=VALUE"),
        (["train", "--epochs", "1", "--epochs", "2"], "Sweeps are for"),
        (["train", "--set", "layers=8v,8v", "--set", "size=3"], "used up"),
        (["train", "--device", "gpu"], "give auto, cpu"),
        (["train", "--run", "../up"], "no slash"),
        (["train-cv", "--folds", "1"], "at least 2"),
        (["train-cv", "--folds", "400"], "300 different images"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(words, message):
    write_competition("data")
    assert message in refusal(*words)
    assert not Path("artifacts").exists()


def test_a_submission_follows_todays_sample_and_never_other_test_images(trained):
    write_csv("data/sample_submission.csv", ["id", "label"], [(i, 0) for i in range(60)])
    Path("data/solution.csv").unlink()
    digits("predict")
    assert Path("submission.csv").read_text().startswith("id,label\n0,")
    assert "part of the data" in refusal("predict", "--output", "data/train.csv")
    for _ in range(2):
        digits("evaluate-cv", "--output", "data/mine.csv")
    assert Path("data/mine.csv").exists()

    Path("data").rename("moved")
    digits("predict")
    write_competition("data", *(array[500:860] for array in real_digits()))
    assert "does not hold the data" in refusal("predict")
    digits("predict", "--data", "moved")


def test_a_run_that_diverged_says_so_later():
    write_competition("data")
    assert "fold0-seed0: The loss turned NaN" in refusal("train-cv", *TINY, "--set", "lr=1e30")
    assert "turned NaN, so it cannot be finished" in refusal("predict")


def test_results_survive_a_folder_without_room_for_figures(trained):
    Path("figures").write_text("in the way")
    outcome = digits("evaluate-cv", "--json")
    assert outcome.json["figures"] == [] and "No figure is drawn" in outcome.stderr


def test_faint_pixels_are_drawn_at_full_contrast():
    pixels, labels = (array[:100] for array in real_digits())
    write_competition("data", pixels // 16, labels, test_rows=0)
    digits("eda")
    with Image.open("figures/eda_least_typical.png") as figure:
        assert (np.asarray(figure.convert("L"))[50:] < 30).mean() > 0.02


def test_tables_break_between_cells_on_a_narrow_terminal(monkeypatch):
    rows = [["TTA", "+0.010 pp [-0.023, +0.043]", "p = 0.66"], ["ensemble", "+1 pp", "p = 1"]]
    assert len(table(rows).splitlines()) == 2
    monkeypatch.setenv("COLUMNS", "44")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert table(rows).splitlines()[:2] == [
        "  TTA        +0.010 pp [-0.023, +0.043]",
        "      p = 0.66",
    ]


def test_each_stage_ends_with_the_next_step_and_keeps_details_for_verbose(trained):
    plain, verbose = (digits("evaluate-cv", *flag).stdout for flag in ([], ["--verbose"]))
    assert plain.splitlines()[-1].startswith("Next: `digits evaluate-cv --write-submission")
    for words in ("McNemar", "by fold", "p = "):
        assert words in verbose and words in dr.evaluate().details() and words not in plain
    for stage in ("config", "predict"):
        assert digits(stage).stdout.splitlines()[-1].startswith("Next: ")


def test_a_list_of_runs_that_is_cut_says_so():
    for number in range(13):
        write_csv(f"artifacts/run{number}/run.json", [], [])
    assert "or of 3 more that `digits runs` lists" in refusal("predict", "--run", "gone")
