"""Picture competitions from their files to a submission, which scikit-learn then scores."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from photos import CLASSES, add_row, photo, put, write_album, write_photos
from sklearn import metrics as oracle
from support import TINY, digits, real_digits, refusal, write_competition, write_csv

import digit_recognizer as dr


def read(path):
    return pd.read_csv(path, dtype={"id": str, "label": str}, keep_default_na=False).set_index("id")


def with_noise(labels):
    """Some labels change, so that no score is perfect."""
    for name in ("data/train.csv", "data/solution.csv"):
        table = read(name)
        table.iloc[::5, 0] = labels[1]
        table.to_csv(name)


def as_tags(cells):
    return np.array([[tag in cell.split() for tag in "ab"] for cell in cells])


def tag_columns():
    for name in ("data/train.csv", "data/solution.csv"):
        table = read(name)
        pd.DataFrame(as_tags(table.label) * 1, table.index, ["a", "b"]).to_csv(name)


COMPETITIONS = {
    "label": ({}, [], "accuracy", lambda key, given: oracle.accuracy_score(key, given)),
    "a column a class": (
        {"sample": (["sea lion", "cat", "dog"], [0.3] * 3)},
        [],
        "log-loss",
        lambda key, given: oracle.log_loss(key, given[list(CLASSES)]),
    ),
    "one probability": (
        {"classes": 2, "sample": (["label"], [0.5])},
        [],
        "auc",
        lambda key, given: oracle.roc_auc_score(key.label == "dog", given.astype(float)),
    ),
    "zeros that are probabilities": (
        {"classes": 2, "labels": "01"},
        ["--metric", "log-loss"],
        "log-loss",
        lambda key, given: oracle.log_loss(key, given.astype(float)),
    ),
    "grades": (
        {"labels": ["1", "2", "10"]},
        ["--metric", "kappa"],
        "kappa",
        lambda key, given: oracle.cohen_kappa_score(
            key.astype(int), given.astype(int), weights="quadratic"
        ),
    ),
    "tags": (
        {"labels": ["a", "a b", "b"]},
        [],
        "f1",
        lambda key, given: oracle.f1_score(
            as_tags(key.label), as_tags(given.label), average="micro"
        ),
    ),
    "a column a tag": (
        {"labels": ["a", "a b", "b"], "sample": (["b", "a"], [0, 0])},
        [],
        "auc",
        lambda key, given: oracle.roc_auc_score(key, given[["a", "b"]]),
    ),
    "top 2": (
        {"labels": "xyz", "sample": (["label"], ["x y"])},
        [],
        "map@2",
        lambda key, given: np.mean(
            [{0: 1, 2: 0.5, -1: 0}[g.find(k)] for k, g in zip(key.label, given.label, strict=True)]
        ),
    ),
}


@pytest.mark.parametrize("name", COMPETITIONS)
def test_the_submission_has_the_samples_form_and_the_score_that_is_reported(name, backbone):
    layout, flags, metric, expected = COMPETITIONS[name]
    write_album(48, 24, **layout)
    with_noise(layout.get("labels", CLASSES))
    if name == "a column a tag":
        tag_columns()
    flags = [*flags, "--set", f"backbone={backbone}", "--set", "size=32", "--folds", 3]
    result = digits("run", *flags, "--set", "tta=mirror", "--run", "it", "--json").json
    given, key = read("submission_cv.csv"), read("data/solution.csv")
    sample = read("data/sample_submission.csv")
    assert list(given.columns) == list(sample.columns) and list(given.index) == list(sample.index)
    assert result["metric"] == metric
    assert result["test_score"] == pytest.approx(expected(key, given), abs=1e-6)
    assert result["test_score"] < 0.9 if metric == "log-loss" else 0.5 < result["test_score"] < 1
    assert result["oof_interval"][0] < result["oof_score"] < result["oof_interval"][1]
    assert result["comparisons"][0]["name"] == "TTA (mirror)"

    files = ["data/sample_submission.csv", "submission_cv.csv"]
    judged = digits("compare", *files, "--truth", "data/solution.csv", "--metric", metric, "--json")
    assert judged.json["sides"][1]["test_score"] == pytest.approx(result["test_score"], abs=1e-6)
    assert judged.json["comparisons"][0]["difference"] > 0


def test_runs_are_ranked_and_blended_by_their_metric(backbone):
    write_album(48, sample=(CLASSES, [0.3] * 3))
    good = dr.cross_validate("data", backbone=backbone, size=32, folds=3, run="good")
    poor = dr.cross_validate(
        "data", folds=3, run="poor", layers="2p,dense2", size=8, epochs=1, lr=0
    )
    assert good.oof_score.value < poor.oof_score.value
    ranking = digits("compare", "--json").json
    assert [side["name"] for side in ranking["ranking"]] == ["good", "poor"]
    assert ranking["metric"] == "log-loss" and ranking["comparisons"][0]["verdict"] == "worse"
    assert dr.compare(poor, good, metric="macro-f1").comparisons[0].verdict == "better"
    assert dr.write_submission(dr.blend(good, poor), tta=True).test_score.metric.name == "log-loss"
    assert "backbone=none" in poor.command


def test_a_class_with_one_row_costs_no_endless_log_loss(backbone):
    write_album(sample=([*CLASSES, "yak", "unseen"], [0.2] * 5))
    put("data/train/yak.jpg", photo(99))
    add_row("yak,yak")
    result = digits("run", "--set", f"backbone={backbone}", "--set", "size=32", "--json").json
    assert result["oof_score"] < 0.7
    np.testing.assert_allclose(read("submission_cv.csv").sum(axis=1), 1, atol=1e-5)


def test_a_run_keeps_its_photos_and_follows_new_ones(backbone):
    run = dr.cross_validate(write_album(), backbone=backbone, size=32, folds=2, run="it")
    put("data/test/036.jpg", photo(500, 2))
    dr.write_submission("it")
    assert read("submission.csv").label["036"] == "sea lion"
    put("mine.png", photo(501, 1, size=(300, 400)))
    shutil.move(run.folder, "moved")
    for folder in ("data", "artifacts"):
        shutil.rmtree(folder)
    assert digits("predict", "mine.png", "--run", "moved", "--json").json[0]["label"] == "dog"
    digits("evaluate-cv", "--run", "moved")
    assert Path("moved/report.html").read_text("utf-8").count("data:image/jpeg") >= 36


def test_pixel_tables_take_every_metric_and_form_too():
    pixels, labels = real_digits()
    write_competition("data", pixels[:360], labels[:360] % 2)
    write_csv("data/sample_submission.csv", ["ImageId", "Label"], [(i + 1, 0.5) for i in range(60)])
    result = digits("run", *TINY, "--folds", 2, "--json").json
    given, key = (pd.read_csv(name).Label for name in ("submission_cv.csv", "data/solution.csv"))
    assert result["test_score"] == pytest.approx(oracle.roc_auc_score(key, given))
    run = dr.open_run()
    assert result["oof_score"] == pytest.approx(oracle.roc_auc_score(run.labels, run.oof[:, 1]))
    other = digits("evaluate-cv", "--metric", "accuracy", "--json").json
    assert other["oof_score"] == result["oof_accuracy"]


def test_kappa_needs_an_order():
    assert "needs grades in an order" in refusal(
        "data", "--data", write_album(), "--metric", "kappa"
    )


def test_classes_in_names_are_numbered_where_the_sample_has_numbers(backbone):
    write_photos("train/{1}.{0}.jpg".format, range(24), classes=2)
    write_photos("test1/{0}.jpg".format, range(24, 28), classes=2)
    write_csv("data/sampleSubmission.csv", ["id", "label"], [(row, 0) for row in range(24, 28)])
    dr.write_submission(dr.cross_validate("data", backbone=backbone, size=32, folds=2))
    assert read("submission.csv").label.tolist() == list("0101")


@pytest.mark.parametrize(
    ("labels", "column"), [(["hot dog", "not hot dog"], "is_hot_dog"), (["defect", "normal"], "y")]
)
def test_the_positive_class_is_the_one_that_is_meant(backbone, labels, column):
    write_album(48, 24, 2, ([column], [0.5]), labels)
    with_noise(labels)
    run = dr.cross_validate("data", backbone=backbone, size=32, folds=3)
    dr.write_submission(run)
    key = read("data/solution.csv").label == labels[0]
    assert oracle.roc_auc_score(key, read("submission.csv")[column]) > 0.7
    write_csv("data/sample_submission.csv", ["id", column], [(i, labels[1]) for i in key.index])
    score = dr.write_submission(run, metric="f1").test_score.value
    assert score == pytest.approx(oracle.f1_score(key, read("submission.csv")[column] == labels[0]))


def test_a_resumed_run_keeps_its_metric_and_kappa_places_an_unseen_grade(backbone):
    write_album(labels="013")
    key = read("data/solution.csv")
    key.iloc[0, 0] = "2"
    key.to_csv("data/solution.csv")
    options = {"backbone": backbone, "size": 32, "folds": 2, "run": "it"}
    dr.cross_validate(dr.load("data", metric="kappa"), seeds=1, **options)
    score = dr.write_submission(dr.cross_validate("data", **options)).test_score
    expected = oracle.cohen_kappa_score(key, read("submission.csv"), weights="quadratic")
    assert (score.metric.name, score.value) == ("kappa", pytest.approx(expected))
    judged = dr.compare(
        "data/solution.csv", "submission.csv", truth="data/solution.csv", metric="kappa"
    )
    assert judged.sides[1].score.value == pytest.approx(expected)
    assert "not the file's" in str(dr.write_submission("it", metric="log-loss"))
