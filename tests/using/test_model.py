"""A trained run in Python: its numbers, tables, figures and predictions."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from photos import CLASSES, photo, write_album, write_photos
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TINY_SETTINGS, digits, real_digits, refusal, write_competition, write_csv

import digit_recognizer as dr
from digit_recognizer.engine import inference
from digit_recognizer.stats.decisions import calibrated

PIXELS, LABELS = real_digits()
NAMES = [f"pixel{i}" for i in range(784)]


def test_scores_are_numbers_that_print_with_their_interval(trained):
    run = dr.open_run()
    accuracy, loss = run.oof_accuracy, dr.evaluate(run, metric="log-loss").score
    assert isinstance(accuracy, float) and accuracy == accuracy_score(run.labels, run.oof.argmax(1))
    assert loss == pytest.approx(log_loss(run.labels, run.judged_by("log-loss").oof_decisions))
    assert json.loads(json.dumps([accuracy, loss])) == [accuracy.value, loss.value]
    assert f"{accuracy:.2f}" == f"{accuracy.value:.2f}" and "wrong of 300" in f"{accuracy}"
    assert list(map(str, pickle.loads(pickle.dumps([accuracy, loss])))) == [
        str(accuracy),
        str(loss),
    ]


def test_results_give_their_tables(trained):
    run, judged = dr.open_run(), dr.evaluate()
    oof, test, suspects = run.to_frame(), run.to_frame("test"), judged.to_frame("suspects")
    assert (oof.label == oof.predicted).mean() == run.oof_accuracy and oof.index[0] == 1
    assert test.predicted.tolist() == pd.read_csv(dr.write_submission().path).Label.tolist()
    assert suspects.suggested.tolist() == oof.predicted[suspects.index].tolist()
    counts = pd.crosstab(oof.label, oof.predicted)
    assert judged.to_frame("confusion")[counts.columns].equals(counts)
    assert judged.to_frame().p.tolist() == [own.p for own in judged.comparisons]
    assert run.to_frame("history").groupby(["fold", "seed"]).epoch.max().tolist() == [2] * 6
    assert dr.runs().to_frame().oof_score.tolist() == dr.compare().to_frame("scores").score.tolist()
    with pytest.raises(dr.UserError, match="has 'oof', 'test', 'history'"):
        run.to_frame("suspects")
    assert list(run.plot()) == ["curves"] and run._repr_html_().startswith("<pre")


def test_frames_are_imported_and_correct_labels(trained):
    run = dr.open_run()
    again = dr.import_run(
        run.to_frame().drop(columns="predicted"), run.to_frame("test"), run="again"
    )
    np.testing.assert_allclose(again.oof, run.oof, atol=1e-6)
    corrections = pd.DataFrame({"id": [2], "label": [(LABELS[1] + 1) % 10]})
    task = dr.prepare(relabel=corrections, device="cpu").task
    assert np.flatnonzero(task.corrected != task.labels).tolist() == [1]


def test_a_predictor_repeats_the_run_whichever_way_it_computes(trained, monkeypatch):
    run, model = dr.open_run(), dr.predictor()
    stored = np.mean([member.test for member in run.members.values()], 0)
    expected, images = calibrated(run.labels, run.oof)(stored), run.task.test_images
    for given in (images, torch.tensor(images[:, 0]) / 255, pd.read_csv("data/test.csv")):
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-5)
    for one in (images[0], images[0, 0], images[0].ravel(), images[0, 0, :, :, None]):
        assert model.predict(one).tolist() == [expected[0].argmax()]
    np.testing.assert_allclose(model.module()(torch.tensor(images)).detach(), expected, atol=1e-5)
    monkeypatch.setattr(inference, "LIGHT_PASSES", 0)
    np.testing.assert_allclose(model.predict_proba(images), expected, atol=1e-5)
    shutil.rmtree("artifacts")  # it has loaded all that it needs
    assert model.predict(images).tolist() == expected.argmax(1).tolist()
    with pytest.raises(dr.UserError, match="60×783, but the run takes images of 1×28×28"):
        model.predict(PIXELS[:60, 1:])


def test_a_few_images_need_no_torch(trained):
    code = "dr.predictor().predict([[9] * 784]); sys.exit('torch' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", f"import sys, digit_recognizer as dr; {code}"], check=True
    )


def test_arrays_train_the_run_that_their_files_do(trained):
    data = dr.load(PIXELS[:300], LABELS[:300], test=PIXELS[300:360])
    run = dr.cross_validate(data, "quick", folds=3, run="tiny", device="cpu", **TINY_SETTINGS)
    assert run.command.startswith("dr.cross_validate(data, ") and dr.write_submission().rows == 60


def test_photos_are_taken_as_paths_pil_images_and_arrays(backbone):
    write_album()
    dr.cross_validate("data", backbone=backbone, size=32, folds=2, seeds=1, device="cpu")
    model, cached = dr.predictor(), set(Path("artifacts/.cache").rglob("*"))
    photos = [photo(100 + label, label) for label in range(3)]
    for given in (photos, np.array(photos), pd.Series(sorted(Path("data/test").iterdir())[:3])):
        assert model.predict(given).tolist() == list(CLASSES)
    assert model.predict_proba(np.array(photos[1])).argmax(1).tolist() == [1]
    assert set(Path("artifacts/.cache").rglob("*")) == cached
    with pytest.raises(dr.UserError, match=r"gone\.png"):
        model.predict("gone.png")

    write_photos(lambda row, name: f"../more/{name}/{row}.jpg", range(50, 62))
    assert digits("predict", "--data", "more", "--json").json["test_accuracy"] == 1
    assert len(digits("predict", "--data", "more/cat", "--json").json) == 4


def test_a_blank_picture_has_no_label_and_no_probabilities(trained):
    model, blank = dr.predictor(), Image.new("L", (90, 60), 255)
    assert model.predict(blank).tolist() == [None] and np.isnan(model.predict_proba(blank)).all()
    with pytest.raises(dr.UserError, match="Picture 2 is no path"):
        model.read([blank, None])


@pytest.mark.parametrize("words", [["new.csv"], ["--data", "new.csv"], ["--data", "folder"]])
def test_a_new_table_is_labelled_and_the_submission_is_left(trained, words):
    rows = [[f"r{i}", *pixels] for i, pixels in enumerate(PIXELS[400:450])]
    write_csv("folder/test.csv" if "folder" in words else "new.csv", ["id", *NAMES], rows)
    written = pd.read_csv(digits("predict", *words, "--json").json["submission"])
    assert written.ImageId[1] == "r1" and not Path("submission.csv").exists()
    assert written.Label.tolist() == dr.predictor().predict(PIXELS[400:450]).tolist()


def test_new_rows_with_labels_are_scored_unless_they_were_trained_on(trained):
    write_competition("other", PIXELS[400:500], LABELS[400:500], test_rows=0)
    expected = accuracy_score(LABELS[400:500], dr.predictor().predict(PIXELS[400:500]))
    for words in (["other/train.csv"], ["--data", "other"]):
        assert digits("predict", *words, "--json").json["test_accuracy"] == expected
    seen = digits("predict", "data/train.csv", "--json")
    assert seen.json["rows"] == 300 and "test_accuracy" not in seen.json
    assert "score is left out" in seen.stderr
    assert "Give another --output" in refusal(
        "predict", "data/test.csv", "--output", "data/test.csv"
    )


def test_the_classifier_works_in_scikit_learn():
    classifier = dr.ImageClassifier(settings=TINY_SETTINGS | {"epochs": 4}, device="cpu")
    pixels, words = PIXELS[:600], np.array([*"abcdefghij"])[LABELS[:600]]
    scaled = make_pipeline(StandardScaler(), classifier)
    assert cross_val_score(scaled, pixels, words, cv=2).min() > 0.5
    fitted = pickle.loads(pickle.dumps(clone(classifier).fit(pixels, words)))
    again = classifier.fit(pd.DataFrame(pixels / 255), words).predict_proba(pixels / 255)
    np.testing.assert_allclose(fitted.predict_proba(pixels), again, atol=1e-6)
    assert (
        fitted.score(pixels / 255, words) == classifier.score(pixels, words) > 0.8
        and not Path("artifacts").exists()
    )


def test_predictions_replace_neither_other_ones_nor_a_submission_nor_their_table(trained):
    for month in (1, 2):
        for name in (f"scan.2027-0{month}.csv", f"{month}/test.csv"):
            digits("predict", write_csv(name, NAMES, PIXELS[400 * month :][:20]))
    assert {file.name for file in Path().glob("*.csv") if "predictions" in file.name} == {
        *(f"scan.2027-0{month}-predictions.csv" for month in (1, 2)),
        *("test-predictions.csv", "test-predictions-2.csv"),
    }
    digits("predict")
    assert "--overwrite" in refusal("predict", "1/test.csv", "--output", "submission.csv")
    for data in ("1/test.csv", "1"):
        words = "--data", data, "--output", "1/test.csv", "--overwrite"
        assert "part of the data" in refusal("predict", *words)


def tiny_model(*arguments, **reading):
    data = dr.load(*arguments, **reading)
    run = dr.cross_validate(data, "quick", folds=2, seeds=1, device="cpu", **TINY_SETTINGS)
    return data, dr.predictor(run)


def test_transposed_rows_are_taken_as_they_were_stored_and_as_they_were_loaded():
    stored = PIXELS[:100].reshape(-1, 28, 28).swapaxes(1, 2)
    data, model = tiny_model(stored, LABELS[:100] > 4, transpose=True)
    expected = model.predict_proba(data.train_images)
    for given in (stored, stored.reshape(100, -1), 255 - stored):
        np.testing.assert_array_equal(model.predict_proba(given), expected)
    assert pickle.loads(pickle.dumps(model)).predict(stored).dtype == bool


def test_colours_keep_their_place_and_dim_pixels_their_range():
    colour = PIXELS[:100].reshape(-1, 28, 28, 1) // [15, 31, 63]
    _, model = tiny_model(colour, LABELS[:100])
    for given in (colour.reshape(100, -1), colour / 17):
        np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(colour))


def test_a_frames_rows_are_known_by_its_index_and_its_pixels_by_their_names():
    names = [f"x{i % 28}_y{i // 28}" for i in range(784)]
    frame = pd.DataFrame(PIXELS[:100], columns=names).assign(label=LABELS[:100], top1=0)
    data, model = tiny_model(frame := frame.sample(frac=1, random_state=0).convert_dtypes())
    np.testing.assert_array_equal(data.train_images.reshape(100, -1), PIXELS[frame.index])
    assert model.run.to_frame().label.to_dict() == frame.label.to_dict()
    np.testing.assert_allclose(
        model.predict_proba(frame.iloc[3]), model.predict_proba(frame)[3:4], atol=1e-5
    )
