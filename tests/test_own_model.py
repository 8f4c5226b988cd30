from pathlib import Path

import numpy as np
import pytest
from support import digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.training.own_model import OwnModel

SOURCE = """
import torch
from torch import nn
torch.manual_seed(0)
HIDDEN = 16

def activation(x):
    return x.relu()

class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 4, 4)
        self.hidden, self.out = nn.LazyLinear(HIDDEN), nn.Linear(HIDDEN, classes)

    def forward(self, x):
        return self.out(activation(self.hidden(self.conv(x).view(len(x), -1))))

def build():
    return Net(10)
"""
TRAIN = ["train-cv", "--epochs", 3, "--folds", 2, "--jobs", 1, "--device", "cpu", "--json"]


def in_a_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["Net"]


def test_a_model_file_trains_and_editing_it_makes_a_new_run():
    write_competition("data")
    Path("my_net.py").write_text(SOURCE)
    model = ["--model", "my_net.py:build"]
    name = digits(*TRAIN, *model).json["run"]
    members = dr.open_run(name).members
    assert not np.array_equal(members[0, 0].oof, members[0, 1].oof)  # despite the file's own seed
    digits("predict")
    assert "does not store code" in refusal("predict", "--tta")

    Path("my_net.py").write_text(SOURCE.replace("relu", "tanh"))
    assert "has changed" in refusal("predict", "--tta", *model)
    assert "differs in: model" in refusal(*TRAIN, *model, "--run", name)
    assert digits(*TRAIN, *model).json["run"] != name
    Path("my_net.py").write_text(SOURCE)
    digits("predict", "--tta", *model, "--run", name)


@pytest.mark.parametrize("edit", [("relu", "tanh"), ("= 16", "= 17"), ("2, 4, 4", "2, 4, 2")])
def test_a_cell_keeps_its_identity_until_something_that_it_uses_changes(edit):
    first, again, edited = (
        OwnModel.find(in_a_cell(source)).identity
        for source in (SOURCE, f"\n\n{SOURCE}", SOURCE.replace(*edit))
    )
    assert first == again != edited


def test_a_cells_model_trains_and_predicts_with_tta_without_being_named_again():
    run = dr.cross_validate(write_competition("data"), model=in_a_cell(SOURCE), epochs=1, folds=2)
    assert dr.write_submission(run, tta=True).rows == 60


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SOURCE.replace("Net(10)", "Net(7)"), "one logit a class: (2, 10)"),
        (SOURCE.replace("Conv2d(1", "Conv2d(3"), "fails on images of (1, 28, 28)"),
        ("build = 1 / 0", "ZeroDivisionError"),
        ("", "no function or class 'build'"),
    ],
)
def test_a_broken_model_gets_a_message(source, message):
    write_competition("data")
    Path("my_net.py").write_text(source)
    assert message in refusal(*TRAIN, "--model", "my_net.py:build")
    assert not Path("artifacts").exists()
