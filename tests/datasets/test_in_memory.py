"""Arrays, tensors and DataFrames give what the same rows give from files."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import real_digits, write_competition

import digit_recognizer as dr

PIXELS, LABELS = (array[:120] for array in real_digits())
NAMES = [f"pixel{i}" for i in range(784)]
FORMS = {
    "flat": lambda pixels: pixels,
    "square floats": lambda pixels: pixels.reshape(-1, 28, 28) / 255,
    "channels last": lambda pixels: pixels.reshape(-1, 28, 28, 1).astype(int),
    "tensor": lambda pixels: torch.tensor(pixels).view(-1, 1, 28, 28).float().requires_grad_(),
    "lists": lambda pixels: pixels.tolist(),
    "frame": pd.DataFrame,
    "sorted columns": lambda pixels: pd.DataFrame(pixels, columns=NAMES).sort_index(axis=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_the_data_of_the_files(form):
    files = dr.load(write_competition("data", PIXELS, LABELS, test_rows=20))
    train, test = map(FORMS[form], (PIXELS[:100], PIXELS[100:]))
    loaded = dr.load(train, torch.tensor(LABELS[:100]).float(), test=test)
    assert loaded.fingerprint == files.fingerprint and loaded.header == files.header
    assert loaded.test_ids.tolist() == files.test_ids.tolist() and loaded.answers is None


def test_a_frames_columns_give_labels_ids_groups_and_the_answer_key():
    frame = pd.DataFrame(PIXELS, columns=NAMES).assign(Label=LABELS, age=7.5)
    frame = frame.assign(writer=np.arange(120) % 9, id=[f"r{i}" for i in range(120)])
    task = dr.load(frame[:100], test=frame[100:].set_index("id"))
    np.testing.assert_equal(task.train_images.reshape(100, -1), PIXELS[:100])
    assert task.group_by == "writer" and task.ids[0] == "r0" and task.test_ids[0] == "r100"
    assert task.answers.tolist() == list(map(str, LABELS[100:]))
    assert dr.load(frame.set_index(["writer", "id"])).group_by == "writer"
    assert dr.load(frame.set_index("id", drop=False)).ids[1] == "r1"
    assert dr.load(PIXELS, LABELS, groups=frame.writer).train_groups[10] == "1"


def test_tags_come_as_a_column_each():
    tags = pd.DataFrame({"even": LABELS % 2 == 0, "large": LABELS > 4}).astype(int)
    task = dr.load(PIXELS, tags)
    assert task.classes == ("even", "large") and (task.labels == tags.to_numpy()).all()


def test_changing_the_array_afterwards_does_not_change_the_data():
    task = dr.load(pixels := PIXELS.copy(), LABELS)
    pixels[:] = 0
    assert task.train_images.any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"data": PIXELS}, "it has no labels"),
        ({"data": PIXELS, "labels": LABELS[1:]}, "labels: 119 for 120 images"),
        ({"data": PIXELS, "labels": LABELS, "groups": [1]}, "groups: 1 for 120"),
        ({"data": PIXELS, "labels": [np.nan, *LABELS[1:]]}, "missing or mistyped"),
        ({"data": PIXELS, "labels": [None, "a", "b"] * 40}, "the label is missing"),
        ({"data": PIXELS / 30 - 3, "labels": LABELS}, "before any standardising"),
        ({"data": PIXELS * np.nan, "labels": LABELS}, "pixels from nan"),
        ({"data": PIXELS[:, 1:], "labels": LABELS}, "not square"),
        ({"data": [[1, 2], [3]], "labels": [0, 1]}, "rows of one size"),
        ({"data": PIXELS, "labels": LABELS, "test": PIXELS[:, :400]}, "1×20×20, but the training"),
        ({"data": "data", "labels": LABELS}, "go with arrays"),
        ({"data": None}, "no rows"),
    ],
)
def test_what_is_wrong_is_named(arguments, words):
    with pytest.raises(dr.UserError, match=words):
        dr.load(**arguments)
