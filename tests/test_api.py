from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import TINY_SETTINGS, real_digits, write_competition

import digit_recognizer as dr
from digit_recognizer.datasets import loading


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dr.load(np.zeros((3, 4))), "data: it has no labels"),
        (lambda: dr.load(shape=28), "shape cannot be 28"),
        (lambda: dr.load(shapes="4x4"), "unexpected keyword argument 'shapes'"),
        (lambda: dr.cross_validate(folds=2.5), "folds cannot be 2.5"),
        (lambda: dr.cross_validate(seeds="2"), "seeds cannot be '2'"),
        (lambda: dr.cross_validate(recipe=["quick"]), "recipe cannot be a list"),
        (lambda: dr.cross_validate(model=3), "model cannot be 3"),
        (lambda: dr.cross_validate(device=None), "device cannot be a NoneType"),
        (lambda: dr.cross_validate(jobs=0), "at least 1"),
        (lambda: dr.cross_validate(lr=None), "give a number"),
        (lambda: dr.evaluate(margin="0.1"), "margin cannot be"),
        (lambda: dr.compare(["a", "b"]), "runs cannot be a list"),
        (lambda: dr.blend(1, 2), "runs cannot be 1"),
        (lambda: dr.write_submission(tta="no"), "tta cannot be 'no'"),
        (lambda: dr.read_handwriting("tiny", [3]), "pictures cannot be"),
        (lambda: dr.read_handwriting("tiny"), "missing a required argument"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    write_competition("data")
    with pytest.raises(dr.UserError, match=message):
        call()
    assert not Path("artifacts").exists()


def test_numpys_numbers_will_do():
    run = dr.cross_validate(
        write_competition("data"), "quick", folds=np.int64(2), seeds=np.int8(1), **TINY_SETTINGS
    )
    assert run.name == dr.cross_validate("data", "quick", folds=2, seeds=1, **TINY_SETTINGS).name


def test_every_function_of_the_api_is_offered():
    from digit_recognizer import api

    own = {n for n, f in vars(api).items() if getattr(f, "__module__", "") == api.__name__}
    assert {name for name in own if name[0] != "_"} <= set(dr.__all__)
    assert all(callable(getattr(dr, name)) for name in dr.__all__)


def test_an_empty_name_is_no_table(trained):
    assert dr.prepare(relabel="", device="cpu").task.corrected is None
    oof = dr.open_run().to_frame().drop(columns="predicted")
    assert dr.import_run(oof, test="", run="again").oof_score == dr.open_run("tiny").oof_score


@pytest.mark.parametrize(("first_row", "written"), [(0, "submission"), (400, "other-predictions")])
def test_predict_reads_a_folder_once_whoever_its_data_is(trained, monkeypatch, first_row, written):
    write_competition("other", *(array[first_row:][:360] for array in real_digits()))
    monkeypatch.setattr(loading, "read_pixel_files", read := Mock(wraps=loading.read_pixel_files))
    predicted = dr.predict(data="other", device="cpu")
    assert predicted.path.stem == written and predicted.is_an_entry == (written == "submission")
    assert read.call_count == 1


def test_moved_data_is_read_as_the_run_read_it():
    data = dr.load(write_competition("data"), transpose=True)
    dr.cross_validate(data, "quick", folds=2, seeds=1, device="cpu", **TINY_SETTINGS)
    assert dr.predict(data=Path("data").rename("moved"), device="cpu").is_an_entry


def test_a_submission_can_go_to_the_home_folder(trained, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path("home").resolve()))
    dr.write_submission(path="~/answers.csv", tta=False)
    assert Path("home/answers.csv").exists() and not Path("~").exists()
