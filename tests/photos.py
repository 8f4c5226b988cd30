"""Small picture competitions, and a tiny backbone with random weights."""

from pathlib import Path

import numpy as np
from PIL import Image
from support import write_csv

CLASSES = ("cat", "dog", "sea lion")
COLOURS = np.array([[190, 70, 70], [70, 190, 70], [70, 70, 190]])


def photo(seed, label=0, size=(80, 60)):
    """Blotches that differ with the seed, tinted by the class."""
    blotches = np.random.default_rng(seed).normal(0, 30, (5, 7, 1)) + COLOURS[label]
    return Image.fromarray(blotches.clip(0, 255).astype("u1")).resize(size, Image.BICUBIC)


def put(path, picture):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def write_photos(name_of, rows, classes=3):
    """`name_of(row, class)` is each one's path below data/. Row i has the class i modulo those."""
    for row in rows:
        put(Path("data", name_of(row, CLASSES[row % classes])), photo(row, row % classes))


def write_album(train=36, test=9, classes=3, sample=None, labels=CLASSES):
    """A table of ids without their extension. `sample` is the answers' header, and one row."""
    rows, test_rows = range(train), range(train, train + test)
    write_photos(lambda row, _: f"train/{row:03}.jpg", rows, classes)
    write_photos(lambda row, _: f"test/{row:03}.jpg", test_rows, classes)
    for name, own in (("train", rows), ("solution", test_rows)):
        lines = [(f"{row:03}", labels[row % classes]) for row in own]
        write_csv(f"data/{name}.csv", ["id", "label"], lines)
    header, cells = sample or (["label"], [labels[0]])
    lines = [(f"{row:03}", *cells) for row in test_rows]
    write_csv("data/sample_submission.csv", ["id", *header], lines)
    return "data"


def add_row(line):
    with Path("data/train.csv").open("a") as table:
        table.write(line + "\n")


def save_backbone(folder, architecture="test_vit", seed=0):
    import timm
    import torch

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = timm.create_model(architecture)
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    return str(folder)
