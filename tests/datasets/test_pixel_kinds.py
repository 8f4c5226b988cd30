"""Well-known ways to keep pixels that are not one table with a label column."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import digits, write_csv
from tables import CLEAN, DIGITS, LABELS, NAMES, assert_holds, by_numpy, message, saved, text

from digit_recognizer.datasets.extra import read_extra
from digit_recognizer.datasets.loading import load

PARTS = {"train": slice(0, 50), "test": slice(50, 60)}
ONE_HOT = np.eye(10, dtype=int)[LABELS]


def table(array, fmt="%g", **options):
    return by_numpy(array, fmt=fmt, **options)


def apart(images, labels, content):
    return lambda part, rows: (
        saved(table(DIGITS[rows], delimiter=","), f"data/{images.format(part)}"),
        saved(content(rows), f"data/{labels.format(part)}"),
    )


def whole(name, content):
    return lambda part, rows: saved(content(rows), f"data/{name(part)}")


def in_one_cell(rows, join=lambda image: " ".join(map(str, image))):
    return pd.DataFrame({"emotion": LABELS[rows], "pixels": list(map(join, DIGITS[rows].tolist()))})


def with_shuffled_ids(part, rows):
    images = pd.DataFrame(DIGITS[rows], columns=NAMES).rename_axis("id")
    saved(text(images, index=True), f"data/{part}.csv")
    labels = pd.DataFrame({"label": LABELS[rows]}).rename_axis("id")
    saved(text(labels[::-1], index=True), f"data/{part}_labels.csv")


def by_npy(part, rows):
    np.save(f"data/X_{part}.npy", DIGITS[rows].reshape(-1, 12, 12, 1) / 255)
    np.save(f"data/y_{part}.npy", ONE_HOT[rows])


def by_keras(*_):
    arrays = {f"x_{part}": DIGITS[rows].reshape(-1, 12, 12) for part, rows in PARTS.items()}
    np.savez("data/set.npz", **arrays, **{f"y_{p}": LABELS[rows] for p, rows in PARTS.items()})


def by_usage(*_):
    usage = ["Training"] * 50 + ["PublicTest", "PrivateTest"] * 5
    saved(text(in_one_cell(slice(60)).assign(Usage=usage)), "data/faces.csv")


CSV = "{}.csv".format
KINDS = {
    "labels apart": apart("csv_{}Images.csv", "csv_{}Label.csv", lambda r: table(LABELS[r])),
    "with a header": apart("x_{}.csv", "y_{}.csv", lambda r: "digit\n" + table(LABELS[r])),
    "one-hot apart": apart(
        "{}_x.csv", "{}_y.csv", lambda r: table(ONE_HOT[r], "%.1f", delimiter=",")
    ),
    "apart, by id": with_shuffled_ids,
    "one-hot last": whole(CSV, lambda r: table(np.c_[DIGITS[r], ONE_HOT[r]])),
    "one-hot first": whole(CSV, lambda r: table(np.c_[ONE_HOT[r], DIGITS[r]], delimiter=";")),
    "one-hot by name": whole(
        CSV,
        lambda r: text(
            pd.DataFrame(np.c_[DIGITS[r], ONE_HOT[r]], None, NAMES + [f"is_{i}" for i in range(10)])
        ),
    ),
    "one cell": whole(CSV, lambda r: text(in_one_cell(r).rename(columns={"emotion": "label"}))),
    "one list": whole(
        CSV, lambda r: text(in_one_cell(r, str).rename(columns={"emotion": "label"}))
    ),
    "Usage": by_usage,
    "-1 to 1": whole("zip.{}".format, lambda r: table(np.c_[LABELS[r], DIGITS[r] / 127.5 - 1])),
    ".tra": whole(
        lambda part: f"d.{part[:3]}", lambda r: table(np.c_[DIGITS[r], LABELS[r]], delimiter=",")
    ),
    ".npy": by_npy,
    ".npz": by_keras,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_same_rows(kind):
    Path("data").mkdir()
    for part, rows in PARTS.items():
        KINDS[kind](part, rows)
    task = load("data")
    assert_holds(task, DIGITS[:50], LABELS[:50])
    np.testing.assert_array_equal(task.test_images.reshape(10, -1), DIGITS[50:])
    assert task.answers.tolist() == list(map(str, LABELS[50:]))


@pytest.mark.parametrize("name", ["train.csv", "data.zip", "digits.npz"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        ("\n<!doctype HTML><p>Sorry, gone</p>", "a web page"),
    ],
)
def test_what_a_failed_download_leaves_is_named(name, content, expected):
    assert expected in message(saved(content, name))


def test_a_packed_file_without_its_ending_is_named():
    assert "lost the .gz" in message(saved(gzip.compress(CLEAN.encode())))


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x": DIGITS}, "no labels"),
        ({"x": DIGITS, "y": np.array([Path()] * 60)}, "plain arrays"),
        ({"x": (DIGITS - 33.0) / 78, "y": LABELS}, "standardising"),
        ({"x": DIGITS[:, :143], "y": LABELS}, "--shape"),
    ],
)
def test_a_bad_array_gets_its_message(arrays, expected):
    np.savez("digits.npz", **arrays)
    assert expected in message("digits.npz")


@pytest.mark.parametrize("labels", [LABELS[:49], [7, *LABELS[:50]]])
def test_labels_that_do_not_add_up_are_refused(labels):
    apart("train_x.csv", "train_y.csv", lambda _: table(labels))("train", PARTS["train"])
    assert f"{len(labels)} labels for 50 images" in message("data")


def test_one_hot_labels_keep_their_names_when_the_ids_come_last():
    names = np.array(["cat", "dog", "owl"])[LABELS % 3]
    saved(text(pd.DataFrame(DIGITS, columns=NAMES).assign(id=range(60))), "data/train.csv")
    saved(
        text(pd.get_dummies(names, dtype=int).assign(id=range(60))[::-1]), "data/train_labels.csv"
    )
    assert_holds(load("data"), DIGITS, names)


def test_extra_rows_may_have_one_hot_labels_without_names():
    np.savez("own.npz", x=DIGITS[:50], y=ONE_HOT[:50])
    np.savez("more.npz", x=DIGITS[50:], y=ONE_HOT[50:])
    np.testing.assert_array_equal(read_extra("more.npz", load("own.npz")).labels, LABELS[50:])


def test_an_id_without_a_label_is_named():
    with_shuffled_ids("train", PARTS["train"])
    saved(
        Path("data/train_labels.csv").read_text().replace("\n7,", "\n77,"), "data/train_labels.csv"
    )
    assert "no label for the id 7" in message("data")


@pytest.mark.parametrize("header", [None, ["Label"]])
def test_a_submission_of_one_column_counts_its_rows_from_one(header):
    rows = list(enumerate(LABELS[:20], 1))
    write_csv("key.csv", ["ImageId", "Label"], rows[::-1])
    write_csv("one.csv", header, [[(label + (row <= 4)) % 10] for row, label in rows])
    (found,) = digits("compare", "--truth", "key.csv", "key.csv", "one.csv", "--json").json[
        "comparisons"
    ]
    assert (found["fixed"], found["broken"]) == (0, 4)
