"""What training on a GPU needs. The `device` fixture skips CUDA where there is no card."""

import copy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fitting import TINY, rows, untrained
from support import TINY_SETTINGS, digits, numbers, real_digits, write_competition
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import digit_recognizer as dr
from digit_recognizer.learners import loop
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.sampling import Sampler

pytestmark = pytest.mark.filterwarnings("ignore:.*to a meta parameter")


class PretendGpu(TorchDispatchMode):
    """Gives torch's `meta` device a GPU's rules, and lists what crosses to or from the host."""

    def __init__(self):
        super().__init__()
        self.events = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, aten = kwargs or {}, torch.ops.aten
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        places = {t.device.type for t in tensors if t.ndim or t.is_meta}  # host scalars are free
        if operation is aten._to_copy.default and kwargs.get("device"):
            places.add(kwargs["device"].type)
        if operation is aten._local_scalar_dense.default and "meta" in places:
            self.events.append("transfer")
            return 1
        if len(places) > 1:
            assert operation in (aten._to_copy.default, aten.copy_.default), operation
            self.events.append("transfer")
            if args[0].is_meta and operation is aten._to_copy.default:
                return torch.ones(args[0].shape, dtype=args[0].dtype)
        return operation(*args, **kwargs)


@pytest.fixture
def trace(monkeypatch):
    """Trains 2 epochs of 2 steps and predicts, with no GPU. Gives the events between the steps."""
    for name in ("adam", "adamw"):  # this check refuses `meta`; torch 2.6 has it in both
        module = sys.modules[f"torch.optim.{name}"]
        monkeypatch.setattr(module, "_device_dtype_check_for_fused", lambda *_: None, raising=False)

    def traced(recipe):
        train = rows(0, 8)
        classifier = Classifier(replace(recipe, batch_size=4), (1, 28, 28), 10)
        classifier.adapt_to(train[0])
        classifier.on("meta")
        with PretendGpu() as gpu:
            loop.fit(classifier, train, train, lambda images: gpu.events.append("step"))
            classifier.predict_with_tta(train[0], classifier.predict(train[0]))
        return [gap.split() for gap in " ".join(gpu.events).split("step")]

    return traced


EVERYTHING = {"block": "bn-silu", "gamma": 2, "originals": 0.5, "average": 1, "standardise": "both"}


@pytest.mark.parametrize("settings", [{}, EVERYTHING | {"optimizer": "adamw", "focus": 0}])
def test_no_operation_mixes_devices_and_an_epoch_never_waits_for_the_host(trace, settings):
    _, in_first_epoch, between_epochs, in_second_epoch, _ = trace(TINY.changed(settings))
    assert between_epochs and not in_first_epoch and not in_second_epoch


def test_that_test_does_catch_a_read_and_a_tensor_left_on_the_host(trace, monkeypatch):
    monkeypatch.setattr(Sampler, "observe", lambda self, rows, *_: rows.sum().item())
    assert trace(TINY)[1] == ["transfer"]
    monkeypatch.setattr(Sampler, "observe", lambda self, rows, *_: rows + torch.ones(4))
    with pytest.raises(AssertionError, match="add"):
        trace(TINY)


def test_the_rate_and_the_momentum_both_follow_one_cycle(device):
    still = dict.fromkeys(["size", "crop", "rotate", "zoom", "shift", "shear", "elastic"], 0)
    plain = {"layers": "dense16", "block": "sigmoid", "standardise": "none", "optimizer": "sgd"}
    cycle = {"epochs": 12, "lr": 0.5, "warmup": 0.3, "anneal": "cos", "cycle_momentum": True}
    recipe, train = TINY.changed(still | plain | cycle | {"focus": 0}), rows(0, 32)
    with isolated(0, "cpu"):
        classifier = untrained(recipe, train[0])
    start = copy.deepcopy(classifier.network)
    loop.fit(classifier.on(device), train)

    def gap_to_a_plain_loop(cycle_momentum):
        network, (images, labels) = copy.deepcopy(start), map(torch.from_numpy, train)
        sgd = torch.optim.SGD(network.parameters(), 0.5, 0.9, weight_decay=0.02, nesterov=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(sgd, 0.5, 12, cycle_momentum=cycle_momentum)
        for _ in range(12):
            sgd.zero_grad()
            F.cross_entropy(network(images / 255), labels, label_smoothing=0.05).backward()
            sgd.step()
            schedule.step()
        return (network[-1].weight - classifier.network[-1].weight.cpu()).abs().max()

    assert gap_to_a_plain_loop(True) < 1e-4 < 1e-2 < gap_to_a_plain_loop(False)


def test_a_run_learns_resumes_and_predicts_on_the_cpu(device):
    write_competition("data", *(array[:1100] for array in real_digits()), test_rows=100)
    options = {"folds": 2, "seeds": 1, "run": "tiny", "device": device, **TINY_SETTINGS}
    run = dr.cross_validate("data", "quick", **options)
    assert run.oof_accuracy.value > 0.6 and run.record["device"].startswith(device)

    expected, member = numbers("tiny"), run.members[0, 0]
    Path("artifacts/tiny/members/fold1-seed0.safetensors").unlink()
    dr.cross_validate("data", "quick", **options)
    np.testing.assert_equal(numbers("tiny"), expected)

    on_cpu = untrained(run.plan.recipe, run.task.test_images)
    on_cpu.load_weights(run.weights(run.plan.members[0]))
    # Recent cards convolve in TF32, which keeps 10 bits of each number.
    np.testing.assert_allclose(on_cpu.predict(run.task.test_images), member.test, atol=1e-2)


def test_config_picks_cuda_exactly_when_torch_can_use_it():
    assert (digits("config", "--json").json["device"] == "cuda") == torch.cuda.is_available()
