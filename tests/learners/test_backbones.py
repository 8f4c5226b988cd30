"""Pretrained backbones, with tiny random ones standing in for them."""

import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from photos import photo, save_backbone, write_album
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from support import digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.engine.encoding import Encoder
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.learners import backbone as backbones
from digit_recognizer.learners import head
from digit_recognizer.learners.learner import Learner
from digit_recognizer.learners.pretrained import pinned

pytestmark = pytest.mark.usefixtures("undrawn")

IMAGES = np.array([photo(i, i % 3, (64, 64)) for i in range(6)]).transpose(0, 3, 1, 2)


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(backbones, "has_fast_bfloat16", lambda device: False)


def learner(folder, **settings):
    return Learner(
        Recipe(backbone=pinned(folder), size=64, tta="mirror", **settings), (3, 64, 64), 3
    )


@pytest.mark.parametrize("architecture", ["test_convnext", "test_resnet", "test_efficientnet"])
def test_features_are_timms_own(exact, architecture):
    features = Encoder(learner(save_backbone("net", architecture))).inputs(IMAGES, tta=True)
    model = timm.create_model("local-dir:net", pretrained=True, num_classes=0).eval()
    settings = timm.data.resolve_model_data_config(model) | {
        "input_size": (3, 64, 64),
        "crop_pct": 1,
    }
    transform = timm.data.create_transform(**settings)
    inputs = torch.stack([transform(photo(i, i % 3, (64, 64))) for i in range(6)])
    for view, given in enumerate((inputs, inputs.flip(3))):
        np.testing.assert_allclose(features.arrays["top"][view], model(given).detach(), 2e-3, 1e-4)


@pytest.mark.parametrize("architecture", ["test_vit", "test_convnext", "test_resnet"])
def test_last_blocks_on_kept_activations_compute_the_whole_network(exact, architecture):
    folder, found = save_backbone("net", architecture), []
    for tune in (-1, 2):
        model = (own := learner(folder, tune=tune)).restore()
        torch.nn.init.normal_(model.head.weight, 0, 0.01, torch.Generator().manual_seed(0))
        inputs = Encoder(own).inputs(IMAGES, tta=True)
        found.append([model.predict(inputs, mirror) for mirror in (False, True)])
    np.testing.assert_allclose(*found, atol=2e-3)
    assert np.ptp(found[0][0], axis=0).max() > 0.01


def test_the_heads_parts_are_scikit_learns():
    random = np.random.default_rng(0)
    points = random.normal(size=(200, 8)).astype("f4")
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    marks = np.eye(3, dtype="f4")[
        labels := (points[:, :3] + random.normal(0, 0.3, (200, 3))).argmax(1)
    ]
    exact = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(points, marks - marks.mean(0))
    mapped = Nystroem(gamma=0.5, n_components=150).fit(points[:150]).transform(points)
    for landmarks, expected, gap in (
        (points, exact.predict(points) + marks.mean(0), 1e-3),
        (points[:150], Ridge(0.1).fit(mapped, marks).predict(mapped), 0.02),
    ):
        weights, bias = head._ridge(points, landmarks, marks, 0.1)
        fitted = head._kernel(points, landmarks) @ weights + bias
        np.testing.assert_allclose(fitted, expected, atol=gap)
    linear = head._logistic(points, marks, False, 0.5)
    expected = LogisticRegression(alpha=0.5).fit(points, labels).predict_proba(points)
    np.testing.assert_allclose(
        head._probabilities(points @ linear[:-1] + linear[-1], False), expected, atol=0.05
    )


def test_features_are_computed_once_for_each_picture(backbone, monkeypatch):
    seen, encoded = [], backbones.Backbone.encoded
    monkeypatch.setattr(
        backbones.Backbone,
        "encoded",
        lambda self, images, **k: seen.append(len(images)) or encoded(self, images, **k),
    )
    options = {"backbone": backbone, "size": 32, "folds": 2}
    first = dr.cross_validate(write_album(36, 9), **options)
    dr.cross_validate("data", ridge=1, seeds=3, **options)
    assert sum(seen) == 45
    dr.cross_validate(write_album(45, 3), **options)
    assert sum(seen) == 48
    for file in Path("artifacts/.cache/features").rglob("*.npy"):
        file.write_bytes(file.read_bytes()[:-9])
    again = Predictor(first).probabilities(first.task.test_source)
    np.testing.assert_allclose(again, Predictor(first).test_probabilities(), atol=0.02)


