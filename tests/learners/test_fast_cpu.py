"""The two faster ways on a CPU, each against torch's plain one."""

import copy

import numpy as np
import pytest
import torch
from support import real_digits, write_competition
from torch import nn

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.learners import precision, winograd
from digit_recognizer.learners.networks import build_network


def with_bfloat16(monkeypatch, is_fast):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_fast)


def gap(found, exact):
    return float((found.detach() - exact.detach()).norm() / exact.detach().norm())


@pytest.mark.parametrize("seed", range(20))
def test_a_convolution_by_points_or_patches_has_torchs_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kernel, stride = int(rng.integers(2, 6)), int(rng.integers(1, 3))
    layer = nn.Conv2d(3, 5, kernel, stride, int(rng.choice([0, (kernel - 1) // 2])), bias=False)
    images = torch.randn(4, 3, *rng.integers(kernel, 18, 2), requires_grad=True)
    weight = layer.weight
    exact = torch.conv2d(images.double(), weight.double(), None, stride, layer.padding)
    slope = torch.randn(exact.shape)
    gradients = torch.autograd.grad(exact, [images, weight], slope.double())
    for method in (winograd._by_points, winograd._by_patches):
        found = method(layer, images.permute(2, 3, 0, 1)).permute(2, 3, 0, 1)
        own = torch.autograd.grad(found, [images, weight], slope)
        assert max(map(gap, [found, *own], [exact, *gradients], strict=True)) < 5e-5


@pytest.mark.parametrize(
    ("recipe", "shape"),
    [
        (RECIPES["quick"], (1, 22, 22)),
        (RECIPES["standard"], (3, 15, 26)),
        (Recipe(layers="8,8k1,pool,32k7,32,32s,pool,pool,avg", block="relu-bn"), (2, 11, 9)),
        (Recipe(layers="pool,8p,dense16,dense8", block="sigmoid"), (1, 12, 12)),
        (Recipe(layers="dense16"), (3, 5, 4)),
    ],
)
def test_a_whole_network_learns_and_predicts_as_torchs_does(recipe, shape):
    torch.manual_seed(0)
    network = build_network(recipe, shape, 7)
    plain = nn.Sequential(*copy.deepcopy(network)).double()
    inputs, labels = torch.randn(32, *shape), torch.randint(7, (32,))
    for logits in (winograd.forward(network, inputs), plain(inputs.double())):
        nn.functional.cross_entropy(logits, labels).backward()

    def state(of):
        return torch.cat([t.flatten() for t in (*of.buffers(), *(w.grad for w in of.parameters()))])

    assert gap(state(network), state(plain)) < 1e-3  # a few ReLUs and pools tip the other way
    found = winograd.forward(network.for_inference(), inputs)
    assert gap(found, plain.eval()(inputs.double())) < 1e-4


def test_points_serve_whole_batches_in_full_precision_and_layers_that_gain(monkeypatch):
    with_bfloat16(monkeypatch, False)
    batch = torch.empty(128, 1, 28, 28)
    network = build_network(RECIPES["standard"], (1, 28, 28), 10)
    assert winograd.suits(network, batch) and not winograd.suits(network, batch[:1])
    with precision.mixed(torch.bfloat16, "cpu"):
        assert not winograd.suits(network, batch)
    assert winograd._gains(nn.Conv2d(64, 96, 3, padding=1), torch.empty(6, 6, 128, 64))
    assert not winograd._gains(nn.Conv2d(8, 8, 3, padding=1), torch.empty(48, 48, 128, 8))


@pytest.mark.usefixtures("undrawn")
def test_bfloat16_is_chosen_by_the_cpu_is_recorded_and_predicts_anywhere(monkeypatch):
    write_competition("data", *(array[:700] for array in real_digits()), test_rows=100)

    def trained(name, **settings):
        tiny = {"layers": "8p,16p,dense32", "size": 12, "epochs": 4, "batch_size": 32}
        options = {"folds": 2, "seeds": 1, "jobs": 1, "device": "cpu", "run": name}
        return dr.cross_validate("data", "quick", **tiny, **options, **settings)

    with_bfloat16(monkeypatch, True)
    half, asked_full = trained("half"), trained("asked", precision="full")
    with_bfloat16(monkeypatch, False)
    full = trained("full")
    recorded = [run.record["device"].endswith("in bfloat16") for run in (half, asked_full, full)]
    assert recorded == [True, False, False]
    assert not np.array_equal(half.oof, asked_full.oof)
    assert half.oof_accuracy > max(0.7, full.oof_accuracy - 0.05)
    again = Predictor(half, device="cpu").probabilities(half.task.test_source)
    np.testing.assert_allclose(again, Predictor(half).test_probabilities(), atol=1e-4)
