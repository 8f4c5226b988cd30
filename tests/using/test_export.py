"""ONNX files, run by onnxruntime, against what the members stored when they were trained."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from photos import CLASSES, photo, write_album
from support import ROOT, TINY_SETTINGS, digits, real_digits, refusal, write_competition
from torch import nn

import digit_recognizer as dr
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.learners import backbone as backbones
from digit_recognizer.using import ensemble

onnxruntime = pytest.importorskip("onnxruntime")  # it has no build for Python 3.15 yet
SMALL = {"folds": 2, "seeds": 1, "device": "cpu", "jobs": 1}


def linear(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(classes))


def opened(path="model.onnx"):
    session = onnxruntime.InferenceSession(path)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    return lambda images: session.run(["probabilities"], {"image": images})[0], classes


def stored(run):
    return (predictor := Predictor(run)).calibrate(predictor.test_probabilities())


def test_a_blend_of_layers_numpy_and_a_users_network_with_any_batch_size():
    write_competition("data")
    layers = dr.cross_validate("data", "quick", **SMALL, **TINY_SETTINGS)
    by_hand = dr.cross_validate("data", "numpy-cnn", **SMALL, epochs=1)
    own = dr.cross_validate("data", "quick", model=linear, **SMALL, epochs=1)
    run = dr.blend(layers, by_hand, own, weights=[3, 1, 2])
    assert dr.export(run, model=linear).members == 6
    predict, classes = opened()
    for rows in (1, 7, 60):
        np.testing.assert_allclose(
            predict(run.task.test_images[:rows]), stored(run)[:rows], atol=1e-4
        )
    assert classes == list(range(10)) and str(ROOT).encode() not in Path("model.onnx").read_bytes()
    assert "--overwrite" in refusal("export")


def test_a_blend_of_everything_that_takes_photos_of_any_size(backbone, monkeypatch):
    monkeypatch.setattr(backbones, "has_fast_bfloat16", lambda _: False)
    write_album()
    kinds = [{"backbone": backbone, "tune": tune, "size": 32} for tune in (0, 1, "all")]
    kinds.append({"backbone": "none", **TINY_SETTINGS})
    runs = [dr.cross_validate("data", **SMALL, **kind | {"epochs": 2}) for kind in kinds]
    run = dr.blend(*runs, weights="equal")
    first_fold = run.averaged(0)  # the others would only double the time
    monkeypatch.setattr(type(run), "averaged", lambda *_: first_fold)
    assert digits("export", "--run", run.name, "--json").json["gap"] < 1e-3
    predict, classes = opened()
    first = np.array(next(run.task.test_pictures.opened())).transpose(2, 0, 1)
    np.testing.assert_allclose(predict(np.stack([first] * 3))[2], stored(run)[0], atol=1e-3)
    large = np.array(photo(5, 1, (300, 400))).transpose(2, 0, 1)
    assert classes[predict(large[None]).argmax()] == CLASSES[1]


def test_tags_are_calibrated_each_by_itself():
    pixels, labels = (array[:200] for array in real_digits())
    data = dr.load(pixels[:180], np.c_[labels % 2, labels > 4][:180], test=pixels[180:])
    model = dr.predictor(run := dr.cross_validate(data, "quick", **SMALL, **TINY_SETTINGS))
    found = model.module()(torch.tensor(data.test_images)).detach()
    np.testing.assert_allclose(found, stored(run), atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(pixels[180:]), stored(run), atol=1e-5)


def test_the_small_form_is_one_network_with_its_cost(trained):
    found = digits("export", "--small", "--device", "cpu", "--jobs", 1, "--json").json
    run, (on_folds, on_test) = dr.open_run(), found["costs"]
    assert run.name == "tiny" and found["members"] == 1
    assert on_folds["small_score"] == dr.evaluate().by_seed[0]
    said = opened()[0](run.task.test_images).argmax(1)
    assert on_test["small_score"] == np.mean(said.astype(str) == run.task.answers)
    assert on_test["run_score"] == dr.write_submission(tta=False).test_accuracy


def test_a_file_that_differs_from_the_run_is_not_kept(monkeypatch):
    write_competition("data")
    digits("train", "--device", "cpu", "--recipe", "dense", "--set", "layers=dense8", "--epochs", 1)
    monkeypatch.setattr(ensemble, "LEAST_PROBABILITY", 0.002)
    with pytest.raises(dr.UserError, match="probabilities differ"):
        dr.export()
    assert not Path("model.onnx").exists()
