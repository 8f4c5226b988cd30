"""The hand-written passes, against torch's autograd and optimiser."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from fitting import fitted, rows

from digit_recognizer import UserError
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.learners import numpy_network
from digit_recognizer.learners.lesson import Lesson

MLP, CNN = (RECIPES[name].changed({"epochs": 2}) for name in ("numpy-mlp", "numpy-cnn"))
DEEP = replace(CNN, layers="3k5v,4v,dense8,dense6", label_smoothing=0.1)


@pytest.mark.parametrize("recipe", [MLP, CNN, DEEP, replace(DEEP, block="sigmoid")])
def test_gradients_agree_with_autograd(recipe):
    images, labels = map(torch.from_numpy, rows(0, 16))
    by_hand, _, _ = fitted(recipe, rows(0, 16))
    by_torch, _, _ = fitted(replace(recipe, engine="torch"), rows(0, 16))
    by_torch.load_weights(by_hand.weights())
    by_torch.zero_grad()
    results = []
    for classifier in (by_hand, by_torch):
        torch.manual_seed(0)
        inputs = classifier.prepared(images, slice(None), lesson := Lesson(classifier.recipe))
        results.append(classifier.backpropagate(inputs, labels, 1.0, lesson))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    gradients = [g for layer in by_hand.network.by_hand.layers for g in layer.gradients]
    for gradient, parameter in zip(gradients, by_torch.parameters(), strict=True):
        assert parameter.grad.abs().max() > 0
        np.testing.assert_allclose(gradient, parameter.grad, atol=1e-4 * parameter.grad.abs().max())


@pytest.mark.parametrize("recipe", [MLP, replace(CNN, schedule="onecycle", weight_decay=0.1)])
def test_a_whole_training_agrees_with_torchs_nesterov_sgd(recipe, monkeypatch):
    expected = fitted(replace(recipe, engine="torch"), rows(0, 384))[0].weights()
    monkeypatch.delattr(torch.Tensor, "backward")
    for name, weights in fitted(recipe, rows(0, 384))[0].weights().items():
        np.testing.assert_allclose(weights, expected[name], atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_extreme_values_stay_finite():
    extreme = np.array([[1e4, -1e4]], np.float32)
    assert numpy_network.Sigmoid().forward(extreme)[0] == pytest.approx([1, 0], abs=1e-6)
    loss, gradient = numpy_network.cross_entropy(extreme, np.array([1]), 0)
    assert (loss, gradient.tolist()) == (pytest.approx(-np.log(1e-12)), [[1, -1]])


def test_it_needs_no_torch():
    code = f"import sys, {numpy_network.__name__}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("setting", [{"layers": "8p"}, {"optimizer": "adam"}, {"block": "bn-relu"}])
def test_what_it_lacks_is_refused(setting):
    with pytest.raises(UserError, match="--set engine=torch"):
        MLP.changed(setting)
