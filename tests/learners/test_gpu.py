"""What training on a GPU needs. The `device` fixture skips CUDA where there is no card."""

import copy
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import stand_in_card
import torch
from fitting import TINY, rows, untrained
from photos import photo, put, write_album
from support import TINY_SETTINGS, digits, numbers, real_digits, write_competition
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import digit_recognizer as dr
from digit_recognizer.core.errors import DivergedError
from digit_recognizer.core.pictures import squares
from digit_recognizer.core.progress import unwatched
from digit_recognizer.core.turns import to_the_end
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.engine.workers import run_jobs
from digit_recognizer.learners import backbone as backbones
from digit_recognizer.learners import capture, loop, precision
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.optimizers import build_optimizers, orthogonalised, together
from digit_recognizer.learners.resizing import squares_on
from digit_recognizer.learners.sampling import Sampler
from digit_recognizer.learners.schedules import Schedule

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*to a meta parameter"),
    pytest.mark.usefixtures("fast_gpu"),
]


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
def trace():
    """Trains 2 epochs of 2 steps and predicts, with no GPU. Gives the events between the steps."""

    def traced(recipe):
        train = rows(0, 8)
        classifier = Classifier(replace(recipe, batch_size=4), (1, 28, 28), 10)
        classifier.adapt_to(train[0])
        classifier.on("meta")
        with PretendGpu() as gpu:
            to_the_end(loop.training(classifier, train, train, lambda _: gpu.events.append("step")))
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


TORCHS = {
    "sgd": lambda weights: torch.optim.SGD(weights, 0.05, 0.9, weight_decay=0.02, nesterov=True),
    "adam": lambda weights: torch.optim.Adam(weights, 0.05, (0.9, 0.99), weight_decay=0.02),
    "adamw": lambda weights: torch.optim.AdamW(weights, 0.05, (0.9, 0.99), weight_decay=0.02),
}


@pytest.fixture
def card(device, monkeypatch):
    """A CUDA card, or the CPU standing in for one."""
    if device == "cpu":
        stand_in_card.install(monkeypatch)
    return device


@pytest.fixture
def captures(monkeypatch, capsys):
    """For each training on a card, whether its step was a graph to the end."""
    found, close = [], capture.Captured.close

    def noting(self):
        found.append(bool(self.graph and not self.obstacle))
        close(self)

    monkeypatch.setattr(capture.Captured, "close", noting)
    yield found
    assert "precision=full" not in capsys.readouterr().err


