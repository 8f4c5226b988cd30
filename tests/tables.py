"""Small tables of pixels, and ways to save them."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import real_digits

from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.loading import load

ROWS = 60
LABELS = real_digits()[1][:ROWS]
DIGITS = real_digits()[0][:ROWS].reshape(-1, 28, 28)[:, 2:26:2, 2:26:2].reshape(ROWS, 144)
NAMES = [f"pixel{i}" for i in range(144)]
_random = np.random.default_rng(0)
# Like Sign Language MNIST: no blank corner, and each pixel much like its neighbours.
PHOTOS = (_random.integers(90, 220, (ROWS, 1)) + _random.integers(0, 30, (ROWS, 144))).astype("u1")
NOISE = _random.integers(0, 256, (ROWS, 144)).astype("u1")
IMAGES = {"digits": DIGITS, "photos": PHOTOS, "noise": NOISE}


def frame(images=DIGITS, labels=LABELS, *, names=NAMES, at=0, name="label"):
    table = pd.DataFrame(images, columns=names)
    table.insert(at, name, labels, allow_duplicates=True)
    return table


def text(table=None, **options):
    return (frame() if table is None else table).to_csv(
        **{"index": False, "lineterminator": "\n"} | options
    )


def resaved(content, **options):
    return text(pd.read_csv(io.StringIO(content)), **options)


def by_numpy(array, **options):
    np.savetxt(content := io.StringIO(), array, **options)
    return content.getvalue()


def edited(content, line, column, cell):
    rows = [row.split(",") for row in content.splitlines()]
    rows[line - 1][column] = cell
    return "".join(",".join(row) + "\n" for row in rows)


def saved(content, name="train.csv"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


def message(data="train.csv", **flags):
    with pytest.raises(UserError) as caught:
        load(data, **flags)
    return str(caught.value)


def assert_holds(task, images=DIGITS, labels=LABELS):
    np.testing.assert_array_equal(task.train_images.reshape(len(images), -1), images)
    assert task.names(task.labels).tolist() == list(map(str, labels))


CLEAN = text()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
