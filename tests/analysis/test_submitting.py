"""Submissions and exports: for the right rows, with exact values, and over nobody's file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TINY, digits, real_digits, refusal, write_competition, write_csv, written_at

import digit_recognizer as dr

pytestmark = pytest.mark.usefixtures("undrawn")

TRAIN = ["train-cv", *TINY, "--folds", 3, "--run", "tiny"]


def labels(path="submission.csv"):
    return pd.read_csv(path).Label.tolist()


def reverse_the_test_rows():
    pd.read_csv("data/test.csv")[::-1].to_csv("data/test.csv", index=False)


def test_the_answer_key_chooses_nothing(trained):
    honest = digits("evaluate-cv", "--write-submission", "--json").json
    submission = Path("submission_cv.csv").read_bytes()
    write_csv("data/solution.csv", ["ImageId", "Label"], [(i + 1, i % 10) for i in range(60)])
    scrambled = digits("evaluate-cv", "--write-submission", "--json").json
    assert Path("submission_cv.csv").read_bytes() == submission
    assert scrambled["test_accuracy"] < 0.3 < honest["test_accuracy"]


def test_a_new_test_file_is_predicted_without_training_again(trained):
    digits("predict")
    before, members = labels(), written_at()
    reverse_the_test_rows()
    assert "Taking the test rows now in" in digits("predict").stderr
    assert labels() == before[::-1]
    digits(*TRAIN, "--seeds", 3)
    assert members.items() < written_at().items()
    mixed = dr.write_submission(tta=False)
    digits(*TRAIN, "--seeds", 3, "--run", "fresh")
    assert labels(dr.write_submission("fresh", "fresh.csv", tta=False).path) == labels(mixed.path)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_changed_test_file_is_noticed_in_a_renamed_or_copied_project(monkeypatch, tmp_path, move):
    write_competition("first/data")
    monkeypatch.chdir("first")
    digits(*TRAIN, "--seeds", 1)
    digits("predict")
    before = labels()
    monkeypatch.chdir(tmp_path)
    move("first", "second")
    monkeypatch.chdir("second")
    reverse_the_test_rows()
    digits("predict")
    assert labels() == before[::-1]


def test_a_run_on_the_training_file_alone_predicts_the_test_file_beside_it(trained):
    digits("predict")
    digits(*TRAIN, "--data", "data/train.csv", "--run", "alone")
    digits("predict", "--output", "alone.csv")
    assert labels("alone.csv") == labels()


def test_a_corrected_label_moves_no_row_and_locks_no_run_out(trained):
    table = pd.read_csv("data/train.csv")
    table.loc[0, "label"] = (table.label[0] + 5) % 10
    table.to_csv("data/train.csv", index=False)
    digits("predict", "--run", "tiny")
    digits(*TRAIN, "--run", "corrected")
    np.testing.assert_array_equal(dr.open_run("corrected").folds, dr.open_run("tiny").folds)
    assert "scored by corrected's" in digits("compare", "tiny", "corrected").stdout


@pytest.mark.parametrize("name", ["notes.txt", "other/train.csv", "artifacts/tiny/run.json"])
def test_a_file_that_is_not_ours_is_replaced_only_when_asked(trained, name):
    write_competition("other")
    Path("notes.txt").write_text("my notes")
    before = Path(name).read_bytes()
    for words in (["predict"], ["evaluate-cv"], ["run", *TINY]):
        assert "--overwrite" in refusal(*words, "--output", name)
    with pytest.raises(dr.UserError, match="no report on this data"):
        dr.write_report("tiny", name)
    assert Path(name).read_bytes() == before and len(list(Path("artifacts").glob("[!.]*"))) == 1
    digits("predict", "--output", name, "--overwrite")
    assert len(labels(name)) == 60


def test_the_demo_gives_way_to_real_data_and_never_the_other_way(trained):
    digits(*TRAIN, "--data", "demo", "--run", "demo", "--folds", 2, "--seeds", 1)
    for run in ("demo", "tiny"):
        assert digits("predict", "--run", run, "--json").json["submission"] == "submission.csv"
    for _ in range(2):
        assert digits("predict", "--run", "demo", "--json").json["submission"] == "submission-2.csv"
    assert len(labels()) == 60


def test_our_own_file_is_replaced_even_after_its_run_is_gone(trained):
    digits("predict")
    before, page = labels(), dr.write_report("tiny", "page.html")
    shutil.rmtree("artifacts/tiny")
    digits(*TRAIN, "--seed", 7, "--seeds", 1)
    digits("predict", "--output", "submission.csv")
    assert labels() != before and dr.write_report("tiny", page) == page


def test_exports_keep_every_value():
    pixels, numbers = (array[:120] for array in real_digits())
    classes, ids = np.array(["+", "-x", "=1", "007"]), [f"-a{i}" for i in range(20)]
    write_competition("data", pixels, classes[numbers % 4], test_rows=20, key=False)
    write_csv("data/sample_submission.csv", ["id", "label"], [(i, "+") for i in ids])
    digits(*TRAIN, "--seeds", 1)
    exports = digits("evaluate-cv", "--export", "--json").json["exports"]
    oof, test = (pd.read_csv(path, dtype={"id": str, "label": str}) for path in exports)
    assert test.id.tolist() == ids and oof.label.tolist() == classes[numbers[:100] % 4].tolist()
    np.testing.assert_array_equal(oof.filter(like="p_").to_numpy(np.float32), dr.open_run().oof)


def test_respelt_labels_are_another_task(trained):
    digits("predict")
    before = labels()
    pixels, numbers = (array[:360] for array in real_digits())
    write_competition("data", pixels, np.array(list("abcdefghij"))[numbers])
    assert "other images or labels" in refusal("predict")
    digits(*TRAIN, "--run", "letters", "--seeds", 1)
    assert (
        digits("predict", "--json").json["submission"] == "submission-2.csv" and labels() == before
    )


def test_a_cut_test_file_is_refused_in_a_renamed_project(trained, monkeypatch):
    Path("renamed").mkdir()
    for folder in ("data", "artifacts"):
        shutil.move(folder, "renamed")
    monkeypatch.chdir("renamed")
    pd.read_csv("data/test.csv")[:50].to_csv("data/test.csv", index=False)
    assert "cut short" in refusal("predict")
