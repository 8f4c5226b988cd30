"""The files that go with a training table: finding them, and their ids and answers."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import write_competition, write_csv
from tables import (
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

from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.forms import check_submission
from digit_recognizer.datasets.loading import load
from digit_recognizer.datasets.submissions import read_answers
from digit_recognizer.stats.metrics import ACCURACY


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
        task = load(source)
        assert task.fingerprint == load("data").fingerprint
        assert task.answers.tolist() == list(map(str, LABELS[40:]))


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


def test_folder_of_many_data_sets_is_given_by_its_training_file(capsys):
    for name in ("digits-train", "digits-test", "letters-train", "letters-test"):
        saved(text(frame(NOISE if "digits" in name else DIGITS)), f"emnist-{name}.csv")
    assert "Give --data the training file" in message(".")
    task = load("emnist-letters-train.csv")
    np.testing.assert_array_equal(task.test_images.reshape(ROWS, -1), DIGITS)
    assert "--transpose" in capsys.readouterr().err


def test_cut_between_lines(kaggle_files, capsys):
    saved(b"".join(kaggle_files["test.csv"].splitlines(keepends=True)[:-1]), "data/test.csv")
    sample = Path("data", "sample_submission.csv")
    assert f"test.csv: 19 rows, but {sample} has 20" in message("data")
    saved(text(frame().sort_values("label")[:50]))
    assert load(saved(CLEAN, "test.csv").parent).answers is not None
    assert "not cut short" in capsys.readouterr().err


@pytest.mark.parametrize("placeholder", ["", "?", 0, -1, np.nan])
@pytest.mark.parametrize("header", [True, False])
def test_placeholder_labels_are_no_answer_key(placeholder, header):
    saved(text(header=header))
    saved(text(frame(labels=placeholder), header=header), "test.csv")
    task = load(".")
    assert task.answers is None
    np.testing.assert_array_equal(task.test_images, task.train_images)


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
    task = load(".")
    assert task.header == ("key", "guess")
    assert task.test_ids.tolist() == ids[::-1]
    assert task.answers.tolist() == list(map(str, LABELS[::-1]))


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
        check_submission(
            read_answers(saved(content, "submission.csv")).checked(), load("data"), ACCURACY
        )


def test_probabilities_in_place_of_labels_are_refused_without_a_sample_too(kaggle_files):
    for name in ("sample_submission.csv", "solution.csv"):
        Path("data", name).unlink()
    table = pd.DataFrame(0.1, range(1, 21), range(10)).rename_axis("ImageId")
    with pytest.raises(UserError, match="the header is ImageId,0,1"):
        check_submission(read_answers(saved(table.to_csv(), "own.csv")), load("data"), ACCURACY)


def load_labels(labels, sample=()):
    saved(text(frame(np.resize(DIGITS, (len(labels), 144)), labels)))
    if sample:
        write_csv("sample_submission.csv", ["id", "label"], enumerate(sample))
    return load(".")


NUMBERS, WORDS = list("0123456789") * 12, ["cat", "dog", "owl"] * 30


@pytest.mark.parametrize(
    ("labels", "strays", "sample"),
    [
        (NUMBERS, ["NA"] * 30, ()),
        (NUMBERS, ["unsure"] * 30, ()),
        (NUMBERS, ["?", "O", "O", "seven"], ()),
        (NUMBERS, ["?", "NA", "unknown"] * 15, ()),
        ([*NUMBERS, "7.0"], ["?"], ()),
        (NUMBERS, ["3.5"], ()),
        (NUMBERS, ["NA"] * 240, ["NA", "NA"]),
        (NUMBERS, ["-"] * 12 + ["?"] * 3, ()),
        (NUMBERS, ["?", "skip", "blank"] * 12, "00"),
        (NUMBERS, ["skip"] * 12, "00"),
        (NUMBERS, ["77"], NUMBERS),
        (WORDS, ["?", "3", "nan"], ()),
        (WORDS, ["catt"], WORDS),
    ],
)
def test_labels_that_are_no_class_are_named(labels, strays, sample):
    with pytest.raises(UserError, match=f"line {len(labels) + 2}") as caught:
        load_labels(labels + strays, sample)
    assert all(f"{name!r} ({strays.count(name)} of" in str(caught.value) for name in strays)


@pytest.mark.parametrize(
    ("labels", "sample"),
    [
        ([*WORDS, "none", "none"], ["cat"]),
        ([*WORDS, "none"], ()),
        ([*NUMBERS, *"+" * 12], "00"),
        ([*NUMBERS, *"X" * 12], ()),
        ([*NUMBERS, *"ABO" * 12, "Q"], "00"),
        ([*NUMBERS, "NA"], ["0", "NA"]),
        ([*NUMBERS, "11"], "00"),
        ([*NUMBERS, *["add", "sub", "mul"] * 12], "00"),
        (["normal"] * 90 + list("123") * 6, ()),
    ],
)
def test_rare_and_mixed_classes_are_classes(labels, sample):
    assert set(load_labels(labels, sample).classes) == set(labels)


@pytest.mark.parametrize("options", [{"index": True}, {"index": True, "header": False}])
@pytest.mark.parametrize("first", [0, 1])
def test_a_reordered_test_file_is_put_back_by_its_index(kaggle_files, options, first):
    clean, test = load("data"), pd.read_csv("data/test.csv")
    saved(
        text(test.set_axis(test.index + first).sample(frac=1, random_state=0), **options),
        "data/test.csv",
    )
    assert load("data").fingerprint == clean.fingerprint
    assert load("data").test_ids.tolist() == clean.test_ids.tolist()


@pytest.mark.parametrize(
    "name", ["submission_sample", "sample", "SampleSub", "example-submission", "submission_format"]
)
def test_a_sample_by_another_name_is_followed(name):
    write_competition("data", DIGITS, LABELS, test_rows=20, key=False)
    Path("data/sample_submission.csv").unlink()
    assert "No sample submission" in load("data").form_note
    write_csv(f"data/{name}.csv", ["Key", "Digit"], [(100 + i, 0) for i in range(20)])
    task = load("data")
    assert (task.header, task.test_ids[0], task.form_note) == (("Key", "Digit"), "100", "")


def test_a_test_file_that_was_shuffled_twice_is_put_back_by_its_first_index(kaggle_files):
    clean = load("data")
    for seed in range(2):
        pd.read_csv("data/test.csv").sample(frac=1, random_state=seed).to_csv("data/test.csv")
    assert load("data").fingerprint == clean.fingerprint


def test_a_sample_of_the_images_is_no_sample_submission(kaggle_files):
    Path("data/sample_submission.csv").unlink()
    saved(CLEAN, "data/sample.csv")
    assert load("data").header == ("ImageId", "Label")
