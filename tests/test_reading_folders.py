"""The files that go with a training table: finding them, and their ids and answers."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import write_competition, write_csv
from test_reading import (
    CLEAN,
    DIGITS,
    LABELS,
    NAMES,
    NOISE,
    ROWS,
    by_numpy,
    edited,
    frame,
    message,
    saved,
    text,
    zipped,
)

from digit_recognizer.datasets.loading import load, reloaded
from digit_recognizer.datasets.submissions import check_submission, read_answers
from digit_recognizer.errors import UserError


@pytest.fixture
def kaggle_files():
    """Kaggle's files in data/, and their content by name."""
    write_competition("data", DIGITS, LABELS, test_rows=20)
    return {path.name: path.read_bytes() for path in Path("data").iterdir()}


def stem(name):
    return name.removesuffix(".csv")


PACKINGS = {
    "zip": lambda f: {"all.zip": zipped(f)},
    "zip and its folder": lambda f: {"a.zip": b"", **{f"a/{n}": c for n, c in f.items()}},
    "Mac zip": lambda f: {
        "all.zip": zipped({f"a/b/{n}": c for n, c in f.items()} | {"__MACOSX/a/train.csv": "x"})
    },
    "nested zips": lambda f: {"a.zip": zipped({f"{n}.zip": zipped({n: c}) for n, c in f.items()})},
    "zip for each": lambda f: {f"{stem(n)}.zip": zipped({n: c}) for n, c in f.items()},
    "folder for each": lambda f: {f"{stem(n)}/{n}": c for n, c in f.items()},
    "gz": lambda f: {f"{n}.gz": gzip.compress(c) for n, c in f.items()},
    "unpacked beside gz": lambda f: f | {"train.csv.gz": b"", "test.csv.zip": b""},
    "capitals": lambda f: {n.upper(): c for n, c in f.items()},
    "clutter": lambda f: f | dict.fromkeys(["Dig-MNIST.csv", "submission.csv", "test_2.csv"], b""),
    "beside a README": lambda f: {"README.txt": b"", **{f"a/{n}": c for n, c in f.items()}},
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_packings_give_the_clean_folder(packing, kaggle_files):
    paths = [saved(c, f"packed/{n}") for n, c in PACKINGS[packing](kaggle_files).items()]
    for source in ["packed", *paths] if len(paths) == 1 else ["packed"]:
        competition = load(source)
        assert competition.fingerprint == load("data").fingerprint
        assert competition.answers.tolist() == list(map(str, LABELS[40:]))
        assert reloaded(competition) is competition


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "no such folder"),
        ({"test.csv": CLEAN, "extra.csv": CLEAN}, "no training file"),
        ({"a/train.csv": CLEAN, "b/train.csv": CLEAN}, "each hold data"),
        ({"all.zip": zipped({"train.csv": CLEAN})[:-50]}, "all.zip: not a whole"),
        ({"train.csv.gz": gzip.compress(CLEAN.encode())[:-50]}, "train.csv.gz: damaged or cut"),
        ({"train.csv": CLEAN, "test.csv": text(frame().iloc[:, :101])}, "test.csv: 100 pixel"),
        ({"train.csv": CLEAN, "test.csv": text(frame(labels=LABELS + 10))}, "never occur"),
        ({"train.csv": CLEAN, "test.csv": edited(CLEAN, 9, 0, "")}, "test.csv, line 9"),
    ],
)
def test_bad_folder_gets_its_message(files, expected):
    for name, content in files.items():
        saved(content, f"data/{name}")
    assert expected in message("data")


def test_folder_of_many_data_sets_is_given_by_its_training_file(caplog):
    for name in ("digits-train", "digits-test", "letters-train", "letters-test"):
        saved(text(frame(NOISE if "digits" in name else DIGITS)), f"emnist-{name}.csv")
    assert "Give --data the training file" in message(".")
    competition = load("emnist-letters-train.csv")
    np.testing.assert_array_equal(competition.test_images.reshape(ROWS, -1), DIGITS)
    assert "--transpose" in caplog.text


def test_cut_between_lines(kaggle_files, caplog):
    saved(b"".join(kaggle_files["test.csv"].splitlines(keepends=True)[:-1]), "data/test.csv")
    assert "test.csv: 19 rows, but data/sample_submission.csv has 20" in message("data")
    saved(text(frame().sort_values("label")[:50]))
    assert load(saved(CLEAN, "test.csv").parent).answers is not None
    assert "not cut short" in caplog.text


