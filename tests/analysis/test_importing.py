"""Another tool's predictions as a run, blends' weights, and the list of runs."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from support import TINY, digits, real_digits, refusal, write_competition
from threadpoolctl import threadpool_limits

import digit_recognizer as dr
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.store.writing import locked

pytestmark = pytest.mark.usefixtures("undrawn")


def frame(probabilities, **columns):
    table = pd.DataFrame(probabilities).add_prefix("p_")
    return table.assign(id=np.arange(1, len(table) + 1), **columns)


def sure_of(labels, right, seed=0):
    """Probabilities whose likeliest class is the label in this share of the rows."""
    random = np.random.default_rng(seed)
    said = np.where(
        random.random(len(labels)) < right, labels, random.integers(10, size=len(labels))
    )
    return 0.9 * np.eye(10)[said] + 0.1 * random.dirichlet(np.ones(10), len(labels))


def imported(name, right, seed=0):
    labels = real_digits()[1]
    frame(sure_of(labels[:300], right, seed)).to_csv("oof.csv", index=False)
    frame(sure_of(labels[300:360], right, seed)).to_csv("test.csv", index=False)
    return dr.import_run("oof.csv", "test.csv", run=name, folds=3)


def test_another_tool_on_our_folds_is_compared_blended_and_submitted(trained):
    digits("data", "--folds-to", "folds.csv", "--folds", 3)
    folds, (pixels, labels) = pd.read_csv("folds.csv"), real_digits()
    np.testing.assert_array_equal(folds.fold, dr.open_run("tiny").folds)
    tool, rows = LogisticRegression(), (pixels[:300] / 255, labels[:300])
    split = PredefinedSplit(folds.fold)
    with threadpool_limits(1):  # beside other tests, BLAS's threads only wait for each other
        oof = cross_val_predict(tool, *rows, cv=split, method="predict_proba")
        test = tool.fit(*rows).predict_proba(pixels[300:360] / 255)
    for name, table in (
        ("oof", frame(oof, fold=folds.fold, label=labels[:300])),
        ("test", frame(test)),
    ):
        table.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(f"{name}.csv", sep=";")
    said = digits("import", "oof.csv", "test.csv", "--run", "linear").stdout
    assert "cannot be verified" in said and "fold column matches ours" in said
    run = dr.open_run("linear")
    np.testing.assert_allclose(run.oof, oof, atol=1e-6)
    digits("evaluate-cv", "--write-submission")
    np.testing.assert_array_equal(pd.read_csv("submission_cv.csv").Label, test.argmax(1))
    assert "cannot be verified" in digits("compare", "tiny", "linear").stdout
    digits("blend", "tiny", "linear", "--run", "both", "--weights", "1,3")
    mixed = (Predictor(dr.open_run("tiny")).test_probabilities(tta=True) + 3 * test) / 4
    assert (
        "cannot be verified"
        in digits("evaluate-cv", "--run", "both", "--tta", "--output", "b.csv").stdout
    )
    np.testing.assert_array_equal(pd.read_csv("b.csv").Label, mixed.argmax(1))
    assert "would leak" in refusal("train-cv", *TINY, "--folds", 3, "--pseudo", "both")
    digits(*shlex.split(run.command)[1:])


def test_our_own_export_imports_as_it_is(trained):
    digits("evaluate-cv", "--export", "--no-tta")
    files = (f"artifacts/tiny/{name}_probabilities.csv" for name in ("oof", "test"))
    np.testing.assert_allclose(
        dr.import_run(*files, run="copy").oof, dr.open_run("tiny").oof, atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.iloc[1:], "lacks 1 of the 300 training rows"),
        (lambda t: pd.concat([t, t.iloc[4:5]]), "the id 5 again"),
        (lambda t: t.assign(id=t.id - 1), "the id '0' is none of"),
        (lambda t: t.assign(p_3=t.p_3 - 2), "is no probability"),
        (lambda t: t.assign(p_3=np.nan), "is no probability"),
        (lambda t: t.assign(p_3=0.5), "they are no probabilities"),
        (lambda t: t.drop(columns="p_3"), "for each of the 10 classes"),
        (lambda t: t.rename(columns={"p_3": "p_x"}), "none for the class '3'"),
        (lambda t: t[["id"]].assign(label=1), "for each of the 10 classes"),
        (lambda t: frame(np.eye(10)[real_digits()[1][:300]]), "the true labels"),
        (lambda t: t.assign(label=real_digits()[1][1:301]), "mean other rows"),
    ],
)
def test_what_is_no_set_of_probabilities_for_these_rows_is_refused(change, cause):
    write_competition("data")
    change(frame(sure_of(real_digits()[1][:300], 0.9))).to_csv("oof.csv", index=False)
    assert cause in refusal("import", "oof.csv", "--run", "other")
    assert not dr.runs().runs


def test_other_folds_and_no_test_rows_are_said(trained):
    frame(sure_of(real_digits()[1][:300], 0.9), fold=np.arange(300) % 3).to_csv("oof.csv")
    assert "its folds are not ours" in digits("import", "oof.csv", "--run", "other").stdout
    digits("evaluate-cv")
    assert "import them again with the test rows'" in refusal("predict")
    assert "another run" in refusal("import", "oof.csv", "--run", "tiny")


@pytest.mark.parametrize(
    ("score", "truth"), [("target", "label"), ("pred", "target"), ("p", "is_odd")]
)
def test_of_two_classes_one_column_will_do_and_it_is_never_the_truth(score, truth):
    pixels, labels = (array[:360] for array in real_digits())
    write_competition("data", pixels, labels % 2)
    odd = np.random.default_rng(0).random(300)
    table = pd.DataFrame({"id": range(1, 301), score: odd, truth: labels[:300] % 2})
    table.drop(columns=score).to_csv("oof.csv", index=False)
    assert "a column of probabilities" in refusal("import", "oof.csv", "--run", "odd")
    table.to_csv("oof.csv", index=False)
    np.testing.assert_allclose(dr.import_run("oof.csv", run="odd").oof[:, 1], odd, atol=1e-6)


def test_the_folds_replace_no_other_file():
    write_competition("data")
    assert "no list of folds" in refusal("data", "--folds-to", "data/test.csv")


def test_weak_parts_get_no_say_by_default():
    write_competition("data")
    runs = [imported(f"run{i}", right, i) for i, right in enumerate([0.9, 0.2, 0.2])]
    errors = {w: dr.blend(*runs, weights=w).oof_accuracy.errors for w in ("equal", None)}
    assert errors[None] <= runs[0].oof_accuracy.errors + 2 and errors["equal"] > 2 * errors[None]
    blend = dr.blend(*runs)
    assert blend.weighting == "fitted" and len(np.unique(blend.shares, axis=0)) > 1
    for fold in range(3):
        own = np.tensordot(blend.shares[fold], [run.oof for run in runs], 1)[blend.folds == fold]
        np.testing.assert_allclose(blend.oof[blend.folds == fold], own, atol=1e-6)
    tests = [Predictor(run).test_probabilities() for run in runs]
    expected = np.tensordot(blend.shares[-1], tests, 1)
    np.testing.assert_allclose(Predictor(blend).test_probabilities(), expected, atol=1e-6)


@pytest.mark.parametrize("weights", ["1", "1,-1", "0,0", "a,b", "nan,1", "best"])
def test_weights_that_make_no_sense(weights):
    write_competition("data")
    imported("a", 0.9), imported("b", 0.8, 1)
    assert "for each of the 2 runs" in refusal("blend", "a", "b", "--weights", weights)


def test_runs_are_listed(trained):
    digits("train-cv", *TINY, "--folds", 3, "--set", "rotate=5", "--run", "cut")
    next(Path("artifacts/cut/members").iterdir()).unlink()
    Path("artifacts/broken").mkdir()
    Path("artifacts/broken/run.json").write_text("{")
    dr.write_submission("tiny")
    sent = [{"recorded": day, "public_score": score} for day, score in (("2", 0.5), ("1", 0.7))]
    next(Path("artifacts/tiny/submissions").glob("*.json")).write_text(json.dumps({"kaggle": sent}))
    listed = {own["run"]: own for own in digits("runs", "--json").json}
    assert [listed[name]["state"] for name in ("tiny", "cut", "broken")] == [
        "finished",
        "unfinished",
        "damaged",
    ]
    tiny = dr.open_run("tiny")
    assert (listed["tiny"]["oof_score"], listed["tiny"]["seconds"]) == (
        tiny.oof_score.value,
        tiny.seconds,
    )
    assert listed["tiny"]["bytes"] == sum(
        f.stat().st_size for f in tiny.folder.rglob("*") if f.is_file()
    )
    assert listed["tiny"]["leaderboard"] == 0.5 and "rotate=5" in listed["cut"]["differs"]
    assert "0.50000" in digits("runs").stdout


def test_removing_and_renaming_harm_no_blend(trained):
    imported("other", 0.9)
    before = dr.write_submission(dr.blend("tiny", "other", run="both")).path.read_bytes()
    assert "no such run" in refusal("runs", "remove", "tiny", "typo")
    assert "is there already" in refusal("runs", "rename", "other", "tiny")
    for name in ("..", "../data", "data", "."):
        refusal("runs", "remove", name)
    with locked(Path("artifacts/tiny")):
        assert "another command" in refusal("runs", "remove", "tiny")
    digits("runs", "rename", "other", "kept")
    assert dr.open_run().name == "kept"
    digits("runs", "remove", "artifacts/tiny", "kept")
    assert "has been removed" in refusal("evaluate-cv")
    assert [own.name for own in dr.runs().runs] == ["both"] and Path("data/train.csv").exists()
    assert dr.write_submission("both").path.read_bytes() == before


def test_a_frame_saved_with_its_index_and_weights_from_numpy():
    write_competition("data")
    oof = sure_of(real_digits()[1][:300], 0.9, 1)
    pd.DataFrame(oof, columns=np.arange(10.0)).iloc[::-1].to_csv("frame.csv")
    run = dr.import_run("frame.csv", run="frame", folds=3)
    np.testing.assert_allclose(run.oof, oof, atol=1e-6)
    blend = dr.blend(run, imported("other", 0.8), weights=np.array([1.0, 3.0]))
    assert blend.shares[-1].tolist() == [0.25, 0.75]