@pytest.mark.parametrize("tune", [1, "all"])
def test_fine_tuning_learns_tags_and_predicts_from_its_weights(backbone, tune):
    data = write_album(labels=["a", "a b", "b"])
    run = dr.cross_validate(
        data, backbone=backbone, tune=tune, size=32, folds=2, seeds=1, epochs=15, lr=0.003, jobs=1
    )
    assert run.plan.recipe.name == "photo-tuned" and run.oof_score.value > 0.9
    predictor = Predictor(run, jobs=1)
    np.testing.assert_allclose(
        predictor.probabilities(run.task.test_source), predictor.test_probabilities(), atol=0.02
    )


def test_the_levels_resolve_by_the_data():
    def resolved(data, *recipes, **settings):
        return dr.prepare(data, recipes, [*settings.items()]).plans[0]

    photos, table = dr.load(write_album()), dr.load(write_competition("table"))
    assert resolved(photos).recipe.name == "photo-standard"
    assert [part.recipe.tune > 0 for part in resolved(photos, "best").parts] == [False, False, True]
    assert not resolved(photos, backbone="none").recipe.backbone
    assert not any(
        part.recipe.backbone
        for name in ("quick", "standard", "best")
        for part in resolved(table, name).trained
    )
    small = [photo(i, i % 3, (32, 32)) for i in range(12)]
    np.savez("small.npz", x=np.array(small), y=np.arange(12) % 3)
    assert resolved("small.npz", "quick").recipe.name == "small-quick"
    assert "photo-quick: convnext_tiny" in digits("data", "--recipe", "quick").stdout


def test_other_weights_in_the_folder_are_not_taken_for_the_runs():
    options = {"backbone": save_backbone("net"), "size": 32, "folds": 2, "tta": "mirror"}
    first = dr.cross_validate(write_album(), **options)
    save_backbone("net", seed=1)
    assert "not the weights" in refusal("predict", "--tta")
    assert dr.cross_validate("data", **options).name != first.name


def test_an_estimate_saves_no_run(backbone):
    flags = ["--data", write_album(), "--set", f"backbone={backbone}", "--set", "size=32"]
    assert digits("train-cv", *flags, "--estimate-only", "--json").json["members"] == 10
    assert not list(Path("artifacts").glob("*/run.json"))


def test_an_unknown_backbone_is_named():
    assert "no pretrained model" in refusal(
        "train-cv", "--data", write_album(), "--set", "backbone=resnet81"
    )


def test_the_first_download_is_announced_and_a_failed_one_says_what_to_do():
    weights, is_up = (
        Path(save_backbone("net", "test_resnet"), "model.safetensors").read_bytes(),
        False,
    )

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if is_up else 403)
            for header in (
                ("ETag", "1"),
                ("X-Repo-Commit", "0" * 40),
                ("Content-Length", len(weights)),
            ):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights)

    def train():
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(Path("hub").resolve()),
        }
        usual = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        words = ["train-cv", "--set", "backbone=test_resnet.r160_in1k", "--set", "size=32"]
        command = [sys.executable, "-m", "digit_recognizer", *words]
        return subprocess.run(command, env=usual | hub, capture_output=True, text=True)

    write_album()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        failed = train()
        assert failed.returncode == 2 and "--set backbone=FOLDER" in failed.stderr
        assert not list(Path("artifacts").glob("*/run.json"))
        is_up = True
        done = train()
        server.shutdown()
    assert done.returncode == 0 and " MB, licence apache-2.0" in done.stderr


def test_several_folders_are_joined_with_a_plus():
    both = f"{save_backbone('one')}+{save_backbone('other', 'test_resnet')}"
    widths = [
        Encoder(learner(folder)).inputs(IMAGES).arrays["top"].shape[2]
        for folder in ("one", "other", both)
    ]
    assert widths[2] == widths[0] + widths[1]
