"""Run folders that earlier releases wrote, or that somebody else sent.

Each stored_runs/format-N is a blend of two tiny runs on generated stripes. Never write one again:
every later release must open it as it is.
"""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, digits, refusal, written_at

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.store.formats import FORMAT
from digit_recognizer.store.writing import write_run

pytestmark = pytest.mark.usefixtures("undrawn")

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
    from_weights = Predictor(run, device="cpu").probabilities(run.task.test_images)
    np.testing.assert_allclose(from_weights, stored["test"], atol=1e-4)


def test_more_seeds_keep_its_members(stored):
    shutil.move("artifacts/old/parts/0", "artifacts/part")
    run, before = dr.open_run("part"), written_at("part")
    dr.cross_validate(run.task, run.plan.recipe, folds=2, seeds=2, run="part", device="cpu")
    assert len(dr.open_run("part").members) == 4 and before.items() < written_at("part").items()


def test_its_command_means_the_same_after_a_recipe_has_changed(stored, monkeypatch):
    monkeypatch.setitem(RECIPES, "quick", RECIPES["quick"].changed({"shear": 0.3}))
    assert "--set shear=0.15" in dr.open_run("old").command.splitlines()[0]


def test_a_run_from_a_gpu_predicts_on_a_cpu(stored):
    for part in Path("artifacts/old/parts").iterdir():
        edit_record(part, lambda record: record.update(device="cuda (NVIDIA T4)"))
    assert "with TTA" in digits("predict", "--run", "old", "--tta", "--device", "cpu").stdout


def test_a_newer_format_or_setting_is_refused_by_name(stored):
    edit_record("artifacts/old", lambda record: record["plan"]["recipe"].update(telepathy=0.2))
    assert "newer version, with the setting 'telepathy'" in refusal("predict", "--run", "old")
    edit_record("artifacts/old", lambda record: record.update(format=FORMAT + 1))
    assert f"run format {FORMAT + 1}" in refusal("predict", "--run", "old")


class Payload:
    def __reduce__(self):
        return Path("executed").touch, ()


@pytest.mark.parametrize(("file", "name"), [("folds.npz", "folds"), ("data.npz", "labels")])
def test_a_pickle_in_it_is_not_opened(stored, file, name):
    np.savez(Path("artifacts/old", file), **{name: np.array([Payload()])})
    assert "damaged" in digits("evaluate-cv", "--run", "old", status=2).stderr
    assert not Path("executed").exists()


def test_code_that_it_names_is_not_run(stored):
    part = Path("artifacts/old/parts/1")
    (script := part / "net.py").write_text("open('executed', 'w')")
    edit_record(part, lambda record: record["plan"]["recipe"].update(model=f"{script}:build@1"))
    run = dr.open_run(part)
    run = write_run(part, run.plan, run.task, run.split, "cpu")
    other = dr.open_run("artifacts/old/parts/0")
    for member in run.plan.members:  # whoever sends a run can also stamp it
        trained = other.members[first := member._replace(fold=max(member.fold, 0), repeat=0)]
        run.save(member, trained, other.weights(first))
    edit_record(part, lambda record: record.update(command=shlex.join(["python", str(script)])))
    digits("evaluate-cv", "--run", part, "--no-tta")
    assert "a run does not store code" in refusal("predict", "--run", part, "--tta")
    assert not Path("executed").exists()


def settings_of(run):
    """As a user would give them, who knows of no setting that came later."""
    _, settings = run.plan.origin
    return {name: value for name, value in settings.items() if name != "focus_tries"}


def test_a_run_that_predates_adapting_resumes_alone_but_joins_no_sweep(stored, capsys):
    shutil.move("artifacts/old/parts/0", "artifacts/quick-cv-0a1b2c")
    run = dr.open_run("quick-cv-0a1b2c")
    settings, options = [*settings_of(run).items()], {"folds": 2, "seeds": 1, "device": "cpu"}
    for _ in range(2):
        assert dr.train(dr.prepare(run.task, ["quick"], settings, **options)).best.name == run.name
        assert "without adapting" in capsys.readouterr().err
    swept = [*settings, ("lr", run.plan.recipe.lr), ("lr", 0.02)]
    sweep = dr.train(dr.prepare(run.task, ["quick"], swept, **options))
    assert [own.plan.recipe.rotate for own in sweep.runs] == [0, 0]


@pytest.mark.parametrize("name", [None, "quick-cv-0a1b2c"])
def test_the_call_that_began_it_resumes_it(stored, name):
    shutil.move("artifacts/old/parts/0", "artifacts/quick-cv-0a1b2c")
    run = dr.open_run("quick-cv-0a1b2c")
    task, folds, oof, settings = run.task, run.folds, run.oof, settings_of(run)
    for file in run.folder.glob("members/fold1-*"):
        file.unlink()
    before = written_at(run.name)
    again = dr.cross_validate(task, "quick", folds=2, seeds=1, run=name, device="cpu", **settings)
    assert again.name == run.name and again.record["format"] == FORMAT
    assert before.items() < written_at(run.name).items()
    np.testing.assert_array_equal(again.folds, folds)
    np.testing.assert_array_equal(again.oof[folds == 0], oof[folds == 0])
    predictor = Predictor(dr.open_run(run.name), device="cpu")
    np.testing.assert_allclose(
        predictor.probabilities(task.test_images), predictor.test_probabilities(), atol=1e-4
    )


def test_it_is_compared_and_blended_with_a_new_run_on_corrected_labels(stored):
    old = dr.open_run("old")
    labels = np.r_[(old.labels[0] + 1) % 3, old.labels[1:]]
    settings = settings_of(old.parts[0])
    new = dr.cross_validate(
        replace(old.task, labels=labels), "quick", folds=2, device="cpu", **settings
    )
    judgement = dr.compare(old, new)
    assert judgement.comparisons[0].rows == len(labels) and "labels differ in 1 row" in str(
        judgement
    )
    np.testing.assert_allclose(
        dr.blend(old, new, weights="equal").oof, (old.oof + new.oof) / 2, atol=1e-6
    )


def test_its_damaged_folds_are_mended_without_training(stored):
    shutil.move("artifacts/old/parts/0", "artifacts/part")
    run, before = dr.open_run("part"), written_at("part")
    task, oof = run.task, run.oof
    Path("artifacts/part/folds.npz").write_bytes(b"")
    again = dr.cross_validate(task, run.plan.recipe, folds=2, seeds=1, run="part", device="cpu")
    assert written_at("part") == before
    np.testing.assert_array_equal(again.oof, oof)


def test_a_blend_with_it_follows_a_new_test_file(stored):
    old = dr.open_run("old")
    for order in (1, -1):
        task = replace(old.task, test_images=old.task.test_images[::order].copy())
        new = dr.cross_validate(
            task, "quick", folds=2, run="new", seed=5, device="cpu", **settings_of(old.parts[0])
        )
        predictor = Predictor(dr.blend(old.parts[0], new, run="both"), device="cpu")
        np.testing.assert_allclose(
            predictor.test_probabilities(task), predictor.probabilities(task.test_images), atol=1e-4
        )
