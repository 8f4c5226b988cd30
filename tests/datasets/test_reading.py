"""However a table was saved, it gives the same data or a message, and never other data."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import write_csv
from tables import (
    CLEAN,
    DIGITS,
    HEADER,
    IMAGES,
    LABELS,
    LINES,
    NAMES,
    NOISE,
    PHOTOS,
    ROWS,
    assert_holds,
    by_numpy,
    edited,
    frame,
    message,
    resaved,
    saved,
    text,
    zipped,
)

from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets import limits, pixels
from digit_recognizer.datasets.loading import load
from digit_recognizer.datasets.submissions import Answers, read_answers

_random = np.random.default_rng(1)


@pytest.fixture(autouse=True)
def several_blocks_a_file(monkeypatch):
    monkeypatch.setattr(pixels, "VALUES_A_BLOCK", 3000)


SHUFFLED_INDEX = _random.permutation(1000)[:ROWS]
WAYS_OF_SAVING = {
    "index": lambda: text(index=True),
    "index saved twice": lambda: resaved(text(index=True), index=True),
    "index of a sample": lambda: text(frame().set_axis(SHUFFLED_INDEX), index=True),
    "index that repeats": lambda: text(frame().set_axis(np.arange(ROWS) % 7), index=True),
    "R's row names": lambda: text(index=True, index_label=False, sep=" ", quoting=2),
    "floats": lambda: text(frame().astype(float)),
    "0 to 1": lambda: text(frame(DIGITS / 255)),
    "0 to 1 rounded": lambda: text(frame(DIGITS / 255), float_format="%.3f"),
    "0 to 1 overshot": lambda: text(frame(DIGITS / 254.9999 - 1e-9)),
    "resampled": lambda: text(frame(abs(DIGITS - _random.uniform(0, 0.4, DIGITS.shape)))),
    "decimal commas": lambda: text(frame(DIGITS / 255, LABELS * 1.0), sep=";", decimal=","),
    "quoted decimal commas": lambda: text(frame(DIGITS / 255), decimal=","),
    "spreadsheet": lambda: "\ufeff" + text(sep=";", lineterminator="\r\n") + ";;;\r\n\r\n",
    "old Mac": lambda: text(lineterminator="\r"),
    "tabs": lambda: text(sep="\t", index=True),
    "all quoted": lambda: text(quoting=1),
    "spaces and quotes": lambda: text(quoting=1).replace(",", ", "),
    "capitals": CLEAN.upper,
    "title": lambda: "Digits, 2024\nRows,60\n\n" + CLEAN,
    "padded title": lambda: "Digits" + "," * 144 + "\n" + "," * 144 + "\n" + CLEAN,
    "sep line": lambda: "sep=;\n" + text(sep=";"),
    "group names": lambda: "answer" + ",image" * 144 + "\n" + CLEAN,
    "code fence": lambda: f"```csv\n{CLEAN}```\n",
    "trailing separators": lambda: CLEAN.replace("\n", ",\n"),
    "trailing, rows only": lambda: HEADER + "".join(LINES).replace("\n", ",\n"),
    "trailing, one row": lambda: CLEAN.replace(LINES[40], LINES[40].replace("\n", ",,\n")),
    "repeated header": lambda: "".join([HEADER, *LINES[:9], "\ufeff", HEADER, *LINES[9:]]),
    "no last line end": CLEAN.rstrip,
    "label last": lambda: text(frame(at=144)),
    "label in the middle": lambda: text(frame(at=70)),
    "label by another name": lambda: text(frame(name="Ziffer").assign(source="scan"), index=True),
    "other columns": lambda: text(frame().assign(id=range(ROWS), writer=LABELS[::-1])),
    "columns sorted as text": lambda: text(frame().sort_index(axis=1)),
    "names across first": lambda: text(frame(names=[f"x{i % 12}y{i // 12}" for i in range(144)])),
    "savetxt": lambda: by_numpy(np.c_[LABELS, DIGITS]),
    "savetxt with names": lambda: by_numpy(np.c_[DIGITS, LABELS], header=" ".join(NAMES) + " y"),
}


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_ways_of_saving_give_the_clean_file(way):
    task = load(saved(WAYS_OF_SAVING[way]()))
    assert_holds(task)
    assert task.fingerprint == load(saved(CLEAN)).fingerprint


WITHOUT_NAMES = {
    "no header": lambda table: text(table, header=False),
    "title": lambda table: "My images\n" + text(table, header=False),
    "index": lambda table: text(table, header=False, index=True),
    "index of a sample": lambda t: text(t.set_axis(SHUFFLED_INDEX), header=False, index=True),
    "trailing separators": lambda table: text(table, header=False).replace("\n", ",\n"),
    "0 to 1": lambda t: text(t.apply(lambda c: c if c.name == "label" else c / 255), header=False),
    "0, 1, 2": lambda table: text(pd.DataFrame(table.to_numpy())),
    "0, 1, 2 and index": lambda table: text(pd.DataFrame(table.to_numpy()), index=True),
    "0, 1, 2 and label": lambda table: text(table).replace("pixel", ""),
    "0, 1, 2 and 0": lambda table: text(table).replace("pixel", "").replace("label", "0"),
    "V1, V2": lambda table: text(table, header=[f"V{i + 1}" for i in range(145)]),
    "first image as header": lambda table: resaved(text(table, header=False)),
    "first image as header, index": lambda table: resaved(text(table, header=False), index=True),
    "first image as header, floats": lambda t: resaved(text(t.astype(float), header=False)),
}


@pytest.mark.parametrize("way", WITHOUT_NAMES)
@pytest.mark.parametrize("at", [0, 144])
def test_values_tell_the_label_where_names_do_not(way, at):
    for images in IMAGES.values():
        assert_holds(load(saved(WITHOUT_NAMES[way](frame(images, at=at)))), images)


@pytest.mark.parametrize("at", [0, 144])
def test_long_file_sorted_by_label(at):
    images, labels = np.tile(DIGITS, (25, 1)), np.repeat([0, 1], 750)
    assert_holds(load(saved(text(frame(images, labels, at=at), header=False))), images, labels)


def test_three_rows_without_a_header():
    assert_holds(load(saved(text(frame(DIGITS[:3], [5, 0, 4]), header=False))), DIGITS[:3], "504")


def test_header_of_a_first_image_whose_label_was_renamed():
    content = edited(resaved(text(header=False)), 1, 0, "label")
    assert_holds(load(saved(content)), DIGITS[1:], LABELS[1:])


def test_first_image_that_is_a_ramp_is_no_header():
    images = np.vstack([np.arange(144), NOISE[1:]])
    labels = LABELS + 1
    assert_holds(load(saved(text(frame(images, labels), header=False))), images, labels)


@pytest.mark.parametrize("images", IMAGES)
def test_unnamed_label_in_the_middle_needs_the_flag(images):
    saved(text(frame(IMAGES[images], at=70), header=False))
    assert "--label-column" in message()
    assert_holds(load("train.csv", label_column="70"), IMAGES[images])


@pytest.mark.parametrize(
    ("flag", "options"),
    [("kind", {}), ("first", {}), ("0", {"header": False}), ("FIRST", {"header": False})],
)
def test_label_column_flag_with_an_unlabelled_test_file(flag, options):
    table = frame(name="kind")
    saved(text(table if options else table.assign(writer=LABELS[::-1]), **options))
    saved(text(table[NAMES], **options), "test.csv")
    task = load(".", label_column=flag)
    assert_holds(task)
    np.testing.assert_array_equal(task.test_images, task.train_images)
    assert task.answers is None


@pytest.mark.parametrize(
    "classes",
    [
        ("-2", "-1", "2", "10"),
        ("007", "7", "010"),
        ("NA", "None", "nan"),
        ("0", "1", "+", "-"),
        ("A", "Y", "a", "y"),
        ("a, b", "a. b", 'say "c"'),
        ("1.0", "1.5", "2.0"),
        ("#", "class2", "class10", "é"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"header": False}, {"sep": ";", "decimal": ","}])
def test_labels_keep_their_spelling_to_the_submission(classes, options):
    labels = np.resize(classes[::-1], ROWS)
    saved(text(frame(DIGITS * 1.0, labels), **options))
    saved(text(frame(DIGITS / 255, labels), **options), "test.csv")
    task = load(".")
    assert_holds(task, labels=labels)
    assert task.classes == classes
    submission = read_answers(
        saved(Answers("", task.header, task.test_ids, task.names(task.labels)).content, "out.csv")
    )
    assert submission.labels.tolist() == task.answers.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("shape", "names", "expected"),
    [
        ("9x16", NAMES, NOISE.reshape(-1, 1, 9, 16)),
        (None, [f"{i // 16 + 1}x{i % 16 + 1}" for i in range(144)], NOISE.reshape(-1, 1, 9, 16)),
        ("3x6x8", [f"{c}{i}" for c in "rgb" for i in range(48)], NOISE.reshape(-1, 3, 6, 8)),
        ("6x8x3", None, NOISE.reshape(-1, 6, 8, 3).transpose(0, 3, 1, 2)),
    ],
)
def test_oblong_and_colour_images(shape, names, expected):
    for name in ("train.csv", "test.csv"):
        saved(text(frame(NOISE, names=names), header=bool(names)), name)
    np.testing.assert_array_equal(load(".", shape=shape).train_images, expected)
    transposed = load(".", shape=shape, transpose=True)
    np.testing.assert_array_equal(transposed.test_images, expected.swapaxes(2, 3))


def test_largest_image_with_quoted_labels():
    images = _random.integers(0, 256, (4, limits.MOST_PIXELS))
    write_csv("train.csv", None, [[f'"{"ab"[i % 2]}"', *row] for i, row in enumerate(images)])
    assert_holds(load("train.csv", shape="3x128x128"), images, "abab")


def test_dim_image_keeps_its_values_and_binary_images_are_stretched():
    images = np.vstack([DIGITS[:-1], DIGITS[-1] > 0])
    assert_holds(load(saved(text(frame(images)))), images)
    assert_holds(load(saved(text(frame((DIGITS > 0) * 1)))), (DIGITS > 0) * 255)


BAD_FILES = {
    "empty": (lambda: "\n", "empty"),
    "header only": (lambda: HEADER, "no rows"),
    "cut in a row": (lambda: CLEAN[:-100], "line 61: .* cut short"),
    "cut at the last comma": (lambda: CLEAN[:-2], "line 61, column pixel143: an empty cell"),
    "cut, no header": (lambda: "".join(LINES)[:-100], "line 60: .* cut short"),
    "cut first row": (lambda: "".join(LINES)[100:], "line 1: .* values where other rows have 145"),
    "long row": (lambda: edited(CLEAN, 40, 5, "0,0"), "line 40: 146 values .* 145"),
    "open quote": (lambda: edited(CLEAN, 40, 0, '"3'), "line 40"),
    "word": (lambda: edited(CLEAN, 40, 5, "x"), "line 40, column pixel4: 'x'"),
    "NaN": (lambda: edited(CLEAN, 40, 5, "nan"), "line 40, column pixel4: 'nan'"),
    "256": (lambda: edited(CLEAN, 40, 5, "256"), "line 40, column pixel4: '256'"),
    "vast": (lambda: edited(CLEAN, 40, 5, "1e99"), "line 40, column pixel4: '1e99'"),
    "wraps to 0": (lambda: edited(CLEAN, 40, 5, "65536"), "line 40, column pixel4: '65536'"),
    "bad corner": (lambda: edited("".join(LINES), 40, -1, "-1"), "line 40, column 145: '-1'"),
    "standardised": (lambda: text(frame((DIGITS - 33.0) / 78)), "line 2, .* standardised"),
    "16 bits": (lambda: text(frame(DIGITS * 257.0)), "line 2, .* scale them"),
    "2 among 0 to 1": (lambda: edited(text(frame(DIGITS / 255)), 40, 5, "2"), "line 40: .* scale"),
    "two scales": (lambda: text(frame(np.r_[DIGITS[:50], DIGITS[50:] / 255])), "line 52: .* scale"),
    "no label": (lambda: edited(CLEAN, 40, 0, ""), "line 40: the label is missing"),
    "NaN label": (lambda: edited(CLEAN, 40, 0, "NaN"), "line 40: 'NaN'"),
    "mistyped label": (lambda: edited(CLEAN, 40, 0, "7?"), "line 40: '7\\?'"),
    "one class": (lambda: text(frame(labels=3)), "every label is '3'"),
    "test file": (lambda: text(frame()[NAMES], index=True), "no label column"),
    "index, no label": (lambda: text(frame()[NAMES], index=True, header=False), "no label column"),
    "two labels": (lambda: text(frame(name="a").assign(b=LABELS)), "'a' and 'b' .* --label-column"),
    "lost column": (lambda: text(frame().iloc[:, :-1]), "143 pixel columns.* --shape"),
    "added pixel": (lambda: text(frame().assign(pixel144=0)), "145 pixel columns"),
    "web page": (
        lambda: "<!DOCTYPE html>\n<html lang=en>\n<p>Sign in, please</p>\n",
        "a web page",
    ),
    "other table": (lambda: "a,b,c,d,kind\n" + "5.1,3.5,1.4,0.2,iris\n" * 9, "not a table of"),
    "binary": (lambda: gzip.compress(CLEAN.encode())[2:], "UTF-8"),
    "zeros at the end": (lambda: CLEAN + "\0" * 999, "line 62: binary"),
    "huge image": (lambda: ("1" + ",0" * 256 * 256 + "\n") * 2, "limit is 49,152"),
    "endless line": (lambda: "0," * limits.LONGEST_LINE, "line 1: .* limit"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_bad_file_gets_its_message(fault):
    content, expected = BAD_FILES[fault]
    with pytest.raises(UserError, match=rf"^train\.csv.*{expected}"):
        load(saved(content()))


def test_cut_inside_the_last_number_is_not_passed_in_silence(capsys):
    load(saved(CLEAN.rstrip()))
    assert not capsys.readouterr().err
    load(saved(text(frame(PHOTOS))[:-2]))
    assert "line 61: the file stops" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["train.csv", "train.csv.gz", "train.zip"])
def test_too_many_rows_are_refused_before_they_are_read(name, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 1500)
    images = _random.integers(0, 256, (3000, 144))
    content = text(frame(images, np.resize(LABELS, 3000)))
    content = edited(content, 1400, 9, "never reached").encode()
    packed = {".gz": lambda c: gzip.compress(c, 1), ".zip": lambda c: zipped({"train.csv": c})}
    assert "the limit is 1,500" in message(
        saved(packed.get(Path(name).suffix, bytes)(content), name)
    )


def test_floats_take_about_a_byte_a_pixel():
    header, rows = text(frame(DIGITS / 255)).split("\n", 1)
    saved(header + "\n" + rows * 100)
    tracemalloc.start()
    try:
        size = load("train.csv").train_images.size
        assert tracemalloc.get_traced_memory()[1] < 4 * size
    finally:
        tracemalloc.stop()