@pytest.mark.parametrize("placeholder", ["", "?", 0, -1, np.nan])
@pytest.mark.parametrize("header", [True, False])
def test_placeholder_labels_are_no_answer_key(placeholder, header):
    saved(text(header=header))
    saved(text(frame(labels=placeholder), header=header), "test.csv")
    competition = load(".")
    assert competition.answers is None
    np.testing.assert_array_equal(competition.test_images, competition.train_images)


@pytest.mark.parametrize("header", [True, False])
def test_few_test_rows_whose_labels_all_differ_are_a_key(header):
    saved(text(frame(name="Ziffer"), header=header))
    saved(text(frame(DIGITS[:3], [7, 2, 1], name="Ziffer"), header=header), "test.csv")
    assert load(".").answers.tolist() == ["7", "2", "1"]


@pytest.mark.parametrize(
    "ids", [[f"{i:03}" for i in range(ROWS)], [f"{i}e3f" for i in range(ROWS)]]
)
@pytest.mark.parametrize("header", [True, False])
def test_test_rows_keep_their_own_ids(ids, header):
    saved(CLEAN)
    saved(text(frame(labels=ids[::-1], name="key"), header=header, index=True), "test.csv")
    write_csv("sample_submission.csv", ["key", "guess"], [(i, "") for i in ids])
    write_csv("solution.csv", ["key", "guess"], zip(ids, LABELS, strict=True))
    competition = load(".")
    assert competition.header == ("key", "guess")
    assert competition.test_ids.tolist() == ids[::-1]
    assert competition.answers.tolist() == list(map(str, LABELS[::-1]))


@pytest.mark.parametrize(
    ("sample_ids", "expected"), [([2, 0, 1], ["0", "1", "2"]), ([50, 7, 9], ["50", "7", "9"])]
)
def test_ids_come_from_the_sample(sample_ids, expected):
    saved(CLEAN)
    saved(text(frame()[NAMES][:3], index=True), "test.csv")
    write_csv("sampleSubmission.csv", ["Id", "Category"], [(i, 0) for i in sample_ids])
    assert load(".").test_ids.tolist() == expected


KEY = pd.DataFrame({"ImageId": range(1, ROWS + 1), "Label": LABELS})


@pytest.mark.parametrize(
    "content",
    [
        text(KEY, index=True),
        text(KEY, header=False),
        text(KEY * 1.0, sep=";", decimal=","),
        text(KEY[["Label", "ImageId"]][::-1]),
        text(KEY.assign(Usage="Public")),
        "Answers, 2024\nRows,60\n" + text(KEY),
        text(KEY[:9]) + text(KEY[9:]),
        text(KEY).replace("\n", ",\n"),
        by_numpy(KEY, delimiter=",", header="ImageId,Label"),
    ],
    ids=range(9),
)
def test_ways_of_saving_answers(content):
    answers = read_answers(saved(content, "solution.csv"))
    assert answers.header == ("ImageId", "Label")
    in_order = answers.labels_for(np.arange(1, ROWS + 1).astype(str), "test.csv")
    assert in_order.tolist() == list(map(str, LABELS))


def test_first_answer_with_a_text_id_is_no_header():
    answers = read_answers(saved("img1.png,cat\nimg2.png,dog\nimg3.png,dog\n"))
    assert answers.labels.tolist() == ["cat", "dog", "dog"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (text(KEY[:20], header=["id", "label"]), "the header is id,label"),
        (text(KEY[:19]), "id 20 is missing"),
        (text(KEY[:21]), "ids to spare"),
        (text(KEY[:20]) + "20,1\n", "line 22: id 20 again"),
        (text(KEY[:20]) + "Total,88\n", "line 22: 'Total'"),
        (text(KEY[:20])[:-2], "line 21: the label is missing"),
        (text(KEY[:20].assign(Label=0.5)), "'0.5' is none of"),
        (CLEAN, "145 columns"),
    ],
    ids=range(8),
)
def test_bad_submission_gets_its_message(content, expected, kaggle_files):
    with pytest.raises(UserError, match=expected):
        check_submission(read_answers(saved(content, "submission.csv")), load("data"))


def test_reloaded_follows_the_files(kaggle_files):
    competition = load("data", transpose=True)
    write_csv("data/sample_submission.csv", ["ImageId", "Digit"], [(i + 1, 0) for i in range(20)])
    fresh = reloaded(competition)
    assert (fresh.header, fresh.fingerprint) == (("ImageId", "Digit"), competition.fingerprint)
    shutil.rmtree("data")
    assert reloaded(competition) is competition
