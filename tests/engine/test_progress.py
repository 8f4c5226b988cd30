from contextlib import contextmanager

import pytest
import torch
from support import TINY, digits, write_competition

from digit_recognizer.engine import trainer
from digit_recognizer.learners.stepping import Stepper


def test_a_costly_member_counts_for_more_of_the_time_left(monkeypatch):
    amounts, totals = [], []

    @contextmanager
    def progress(title, total):
        totals.append(total)
        yield amounts.append

    monkeypatch.setattr(trainer, "progress", progress)
    write_competition("data")
    digits("train-cv", *TINY, "--set", "layers=64,64,avg", "--folds", 2, "--seeds", 1)
    assert sum(amounts) == totals[0]
    assert sum(amounts[: len(amounts) // 2]) < 0.25 * totals[0]


@pytest.mark.parametrize(("command", "threads"), [("train", 2), ("train-cv", 1)])
def test_a_single_model_takes_all_cores_and_a_member_one(monkeypatch, command, threads):
    seen = set()
    monkeypatch.setattr(Stepper, "start_epoch", lambda _: seen.add(torch.get_num_threads()))
    monkeypatch.setattr(trainer, "cores", lambda: 2)
    write_competition("data")
    digits(command, "--recipe", "quick", "--device", "cpu", "--epochs", 1, "--set", "size=22")
    assert seen == {threads}
