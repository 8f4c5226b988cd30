"""The layouts that public data sets come in, each from its files to a submission."""

import gzip
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TINY, digits, real_digits, refusal, write_competition

from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.loading import load

pytestmark = pytest.mark.usefixtures("undrawn")

TRAIN, TEST = slice(0, 100), slice(100, 120)
IMAGES, DIGITS = real_digits()[0][:120].reshape(-1, 28, 28), real_digits()[1][:120]
FROM_0, FROM_1 = ([f"pixel{i + start}" for i in range(784)] for start in (0, 1))
GRID = [f"{row + 1}x{column + 1}" for row in range(28) for column in range(28)]


def save(name, rows, names, labels=None, images=IMAGES, **first_columns):
    table = pd.DataFrame(images[rows].reshape(len(images[rows]), -1), columns=names)
    for column, values in (first_columns if labels is None else {"label": labels[rows]}).items():
        table.insert(0, column, values)
    table.to_csv(Path("data", name), index=False, header=names is not None)


def labelled_pair(pattern, names):
    def write(labels, images):
        save(pattern.format("train"), TRAIN, names, labels, images)
        save(pattern.format("test"), TEST, names, labels, images)

    return write


def digit_recognizer(labels, images):
    write_competition("data", images.reshape(120, -1), labels, test_rows=20, key=False)


def kannada(labels, images):
    save("train.csv", TRAIN, FROM_0, labels)
    save("Dig-MNIST.csv", TEST, FROM_0, labels)
    save("test.csv", TEST, FROM_0, id=range(20))
    pd.DataFrame({"id": range(20), "label": 0}).to_csv("data/sample_submission.csv", index=False)


def emnist(labels, images):
    labelled_pair("emnist-letters-{}.csv", None)(labels, images.swapaxes(1, 2))
    Path("data/emnist-letters-mapping.txt").write_text("1 65 97\n2 66 98\n")


def a_to_z(labels, images):
    save("A_Z Handwritten Data.csv", TRAIN, None, labels)


def idx_bytes(array):
    sizes = np.array(array.shape, ">u4").tobytes()
    return bytes([0, 0, 8, array.ndim]) + sizes + array.astype(np.uint8).tobytes()


def idx(pattern):
    def write(labels, images):
        pack = gzip.compress if pattern.endswith(".gz") else bytes
        for part, rows in (("train", TRAIN), ("t10k", TEST)):
            for kind, array in (("images", images), ("labels", labels)):
                file = Path("data", pattern.format(part, kind, array.ndim))
                file.write_bytes(pack(idx_bytes(array[rows])))

    return write


@dataclass
class Layout:
    write: object
    labels: np.ndarray = field(default_factory=DIGITS.copy)
    images: np.ndarray = field(default_factory=IMAGES.copy)
    header: tuple = ("ImageId", "Label")
    ids: range = range(1, 21)
    has_key: bool = True
    transpose: bool = False
    all_stages: bool = False  # drawing the figures takes seconds


LAYOUTS = {
    "Digit Recognizer": Layout(digit_recognizer, has_key=False),
    "Kannada": Layout(kannada, header=("id", "label"), ids=range(20), has_key=False),
    "Fashion": Layout(labelled_pair("fashion-mnist_{}.csv", FROM_1)),
    "Sign Language": Layout(
        labelled_pair("sign_mnist_{}.csv", FROM_1),
        np.where(DIGITS == 9, 24, DIGITS),
        200 - IMAGES // 2,
    ),
    "MNIST in CSV": Layout(labelled_pair("mnist_{}.csv", GRID)),
    "MNIST in CSV, no header": Layout(labelled_pair("mnist_{}.csv", None)),
    "EMNIST letters": Layout(emnist, np.arange(120) % 26 + 1, transpose=True),
    "A-Z": Layout(a_to_z, np.sort(DIGITS), ids=range(0), has_key=False, all_stages=True),
    "IDX": Layout(idx("{}-{}.idx{}-ubyte")),
    "IDX, gzipped": Layout(idx("{}-{}-idx{}-ubyte.gz")),
    "letters at 7×7": Layout(
        labelled_pair("{}.csv", None),
        np.array(["A", "a", "b, c"])[DIGITS % 3],
        IMAGES[:, ::4, ::4],
        all_stages=True,
    ),
}


@pytest.fixture(autouse=True)
def data_folder(empty_working_directory):
    Path("data").mkdir()
    yield
    Path("data").chmod(0o755)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_gives_its_data(layout):
    layout.write(layout.labels, layout.images)
    task = load(transpose=layout.transpose)
    rows = 100 + len(layout.ids)
    images = np.vstack([task.train_images, task.test_images])
    np.testing.assert_array_equal(images, layout.images[:rows, None])
    labels = layout.labels.astype(str).tolist()
    assert task.names(task.labels).tolist() == labels[TRAIN]
    if layout.has_key:
        assert task.answers.tolist() == labels[TEST]
    else:
        assert task.answers is None
    pixels = layout.images[:rows].reshape(rows, -1)
    quoted = [f'"{label}"' for label in labels[:rows]]
    clean = write_competition("clean", pixels, quoted, test_rows=len(layout.ids))
    assert task.fingerprint == load(clean).fingerprint


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_goes_from_a_read_only_folder_to_a_submission(layout):
    layout.write(layout.labels, layout.images)
    files = sorted(Path("data").iterdir())
    Path("data").chmod(0o555)
    flags = [*TINY, "--folds", 2, "--seeds", 1, *["--transpose"] * layout.transpose]
    if layout.all_stages:
        result = digits("run", *flags, "--output", "submission.csv", "--json").json
        assert (result.get("test_accuracy") is not None) == layout.has_key
    else:
        digits("train-cv", *flags)
        digits("predict")
    assert sorted(Path("data").iterdir()) == files
    if not layout.ids:
        assert "no test rows" in refusal("predict")
        assert not Path("submission.csv").exists()
        return
    submission = pd.read_csv("submission.csv")
    assert tuple(submission.columns) == layout.header
    assert submission.iloc[:, 0].tolist() == list(layout.ids)
    assert set(submission.iloc[:, 1]) <= set(layout.labels.tolist())


@pytest.mark.parametrize(
    ("layout", "name"), [("Kannada", "train.csv"), ("IDX", "train-images.idx3-ubyte")]
)
def test_training_file_given_alone(layout, name):
    LAYOUTS[layout].write(DIGITS, IMAGES)
    task = load(Path("data", name))
    np.testing.assert_array_equal(task.labels, DIGITS[TRAIN])
    assert task.test_images.shape == (0, 1, 28, 28)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("train-labels.idx1", None, "labels-idx1 file is missing"),
        ("train-labels.idx1", idx_bytes(DIGITS[:99]), "99 labels for the 100 images"),
        ("train-images.idx3", idx_bytes(IMAGES[TRAIN])[:-1], "cut short"),
        ("train-images.idx3", b"Not found", "not an IDX file"),
        ("train-images.idx3", b"\0\0\x08\x03\x7f" + idx_bytes(IMAGES)[5:16], "the limit is"),
        ("t10k-images.idx3", idx_bytes(IMAGES[TEST, :14]), "files of one data set"),
    ],
    ids=range(6),
)
def test_bad_idx_file_gets_its_message(name, content, expected):
    LAYOUTS["IDX"].write(DIGITS, IMAGES)
    file = Path("data", f"{name}-ubyte")
    file.unlink()
    if content:
        file.write_bytes(content)
    with pytest.raises(UserError, match=expected):
        load()
