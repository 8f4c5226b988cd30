"""Copies and writers: found, kept in one fold, and counted once."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_images
from support import TINY, digits, real_digits, refusal, write_competition
from tables import frame, saved, text
from torchvision.transforms import v2

import digit_recognizer as dr
from digit_recognizer.core.pictures import keys_of
from digit_recognizer.datasets.copies import find_copies
from digit_recognizer.engine.jobs import Share

pytestmark = pytest.mark.usefixtures("undrawn")

RANDOM = np.random.default_rng(0)
DIGITS = real_digits()[0].reshape(-1, 1, 28, 28)


def jpeg(image):
    Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(content := io.BytesIO(), "JPEG")
    return np.atleast_3d(np.asarray(Image.open(content))).transpose(2, 0, 1)


def warped(image):
    torch.manual_seed(int(image.sum()))
    warp = v2.RandomAffine(
        10, (0.07, 0.07), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR
    )
    return warp(torch.tensor(image)).numpy()


CHANGES = {
    "faint noise": lambda image: image + RANDOM.integers(-1, 2, image.shape),
    "noise": lambda image: image + RANDOM.normal(0, 8, image.shape),
    "shifted": lambda image: ndimage.shift(image, (0, 1, -1), order=0),
    "re-encoded": jpeg,
    "darker": lambda image: image * 0.7,
    "warped": warped,
}


def changed(images, how):
    return np.stack([CHANGES[how](image) for image in images]).clip(0, 255).astype(np.uint8)


def groups_of(*parts):
    images = np.vstack(parts)
    return find_copies(images, keys_of(images))[0]


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("copied", [50, 1000])
def test_a_digit_is_grouped_with_its_copy(how, copied):
    groups = groups_of(DIGITS[:2000], changed(DIGITS[:copied], how))
    assert np.mean(groups[:copied] == groups[2000:]) >= (0.75 if how == "warped" else 0.98)
    assert np.bincount(groups[:2000]).max() <= (20 if how == "warped" else 3)


@pytest.mark.parametrize("how", ["shifted", "re-encoded", "noise"])
def test_a_photograph_is_grouped_with_its_copy(how):
    temple = load_sample_images().images[0][200:424].transpose(2, 0, 1)
    tiles = np.stack(
        [temple[:, y : y + 32, x : x + 32] for y in range(0, 224, 32) for x in range(0, 352, 32)]
    )
    groups = groups_of(tiles, changed(tiles, how)).reshape(2, -1)
    assert np.mean(groups[0] == groups[1]) > 0.9 and len(set(groups[0])) > 0.95 * len(tiles)


def test_distinct_digits_stay_apart_in_any_order():
    groups, order = groups_of(DIGITS), RANDOM.permutation(len(DIGITS))
    assert len(set(groups)) >= len(DIGITS) - 8
    np.testing.assert_array_equal(groups_of(DIGITS[order]), groups[order])


def test_fifty_copies_are_one_group():
    groups = groups_of(DIGITS[:1500], *(changed(DIGITS[:10], "noise") for _ in range(49)))
    assert (groups[1500:].reshape(49, 10) == groups[:10]).all()


def test_a_class_drawn_from_one_template_is_not_one_group():
    groups = groups_of(changed(DIGITS[np.arange(300) % 3], "faint noise"))
    assert np.bincount(groups).max() <= 25


@pytest.mark.parametrize("shape", [(1, 2, 2), (1, 1, 50), (3, 32, 128), (2, 5, 3)])
@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.filterwarnings("error")
def test_any_size_and_number_of_images(shape, count):
    images = RANDOM.integers(256, size=(count, *shape), dtype=np.uint8)
    groups = groups_of(images, images[:1], 0 * images[:1])
    assert groups[0] == groups[count] != groups[-1]


def with_test(test_images, train_images=DIGITS[:200]):
    pixels = np.vstack([train_images, test_images]).reshape(-1, 784)
    write_competition(
        "data", pixels, np.resize(real_digits()[1][:200], len(pixels)), test_rows=len(test_images)
    )


@pytest.mark.parametrize("how", ["faint noise", "shifted", "re-encoded"])
def test_no_submission_from_training_on_the_test_images(how):
    with_test(changed(DIGITS[:40], how))
    assert "40 of the 40 test images" in refusal("run", *TINY)
    assert not Path("artifacts").exists()
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
    assert "40 of the 40 test images" in refusal("predict")
    assert "test_accuracy" not in digits("evaluate-cv", "--json").json


@pytest.mark.parametrize("placeholder", [0 * DIGITS[:1], DIGITS[:1]])
def test_blanks_or_one_placeholder_do_not_block_the_submission(placeholder):
    with_test(
        np.vstack([DIGITS[300:329], *[placeholder] * 11]), np.vstack([placeholder, DIGITS[1:200]])
    )
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
    assert digits("predict", "--json").json["rows"] == 40


def test_test_rows_that_are_there_twice_count_once():
    with_test(DIGITS[np.tile(np.arange(300, 400), 2)])
    key = pd.read_csv("data/solution.csv").assign(Label=np.tile(np.arange(100) % 10, 2))
    key.to_csv("data/solution.csv", index=False)
    for name, wrong in (("a.csv", range(8)), ("b.csv", (8, 9))):
        key.assign(Label=(key.Label + np.isin(key.index % 100, wrong)) % 10).to_csv(
            name, index=False
        )
    (found,) = dr.compare("a.csv", "b.csv", truth="data/solution.csv").comparisons
    assert (found.fixed, found.broken, found.p) == (16, 4, pytest.approx(0.109375))


def write_writers(name="writer_id"):
    table = pd.read_csv(write_competition("data") / "train.csv")
    writers = np.arange(300) // 10
    table = table.copy()
    table.insert(1, name, [f"w{writer}" for writer in writers])
    table.iloc[[0, 15], 2:] = 0  # blanks do not make one writer of two
    table.iloc[25, 2:] = table.iloc[35, 2:]  # a copy does
    table.to_csv("data/train.csv", index=False)
    return np.where(writers == 3, 2, writers)


def test_a_writer_is_on_one_side_of_every_split():
    writers = write_writers()
    shown = digits("data", "--json")
    assert (shown.json["group_by"], shown.json["groups"]) == ("writer_id", 29)
    assert "--group none" in shown.stderr
    for command in (["train"], ["train-cv", "--folds", 3, "--seeds", 1, "--patience", 1]):
        digits(*command, *TINY)
        run = dr.open_run()
        assert len(set(zip(writers, run.folds, strict=True))) == 29
    share = Share.of(run.plan, 0, run.split, run.labels)
    assert len(share.watch) and not set(writers[share.watch]) & set(writers[share.train])

    digits(*command, *TINY, "--group", "none")
    assert len(set(zip(writers, dr.open_run().folds, strict=True))) > 60
    assert "differs in: groups" in refusal(*command, *TINY, "--group", "none", "--run", run.name)
    assert "29 groups by writer_id" in refusal("train-cv", *TINY, "--folds", 30)


def test_another_column_is_named_and_taken_when_asked_for(capsys):
    write_writers("Schreiber")
    assert not dr.load().group_by and "column Schreiber is not used" in capsys.readouterr().err
    assert dr.load(group="schreiber").group_by == "Schreiber"
    assert "(Schreiber)" in refusal("data", "--group", "writer")


@pytest.mark.parametrize(
    ("name", "cells", "is_group"),
    [
        ("Patient", np.arange(60) // 4, True),
        ("lesionId", np.arange(60) // 2, True),
        ("writer", np.arange(60), False),
        ("class_id", frame().label + 1, False),
        ("category_id", frame().label // 2, False),
        ("valid", np.arange(60) % 6, False),
    ],
)
def test_which_columns_are_evidently_groups(name, cells, is_group):
    assert bool(dr.load(saved(text(frame().assign(**{name: cells})))).group_by) is is_group


def test_a_patient_comes_before_other_ids_which_are_named(capsys):
    table = frame().assign(scanner_id=np.arange(60) % 6, patient_id=np.arange(60) // 4)
    assert dr.load(saved(text(table))).group_by == "patient_id"
    assert "scanner_id is not used" in capsys.readouterr().err


def test_a_shared_template_and_unknown_writers_chain_nobody():
    table = frame().assign(writer=[*(np.arange(48) // 8), *["NA"] * 12])
    table.iloc[:48:8, 1:-1] = table.iloc[0, 1:-1]
    assert digits("data", "--data", saved(text(table)), "--json").json["groups"] == 6 + 1 + 12


def test_a_few_images_with_very_many_copies_each():
    turned = [
        ndimage.rotate(DIGITS[:20], angle, (2, 3), False, order=1) for angle in range(-10, 10)
    ]
    groups = groups_of(*turned).reshape(20, 20)
    assert (groups == groups[10]).mean() > 0.9 and len(set(groups[10])) >= 19
