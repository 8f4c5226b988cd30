"""Run folders that earlier releases wrote, or that somebody else sent.

Each stored_runs/format-N is a blend of two tiny runs on generated stripes. Never write one again:
every later release must open it as it is.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, digits, refusal, written_at

import digit_recognizer as dr
from digit_recognizer.runs.inference import Predictor
from digit_recognizer.runs.store import FORMAT
from digit_recognizer.training.named_recipes import RECIPES

STORED = ROOT / "tests/stored_runs"


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request):
    """Copies a format's run to artifacts/old, and gives the results that its release had."""
    shutil.copytree(STORED / f"format-{request.param}", "artifacts/old")
    return json.loads((STORED / f"format-{request.param}.json").read_bytes())


def edit_record(folder, change):
    record = json.loads((path := Path(folder, "run.json")).read_bytes())
    change(record)
    path.write_text(json.dumps(record))


def test_it_evaluates_and_predicts_as_it_did(stored):
    (kept,) = Path("artifacts/old/submissions").glob("*.csv")
    digits("evaluate-cv", "--run", "old", "--write-submission", "--no-tta")
    assert Path("submission_cv.csv").read_bytes() == kept.read_bytes()
    run = dr.open_run("old")
    assert run.oof_accuracy.correct == stored["oof_correct"]
    from_weights = Predictor(run, device="cpu").probabilities(run.competition.test_images)
    np.testing.assert_allclose(from_weights, stored["test"], atol=1e-4)


def test_more_seeds_keep_its_members(stored):
    shutil.move("artifacts/old/parts/0", "artifacts/part")
    run, before = dr.open_run("part"), written_at("part")
    dr.cross_validate(run.competition, run.plan.recipe, folds=2, seeds=2, run="part", device="cpu")
    assert len(dr.open_run("part").members) == 4 and before.items() < written_at("part").items()


def test_its_command_means_the_same_after_a_recipe_has_changed(stored, monkeypatch):
    monkeypatch.setitem(RECIPES, "quick", RECIPES["quick"].changed({"shear": 0.3}))
    assert "--set shear=0.15" in dr.open_run("old").command.partition(" && ")[0]


def test_a_run_from_a_gpu_predicts_on_a_cpu(stored):
    for part in Path("artifacts/old/parts").iterdir():
        edit_record(part, lambda record: record.update(device="cuda (NVIDIA T4)"))
    assert "with TTA" in digits("predict", "--run", "old", "--tta", "--device", "cpu").stdout


def test_a_newer_format_or_setting_is_refused_by_name(stored):
    edit_record("artifacts/old", lambda record: record["plan"]["recipe"].update(mixup=0.2))
    assert "newer version, with the setting 'mixup'" in refusal("predict", "--run", "old")
    edit_record("artifacts/old", lambda record: record.update(format=FORMAT + 1))
    assert f"run format {FORMAT + 1}" in refusal("predict", "--run", "old")


class Payload:
    def __reduce__(self):
        return Path("executed").touch, ()


@pytest.mark.parametrize(("file", "name"), [("folds.npz", "folds"), ("data.npz", "labels")])
def test_a_pickle_in_it_is_not_opened(stored, file, name):
    np.savez(Path("artifacts/old", file), **{name: np.array([Payload()])})
    assert "damaged" in refusal("evaluate-cv", "--run", "old")
    assert not Path("executed").exists()


def test_code_that_it_names_is_not_run(stored):
    part = Path("artifacts/old/parts/1")
    (script := part / "net.py").write_text("open('executed', 'w')")
    edit_record(part, lambda record: record["plan"]["recipe"].update(model=f"{script}:build@1"))
    run = dr.open_run(part)
    for member in run.plan.members:  # whoever sends a run can also stamp it
        run.save(member, dr.open_run("artifacts/old/parts/0").members[member.fold, 0])
    edit_record(part, lambda record: record.update(command=shlex.join(["python", str(script)])))
    digits("evaluate-cv", "--run", part, "--no-tta")
    assert "a run does not store code" in refusal("predict", "--run", part, "--tta")
    assert not Path("executed").exists()
