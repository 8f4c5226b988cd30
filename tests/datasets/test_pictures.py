"""Picture competitions in each layout, and the mess that real folders hold."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import py7zr
import pytest
from photos import CLASSES, add_row, photo, put, write_album, write_photos
from PIL import Image, ImageOps
from support import digits, write_competition, write_csv
from tables import message, saved, zipped

from digit_recognizer.core.pictures import squares
from digit_recognizer.datasets import archives, decoding
from digit_recognizer.datasets.grouping import groups_of, overlap_of
from digit_recognizer.datasets.loading import load

TRAIN, TEST = range(12), range(12, 18)


def tints(images):
    return images.mean((2, 3)).argmax(1)


def assert_labelled_by_colour(task, train=12, test=6):
    assert task.classes == CLASSES and (len(task.labels), len(task.test_ids)) == (train, test)
    np.testing.assert_array_equal(tints(task.train_images), task.labels)
    np.testing.assert_array_equal(tints(squares(task.train_source, 8)), task.labels)
    if task.answers is not None:
        np.testing.assert_array_equal(task.names(tints(task.test_images)), task.answers)


def by_table(train, test, ids, header=("image", "species"), name="train.csv"):
    write_photos(lambda row, _: train.format(row), TRAIN)
    write_photos(lambda row, _: test.format(row), TEST)
    write_csv(f"data/{name}", header, [(ids.format(row), CLASSES[row % 3]) for row in TRAIN])
    lines = [(ids.format(row).replace("train", "test"), "cat") for row in TEST]
    write_csv("data/sampleSubmission.csv", ("image", "species"), lines)


def by_place(train, test):
    write_photos(train.format, TRAIN)
    write_photos(test.format, TEST)


def with_val():
    write_photos(lambda row, name: f"{'train' if row < 9 else 'val'}/{name}/{row}.jpg", TRAIN)
    write_photos("test/{}.jpg".format, TEST)


def one_hot():
    by_table("images/Train_{}.jpg", "images/Test_{}.jpg", "Train_{}")
    write_csv(
        "data/train.csv",
        ["id", *CLASSES],
        [(f"Train_{r}", *np.eye(3, dtype=int)[r % 3]) for r in TRAIN],
    )
    write_csv(
        "data/sampleSubmission.csv", ["id", *CLASSES], [(f"Test_{r}", 0.3, 0.3, 0.3) for r in TEST]
    )


def both_count_from_zero():
    by_table("train/{}.jpg", "later/{}.jpg", "{}")
    for row in TEST:
        put(f"data/test/{row - 12}.jpg", photo(row, (row + 1) % 3))
    write_csv("data/sampleSubmission.csv", ("image", "species"), [(row, "cat") for row in range(6)])


def a_counter_beside():
    by_table("images/{}.jpg", "images/{}.jpg", "{}")
    rows = [(11 - row, f"{row}.jpg", CLASSES[row % 3]) for row in reversed(TRAIN)]
    write_csv("data/train.csv", ["id", "picture", "species"], rows)


def ids_apart_from_files():
    by_table("train/p{}.jpg", "test/p{}.jpg", "p{}")
    write_csv("data/test.csv", ["id", "file"], [(row, f"p{row}.jpg") for row in TEST])
    write_csv("data/sampleSubmission.csv", ["id", "species"], [(row, "cat") for row in TEST])


def one_table():
    by_place("train/{0}.jpg", "test/{0}.jpg")
    rows = [(f"{'train' if r < 12 else 'test'}/{r}.jpg", CLASSES[r % 3]) for r in range(18)]
    write_csv("data/birds.csv", ["path", "labels"], rows)


LAYOUTS = {
    "no extension": lambda: by_table("train_images/a{}.jpeg", "test_images/a{}.JPG", "a{}"),
    "one folder": lambda: by_table("images/{}.png", "images/{}.png", "{}.png", name="labels.csv"),
    "paths": lambda: by_table("train/x{}.jpg", "test/x{}.jpg", ".\\train\\x{}.jpg"),
    "namesake": lambda: by_table("train/train/{:04}.jpg", "test/test/{:04}.jpg", "{:04}"),
    "zeros lost": lambda: by_table("train/{:04}.jpg", "test/{:04}.jpg", "{}"),
    "no header": lambda: by_table("train/p{}.jpg", "test/p{}.jpg", "p{}.jpg", header=None),
    "labels called Id": lambda: by_table("train/p{}.jpg", "test/p{}.jpg", "p{}", ("Image", "Id")),
    "class folders": lambda: by_place("train/{1}/{0}.jpg", "test/{0}.jpg"),
    "test by class": lambda: by_place("set/Training/{1}/{0}.jpg", "set/Testing/{1}/{0}.jpg"),
    "deep": lambda: by_place("train/train/{1}/images/{0}.jpg", "test/unknown/{0}.jpg"),
    "no train folder": lambda: by_place("{1}/{0}.jpg", "test/{0}.jpg"),
    "in the name": lambda: by_place("train/{1}.{0}.jpg", "test1/{0}.jpg"),
    "a counter beside": a_counter_beside,
    "a side table": lambda: (
        by_place("train/{1}/{0}.jpg", "test/{0}.jpg"),
        write_csv("data/meta.csv", ["file", "camera"], [(f"{r}.jpg", r % 2) for r in TRAIN]),
    ),
    "ids apart from files": ids_apart_from_files,
    "one table": one_table,
    "val": with_val,
    "one-hot": one_hot,
    "same ids": both_count_from_zero,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(layout):
    LAYOUTS[layout]()
    for junk in (".DS_Store", "train/Thumbs.db", "__MACOSX/train/._1.jpg", "README.txt"):
        saved("junk\n", f"data/{junk}")
    task = load("data")
    assert_labelled_by_colour(task)
    assert (task.answers is not None) == (layout in ("test by class", "one table"))


def test_a_class_may_be_called_train():
    for folder in ("{}", "train/{}"):
        shutil.rmtree("data", ignore_errors=True)
        for row in TRAIN:
            put(
                Path("data", folder.format(["bus", "car", "train"][row % 3]), f"{row}.jpg"),
                photo(row),
            )
        assert load("data").classes == ("bus", "car", "train")


@pytest.mark.parametrize(
    "classes",
    [
        ("invalid", "valid"),
        ("beaker", "flask", "test tube"),
        ("a", "a red", "b", "b red"),
        ("normal", "cancer"),
    ],
)
def test_a_folders_name_is_one_class(classes):
    for row in TRAIN:
        put(f"data/{classes[row % len(classes)]}/{row}.jpg", photo(row))
    task = load("data")
    assert task.classes == classes and task.labels.shape == (12,)


def pack(kind, folder, path):
    if kind == "7z":
        with py7zr.SevenZipFile(f"{path}.7z", "w") as archive:
            archive.writeall(folder, Path(folder).name)
        return f"{path}.7z"
    return shutil.make_archive(path, kind, Path(folder).parent, Path(folder).name)


@pytest.mark.parametrize("kind", ["zip", "7z", "gztar"])
def test_archives_within_archives(kind):
    expected = load(write_album(12, 6))
    for part in ("train", "test"):
        pack(kind, f"data/{part}", f"data/{part}")
        shutil.rmtree(f"data/{part}")
    before = sorted(Path("data").iterdir())
    assert load("data").fingerprint == expected.fingerprint
    assert load(pack("zip", "data", "download")).fingerprint == expected.fingerprint
    assert sorted(Path("data").iterdir()) == before


@pytest.mark.parametrize("name", ["../../out.jpg", "/tmp/out.jpg", "..\\out.jpg", "C:/out.jpg"])
def test_an_archive_cannot_write_outside_its_folder(name):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    assert "outside" in message("data.zip")
    assert not list(Path().rglob("out.jpg"))


def test_links_in_an_archive_are_not_followed():
    write_album(12, 6)
    with tarfile.open("all.tar", "w") as archive:
        archive.add("data")
        link = tarfile.TarInfo("data/train/link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, "../../../secret"
        archive.addfile(link)
    assert_labelled_by_colour(load("all.tar"))
    assert not list(Path("artifacts").rglob("link.jpg"))


def test_inner_archives_share_one_limit(monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 2_500_000)
    bomb = zipped({"a.bmp": bytes(1_000_000)})
    saved(zipped({f"train{i}.zip": bomb for i in range(3)}), "data.zip")
    assert "would unpack to" in message("data.zip")
    assert not list(Path("artifacts").rglob("*.bmp"))


def sideways(picture):
    (exif := Image.Exif())[0x112] = 6
    picture.rotate(90, expand=True).save(content := io.BytesIO(), "JPEG", exif=exif)
    return content.getvalue()


def test_every_kind_of_picture_is_seen_as_a_viewer_shows_it():
    picture = photo(0, size=(120, 90))
    grey = picture.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    colour = {"0.jpg": picture.convert("CMYK"), "1.png": picture.convert("RGBA"), "2.webp": picture}
    colour |= {"3.bmp": picture.resize((900, 700)), "4.gif": picture}
    for folder, kinds in (("a", colour), ("b", {"0.png": deep, "1.tif": deep, "2.jpg": grey})):
        for name, kind in kinds.items():
            put(f"data/{folder}/{name}", kind)
    saved(sideways(picture), "data/a/5.jpg")
    task = load("data")
    for label, original in enumerate((picture, grey.convert("RGB"))):
        expected = np.asarray(original.resize((32, 32), Image.BOX)).transpose(2, 0, 1)
        gaps = np.abs(task.train_images[task.labels == label] - expected.astype(int))
        assert gaps.mean((1, 2, 3)).max() < 4
    assert np.bincount(task.labels).tolist() == [6, 3]


def test_unreadable_pictures_are_named(capsys):
    write_album(13, 6)
    cut = Path("data/train/012.jpg")
    cut.write_bytes(cut.read_bytes()[:-200])
    saved("version https://git-lfs.github.com/spec/v1\n", "data/test/014.jpg")
    Path("data/solution.csv").unlink()
    for _ in ("decoded", "from the cache"):
        assert_labelled_by_colour(load("data"))
        said = capsys.readouterr().err
        assert "Left out of the training: train/012.jpg" in said
        assert "blank: test/014.jpg: a Git LFS pointer" in said


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda: Path("data/train/003.jpg").unlink(), "no picture was found for 003"),
        (lambda: Path("data/test/013.jpg").rename("data/train/013.jpg"), "found for 013"),
        (
            lambda: put("data/train/003.png", photo(99)),
            "003 could mean train/003.jpg, train/003.png",
        ),
        (lambda: add_row("3,cat"), "003 and 3 both mean"),
        (lambda: Path("data/train.csv").unlink(), "nothing gives the labels"),
        (
            lambda: (
                shutil.copy("data/solution.csv", "data/train.csv") and shutil.rmtree("data/test")
            ),
            "names the pictures",
        ),
    ],
)
def test_ids_that_cannot_be_matched_are_named(damage, expected):
    write_album(12, 6)
    damage()
    assert expected in message("data")


def test_pictures_are_decoded_once_until_one_changes(monkeypatch):
    before = load(write_album(12, 6))
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "open_picture", None)
        assert load("data").fingerprint == before.fingerprint
    put("data/train/000.jpg", photo(77))
    assert load("data").images_digest != before.images_digest


def test_small_pictures_keep_their_exact_pixels():
    images = np.random.default_rng(0).integers(0, 256, (8, 9, 7), np.uint8)
    for row, image in enumerate(images):
        put(f"data/{row // 4}/{row}.png", Image.fromarray(image).convert("RGB"))
    task = load("data")
    np.testing.assert_array_equal(task.train_images[:, 0], images)
    assert not task.is_photographic


def test_previews_beside_a_pixel_table_are_not_the_data():
    expected = load(write_competition("data")).fingerprint
    write_photos("previews/{1}/{0}.jpg".format, TRAIN)
    assert load("data").fingerprint == expected


def test_copies_are_grouped_and_those_in_the_test_are_counted():
    write_photos("train/{1}/{0:02}.jpg".format, range(60))
    write_photos("test/{0}.jpg".format, range(60, 80))
    changes = [
        ImageOps.mirror,
        lambda p: p.resize((200, 150)),
        lambda p: ImageOps.mirror(p).reduce(2),
    ]
    for row, change in enumerate(changes):
        put(f"data/train/{CLASSES[row]}/copy.png", change(photo(row, row)))
        put(f"data/test/copy{row}.jpg", change(photo(9 + row, row)))
    task = load("data")
    group_of = dict(zip(task.train_ids, groups_of(task), strict=True))
    for row, name in enumerate(CLASSES):
        assert group_of[f"train/{name}/copy.png"] == group_of[f"train/{name}/{row:02}.jpg"]
    assert len(set(group_of.values())) == 60
    assert overlap_of(task).near == 3 and not overlap_of(task).trains_on_test


def test_darker_test_pictures_are_pointed_out(undrawn):
    write_album(45, 30)
    assert "look like the training images" in digits("eda").stdout
    for file in Path("data/test").iterdir():
        put(file, Image.open(file).point(lambda value: value // 2))
    assert "from the training images in brightness" in digits("eda").stdout


@pytest.mark.parametrize(
    ("labels", "classes", "are_tags"),
    [
        (["rust", "scab", "rust scab", "healthy"], ("healthy", "rust", "scab"), True),
        (["a", "a b", "b", ""], ("a", "b"), True),
        (["polo shirt", "shirt", "t shirt"], ("polo shirt", "shirt", "t shirt"), False),
    ],
)
def test_tags_are_told_from_names_with_spaces(labels, classes, are_tags):
    write_photos("images/p{}.jpg".format, TRAIN)
    write_csv("data/train.csv", ["id", "y"], [(f"p{r}", labels[r % len(labels)]) for r in TRAIN])
    task = load("data")
    assert (task.classes, task.has_tags) == (classes, are_tags)
    assert task.names(task.labels).tolist() == [labels[row % len(labels)] for row in TRAIN]
