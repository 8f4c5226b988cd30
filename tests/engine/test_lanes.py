"""Members side by side on GPUs. Without a card, lanes on the CPU stand in for its streams."""

import gc
import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from support import TINY_SETTINGS, numbers, write_competition

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.progress import unwatched
from digit_recognizer.engine import lanes, trainer
from digit_recognizer.engine.workers import choose_jobs
from digit_recognizer.learners.learner import Learner
from digit_recognizer.learners.precision import half_type

pytestmark = pytest.mark.usefixtures("fast_gpu")
SETTINGS = TINY_SETTINGS | {"layers": "8p,16p,dense32,drop0.2", "mixup": 0.4, "folds": 3}


class StandIn:
    """Busy at random moments. `entered_last` is the card of the member whose turn it is."""

    entered_last = None

    def __init__(self, card):
        self.card, self.moods = card, random.Random(id(self))

    def is_idle(self):
        return self.moods.random() < 0.7

    def entered(self):
        StandIn.entered_last = self.card
        return nullcontext()


class Cards:
    """Each has room for so many tasks, which need it at their third turn."""

    def __init__(self, **room):
        self.room, self.held, self.ended, self.progress = room, [], [], 0

    def task(self, advance):
        card = StandIn.entered_last
        yield advance(1)
        yield advance(1)
        if self.held.count(card) == self.room[card]:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")
        self.held.append(card)
        for _ in range(30):
            yield advance(1)
        self.ended.append((card, self.held.count(card)))
        self.held.remove(card)

    def advance(self, amount):
        self.progress += amount

    def run(self, tasks, lanes_a_card):
        road = [StandIn(card) for card in [*self.room] * lanes_a_card]
        results = lanes.run_in_lanes(((key, self.task) for key in range(tasks)), road, self.advance)
        return sorted(key for key, _ in results)

    def most_on(self, card):
        return max((count for own, count in self.ended if own == card), default=0)


@pytest.mark.parametrize("room", [{"a": 3, "b": 3}, {"a": 2}, {"a": 1}, {"a": 0, "b": 3}])
def test_tasks_fill_all_cards_and_none_is_lost_when_memory_runs_out(room, capsys):
    cards = Cards(**room)
    assert cards.run(12, 3) == list(range(12)) and cards.progress == 12 * 32
    assert {card: cards.most_on(card) for card in room} == room
    assert ("ran out of memory" in capsys.readouterr().err) == (room["a"] < 3)


def test_a_card_too_small_for_one_member_is_named():
    with pytest.raises(dr.UserError, match=r"a has too little free memory.*smaller batch_size"):
        Cards(a=0).run(4, 3)


@pytest.fixture
def two_cards(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(lanes, "Lane", StandIn)


def test_cuda_means_all_cards_in_turn(two_cards):
    assert [lane.card for lane in lanes.lanes_on("cuda", 3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [lane.card for lane in lanes.lanes_on("cuda:1", 2)] == ["cuda:1", "cuda:1"]


@pytest.mark.parametrize(
    ("device", "gigabytes", "jobs"),
    [("cuda:0", 3.5, 4), ("cuda:0", 0.3, 1), ("cuda:0", 80, 10), ("cuda", 15, 20)],
)
def test_fewer_run_at_once_on_a_small_card(two_cards, monkeypatch, device, gigabytes, jobs):
    monkeypatch.setattr(lanes, "free_memory", lambda card: int(gigabytes * 1e9))
    learner = Learner(RECIPES["standard"], (1, 28, 28), 10)
    assert choose_jobs(None, device, [learner], 40, 10**9, 70_000) == jobs


def test_unless_it_is_asked_for_a_card_trains_one_member_in_full_precision(two_cards, monkeypatch):
    monkeypatch.delenv("DIGITS_FAST_GPU")
    learner = Learner(RECIPES["standard"], (1, 28, 28), 10)
    assert choose_jobs(None, "cuda", [learner], 40, 10**9, 70_000) == 1
    assert half_type("cuda") is None and lanes.cards_of("cuda") == ["cuda"]


def test_members_that_take_turns_end_as_they_do_alone(device, monkeypatch):
    write_competition("data")
    dr.cross_validate("data", "quick", device=device, jobs=1, run="alone", **SETTINGS)
    if device == "cpu":
        road = [StandIn("cpu") for _ in range(4)]
        monkeypatch.setattr(
            trainer,
            "run_jobs",
            lambda tasks, _, advance, **__: lanes.run_in_lanes(tasks, road, advance),
        )
    else:
        monkeypatch.setattr(lanes, "cards_of", lambda _: ["cuda:0", "cuda"])
    before = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    dr.cross_validate("data", "quick", device=device, jobs=4, run="together", **SETTINGS)
    np.testing.assert_equal(numbers("together"), numbers("alone"))
    np.testing.assert_equal(
        (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()), before
    )


def test_a_failure_ends_the_other_members_each_in_its_own_lane():
    closed = []

    def endless(advance):
        try:
            while True:
                yield
        finally:
            closed.append(StandIn.entered_last)

    def failing(advance):
        yield from [None] * 50
        raise ValueError("a fault")

    with pytest.raises(ValueError, match="a fault"):
        list(lanes.run_in_lanes([(0, endless), (1, failing)], [*map(StandIn, "ab")], unwatched))
    assert closed == ["a"]


@pytest.mark.cuda
def test_a_real_card_that_runs_out_of_memory_loses_nothing(capsys):
    options = {"device": "cuda", "epochs": 2, "batch_size": 512}
    roomy = dr.cross_validate("demo", "onecycle-cnn", run="roomy", **options)
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2e9
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        tight = dr.cross_validate("demo", "onecycle-cnn", run="tight", jobs=10, **options)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in capsys.readouterr().err
    # Short of memory, cuDNN may choose another kernel, which rounds otherwise.
    assert tight.oof_accuracy.value == pytest.approx(roomy.oof_accuracy.value, abs=0.02)