@pytest.mark.parametrize("moves", [True, False])
@pytest.mark.parametrize("optimizer", TORCHS)
def test_the_rate_and_the_momentum_both_follow_one_cycle(card, captures, optimizer, moves):
    still = dict.fromkeys(["size", "crop", "rotate", "zoom", "shift", "shear", "elastic"], 0)
    plain = {"layers": "dense16", "block": "sigmoid", "standardise": "none", "focus": 0}
    cycle = {"epochs": 12, "lr": 0.05, "warmup": 0.3, "anneal": "cos", "cycle_momentum": moves}
    recipe, train = TINY.changed(still | plain | cycle | {"optimizer": optimizer}), rows(0, 32)
    with isolated(0, "cpu"):
        classifier = untrained(recipe, train[0])
    start = copy.deepcopy(classifier.network)
    list(run_jobs([(0, lambda _: loop.training(classifier.on(card), train))], 1, unwatched, card))
    assert captures == [True]

    def gap_to_a_plain_loop(cycle_momentum):
        network, (images, labels) = copy.deepcopy(start), map(torch.from_numpy, train)
        own = TORCHS[optimizer](network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(own, 0.05, 12, cycle_momentum=cycle_momentum)
        for _ in range(12):
            own.zero_grad()
            F.cross_entropy(network(images / 255), labels, label_smoothing=0.05).backward()
            own.step()
            schedule.step()
        return (network[-1].weight - classifier.network[-1].weight.cpu()).abs().max()

    assert gap_to_a_plain_loop(moves) < 1e-4 < 1e-3 < gap_to_a_plain_loop(not moves)


@pytest.mark.parametrize("optimizer", [*TORCHS, "muon"])
def test_numbers_in_tensors_move_the_weights_as_floats_do(device, optimizer):
    recipe, found = TINY.changed({"optimizer": optimizer, "cycle_momentum": True}), []
    for place, form in (("cpu", list), (device, lambda own: torch.tensor(own, device=device))):
        with isolated(0, "cpu"):
            network = untrained(recipe, rows(0, 8)[0]).network.to(place)
            optimizers, schedule = build_optimizers(network, recipe), Schedule(recipe, 128)
            for _ in range(8):
                for weight in network.parameters():
                    weight.grad = torch.empty_like(weight).copy_(torch.randn(weight.shape))
                scheduled = schedule.step()
                with torch.no_grad():
                    for own in optimizers:
                        own.step(*form(own.numbers(*scheduled)))
        found.append([weight.cpu() for weight in network.parameters()])
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shapes", [[(8, 72), (40, 9), (3, 1300), (16, 16)], [(300, 5)]])
def test_a_stack_of_matrices_is_orthogonalised_as_each_is_alone(device, shapes):
    with isolated(0, "cpu"):
        matrices = [torch.randn(shape).to(device) for shape in shapes]
    expected = list(map(orthogonalised, matrices))
    torch.testing.assert_close(together(matrices), expected, atol=1e-4, rtol=0)


def test_pictures_are_resized_on_a_card_as_pillow_does(device):
    write_album()
    for row, size in enumerate([(400, 90), (33, 200), (240, 320), (64, 64), (1, 5)]):
        put(f"data/train/{row:03}.jpg", photo(row, size=size))
    colour = np.random.default_rng(0).integers(256, size=(3, 3, 20, 32), dtype=np.uint8)
    for images in (dr.load("data").train_source, rows(0, 5)[0], colour):
        gaps = np.abs(
            squares_on(torch.device(device), images, 64).cpu().numpy() - squares(images, 64)
        )
        assert gaps.max() <= (0 if device == "cpu" else 2) and gaps.mean((1, 2, 3)).max() < 0.02


@pytest.mark.parametrize(
    ("capability", "half"), [((6, 0), None), ((7, 5), torch.float16), ((8, 6), torch.bfloat16)]
)
def test_each_generation_of_cards_gets_the_numbers_that_it_is_fast_in(
    monkeypatch, capability, half
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert (precision.half_type("cuda:1"), precision.half_type("cpu")) == (half, None)


def cross_validate(device, **options):
    usual = {"folds": 2, "seeds": 1, "device": device, "epochs": 3, "batch_size": 32, "jobs": 2}
    usual |= {"jobs": 1} if device == "cpu" else {}
    if not Path("data").exists():
        write_competition("data", *(array[:1100] for array in real_digits()), test_rows=100)
    return dr.cross_validate("data", "quick", **usual | options)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_a_captured_step_gives_the_bits_of_one_that_is_not(card, monkeypatch, captures, half):
    monkeypatch.setattr(precision, "half_type", lambda _: half)
    options = {"layers": "8p,16p,dense32,drop0.2", "size": 12, "mixup": 0.4, "cycle_momentum": True}
    assert cross_validate(card, run="captured", **options).oof_accuracy.value > 0.7
    assert captures == [True, True]
    monkeypatch.setattr(capture.Captured, "_capture", lambda self: None)
    cross_validate(card, run="plain", jobs=1, **options)
    np.testing.assert_equal(numbers("captured"), numbers("plain"))


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.last = nn.Linear(784, 64), nn.Linear(64, 10)
        self.register_buffer("level", torch.zeros(()))
        self.steps = 0

    def forward(self, images):
        hidden = F.dropout(self.hidden(images.flatten(1)).relu(), 0.1, self.training)
        return self.last(self.twist(hidden) if self.training else hidden)

    def twist(self, hidden):
        return hidden


class Reading(Plain):
    def twist(self, hidden):
        return hidden / 2 if hidden.max() > 9 else hidden


class Drawing(Plain):
    def twist(self, hidden):
        return hidden * random.uniform(0.5, 1.5)


class Counting(Plain):
    def twist(self, hidden):
        self.steps += 1
        return hidden * min(1, self.steps / 10)


CLOCK = [0]


class CountingGlobally(Plain):
    def twist(self, hidden):
        CLOCK[0] += 1
        return hidden


class CountingEpochs(Plain):
    def train(self, mode=True):
        self.steps += mode
        return super().train(mode)

    def twist(self, hidden):
        return hidden * min(1, self.steps / 3)


class Rebinding(Plain):
    def twist(self, hidden):
        self.level = 0.9 * self.level + 0.1 * hidden.detach().float().mean()
        return hidden - self.level


class Unrecordable(Plain):
    def twist(self, hidden):
        torch.cuda.current_stream().query()
        return hidden


@pytest.mark.parametrize("kind", [Plain, Counting, CountingGlobally, CountingEpochs, Rebinding])
def test_what_a_network_remembers_in_python_is_seen(kind):
    before = capture.python_state([network := kind()])
    network.train()(torch.ones(2, 784)).sum().backward()
    torch.optim.SGD(network.parameters()).step()
    assert (capture.python_state([network]) == before) == (kind is Plain)


@pytest.mark.parametrize(
    "kind", [Plain, Reading, Drawing, Counting, CountingEpochs, Rebinding, Unrecordable]
)
def test_a_users_network_trains_as_written_whether_or_not_it_is_captured(
    card, monkeypatch, captures, kind
):
    assert cross_validate(card, model=kind, run="watched").oof_accuracy.value > 0.5
    assert captures == [kind is Plain] * 2
    monkeypatch.setattr(capture.Captured, "_capture", lambda self: None)
    cross_validate(card, model=kind, run="plain", jobs=1)
    np.testing.assert_equal(numbers("watched"), numbers("plain"))


@pytest.mark.cuda
@pytest.mark.parametrize("tune", [1, "all"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_fine_tuning_is_captured_and_predicts_on_the_cpu(
    monkeypatch, captures, backbone, tune, half
):
    for module in (precision, backbones):
        monkeypatch.setattr(
            module, "half_type", lambda device: None if str(device) == "cpu" else half
        )
    write_album()
    options = {"backbone": backbone, "tune": tune, "size": 32, "epochs": 20, "lr": 0.003}
    run = dr.cross_validate("data", folds=2, seeds=1, **options)
    assert captures == [True, True] and run.oof_accuracy.value > 0.9
    shutil.rmtree("artifacts/.cache/features", ignore_errors=True)
    predictor = Predictor(run, device="cpu")
    again = predictor.probabilities(run.task.test_source)
    np.testing.assert_allclose(again, predictor.test_probabilities(), atol=0.03)


class Loud(Plain):
    def twist(self, hidden):
        return hidden * 1e6 / 1e6


def test_what_overflows_in_fp16_is_trained_again_in_full(card, monkeypatch):
    monkeypatch.setattr(precision, "half_type", lambda _: torch.float16)
    full = cross_validate(card, model=Loud, precision="full")
    np.testing.assert_equal(cross_validate(card, model=Loud).oof, full.oof)
    with pytest.raises(DivergedError):
        cross_validate(card, lr=1e30, **TINY_SETTINGS)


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
