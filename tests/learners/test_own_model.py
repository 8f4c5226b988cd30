import importlib
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support import digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.learners.own_model import OwnModel

pytestmark = pytest.mark.usefixtures("undrawn")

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


def test_layers_from_outside_the_builder_are_refused_as_a_leak():
    network = in_a_cell(SOURCE)(10)
    with pytest.raises(dr.UserError, match="reuses layers"):
        dr.cross_validate(write_competition("data"), model=lambda: network)


def test_a_builder_that_fixes_its_seed_still_gives_different_members():
    seeded = in_a_cell(
        SOURCE.replace("super().__init__()", "super().__init__(); torch.manual_seed(1)")
    )
    run = dr.cross_validate(write_competition("data"), model=seeded, epochs=1, folds=2)
    assert not np.array_equal(run.members[0, 0].oof, run.members[0, 1].oof)
    assert eval(run.command, {"dr": dr, "Net": seeded}).name == run.name


def test_editing_the_file_changes_no_member_of_a_run_under_way():
    Path("my_net.py").write_text(SOURCE)
    model = OwnModel.find("my_net.py:build")
    Path("my_net.py").write_text(SOURCE.replace("= 16", "= 17"))
    assert model.build((1, 28, 28), 10).out.in_features == 16


def test_the_stored_command_resumes_a_model_in_another_folder():
    write_competition("data")
    Path("my nets").mkdir()
    Path("my nets/net.py").write_text(SOURCE)
    first = digits(*TRAIN, "--model", "my nets/net.py:build").json
    assert digits(*shlex.split(dr.open_run().command)[1:], "--json").json == first


def test_a_helper_beside_an_imported_model_counts_as_its_source(monkeypatch):
    library = Path("library").resolve()
    for folder in (library, Path("notebooks")):
        folder.mkdir()
    monkeypatch.chdir("notebooks")
    monkeypatch.syspath_prepend(library)
    identities = set()
    for source in (SOURCE, SOURCE.replace("relu", "sigmoid")):
        (library / "imported_net.py").write_text(source)
        identities.add(OwnModel.find(importlib.import_module("imported_net").Net).identity)
        del sys.modules["imported_net"]
    assert len(identities) == 2


@pytest.mark.parametrize(
    "way", ["from parts import activation", "activation = __import__('parts').activation"]
)
def test_a_module_imported_inside_a_function_counts_as_its_source(way):
    inside = SOURCE.replace("    return x.relu()", f"    {way}\n    return activation(x)")
    Path("my_net.py").write_text(inside)
    identities = set()
    for name in ("relu", "sigmoid"):
        Path("parts.py").write_text(f"def activation(x): return x.{name}()")
        importlib.invalidate_caches()
        identities.add(OwnModel.find("my_net.py:build").identity)
        del sys.modules["parts"]
    assert len(identities) == 2


def test_a_comment_makes_no_new_run_and_a_harmless_edit_still_predicts():
    write_competition("data")
    Path("my_net.py").write_text(SOURCE)
    model = ["--model", "my_net.py:build"]
    name = digits(*TRAIN, *model).json["run"]
    Path("my_net.py").write_text(f"# My net\n{SOURCE}")
    assert digits(*TRAIN, *model).json["run"] == name
    Path("my_net.py").write_text(SOURCE.replace("activation", "squash"))
    assert "with TTA" in digits("predict", "--tta", *model).stdout


def test_two_models_are_a_sweep():
    write_competition("data")
    Path("a.py").write_text(SOURCE)
    Path("b.py").write_text(SOURCE.replace("relu", "tanh"))
    names = digits(*TRAIN, "--model", "a.py:build", "--model", "b.py:build").json["runs"]
    assert [dr.open_run(name).plan.recipe.model[:4] for name in names] == ["a.py", "b.py"]


def test_a_folder_of_helpers_needs_no_init_file_to_count():
    Path("helpers").mkdir()
    Path("my_net.py").write_text(
        "def build():\n    from helpers import blocks\n    return blocks.Net(10)"
    )
    identities = set()
    for source in (SOURCE, SOURCE.replace("relu", "sigmoid")):
        Path("helpers/blocks.py").write_text(source)
        importlib.invalidate_caches()
        identities.add(OwnModel.find("my_net.py:build").identity)
        del sys.modules["helpers"], sys.modules["helpers.blocks"]
    assert len(identities) == 2
