"""Whole numbers, regional forms and what is no digit. The writing here is not the sketches'."""

import contextlib
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from support import digits, real_digits

import digit_recognizer as dr
from benchmarks.handwriting_pages import CONDITIONS, render, side_by_side
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.handwriting import judge
from digit_recognizer.handwriting.filters import highest_near
from digit_recognizer.handwriting.numbers import Character, judged
from digit_recognizer.handwriting.reading import Reader
from digit_recognizer.report.handwriting import readings_figure
from digit_recognizer.store.workspace import open_run

FONT = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"


@pytest.fixture(scope="module")
def reader(trained_once, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("cache")):
        reader = Reader(Predictor(open_run(trained_once / "artifacts/tiny")))
        reader.read(written("2"))
    return reader


def written(text, size=(400, 300), height=60, corner=(40, 40)):
    page = Image.new("L", size, 255)
    ImageDraw.Draw(page).text(corner, text, 0, ImageFont.truetype(FONT, height), spacing=25)
    return page


def drawn(*strokes, page=None):
    page = page or Image.new("L", (300, 240), 255)
    for stroke in strokes:
        ImageDraw.Draw(page).line(stroke, 0, 6, joint="curve")
    return page


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("2027", 2027),
        ("0035", 35),
        ("-42", -42),
        ("3.25", "3.25"),
        ("23    57", "23 57"),
        ("752\n30\n4", "752\n30\n4"),
    ],
)
def test_a_number_is_read_whole_and_in_order(reader, text, label):
    (reading,) = reader.read(written(text))
    assert (reading.label, reading.text) == (label, " ".join(filter(None, text.split(" "))))
    assert reading.confidence == pytest.approx(np.prod([c.confidence for c in reading.characters]))
    assert reading.probabilities is None


def test_sloping_lines_a_tight_crop_and_an_underline(reader):
    sloping = written("23057\n47320").rotate(12, Image.Resampling.BILINEAR, fillcolor=255)
    underlined = drawn([(30, 112), (210, 112)], page=written("2027"))
    pages = [sloping, written("2027").crop((43, 48, 190, 100)), underlined]
    assert [reading.text for reading in reader.read(pages)] == ["23057\n47320", "2027", "2027"]


def test_no_1_is_erased_as_a_rule_from_a_line_without_margins(reader):
    pixels, labels = real_digits()
    twos, ones = (pixels[labels == digit].reshape(-1, 28, 28) for digit in (2, 1))
    lines = []
    for row, gap in ((10, 0), (12, 0), (0, 28), (43, 28)):
        spaced = [np.pad(d, [(0, 0), (0, gap)]) for d in (twos[row], twos[row + 8], ones[row])]
        line = Image.fromarray(np.hstack(spaced)).resize((12 * (28 + gap), 112))
        line = line if gap else line.crop(line.point(lambda grey: grey > 128).getbbox())
        lines.append(line.point(lambda grey: 255 - grey))
    assert [len(reading.characters) for reading in reader.read(lines)] == [3] * 4


@pytest.mark.parametrize("degrees", [0, 5])
def test_the_walls_of_a_row_of_boxes_are_not_ones(reader, degrees):
    page = written("2  0  2  7")
    for left in range(21, 300, 76):
        ImageDraw.Draw(page).rectangle((left, 25, left + 76, 125), outline=0, width=2)
    assert reader.read(page.rotate(degrees, fillcolor=255))[0].label == 2027


def test_a_number_on_ruled_paper_has_its_four_digits(reader):
    number = side_by_side(real_digits()[0][:4].reshape(4, 28, 28))
    Path("page").write_bytes(render(number, CONDITIONS["ruled paper"], np.random.default_rng(0)))
    assert [c.status for c in reader.read("page")[0].characters] == ["ok"] * 4


def test_boxes_are_in_the_pixels_of_the_file_as_it_stands_upright(reader):
    page = written("20", (4200, 1500), 600, (1000, 300))
    labels, _ = ndimage.label(np.asarray(page.reduce(4)) < 128)
    boxes = sorted((x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels))
    exif = Image.Exif()
    exif[0x0112] = 6
    page.rotate(90, expand=True).save("large.jpg", exif=exif)
    found = [character.box for character in reader.read("large.jpg")[0].characters]
    assert np.array(found) == pytest.approx(4 * np.array(boxes), abs=12)


def test_touching_digits_are_split_and_said_to_be(reader):
    page = written("2   5")
    ImageDraw.Draw(page).text((105, 40), "0", 0, ImageFont.truetype(FONT, 60))
    readings = reader.read(page)
    assert readings[0].label == 205
    assert [c.status for c in readings[0].characters] == ["ok", "split", "split"]
    assert "(touching digits were split)" in str(readings)


def test_what_cannot_be_split_is_flagged():
    chances = np.r_[np.full(10, 1e-4), 0.1, 0.899]
    character = judged(Character((0, 0, 9, 9), np.zeros(1), doubt=1), np.full(10, 0.1), chances)
    assert (character.status, character.label) == ("touching", None)


def test_regional_forms_and_digits_in_pieces(reader):
    one = drawn([(85, 160), (178, 42), (165, 200)])
    crossed_seven = drawn([(100, 52), (190, 45), (140, 200)], [(120, 128), (200, 120)])
    loose_five = drawn(
        [(122, 70), (116, 118), (160, 116), (182, 150), (165, 190), (110, 196)],
        [(135, 52), (200, 46)],
    )
    assert [r.label for r in reader.read([one, crossed_seven, loose_five])] == [1, 7, 5]


def test_the_judge_overrules_the_network_but_not_on_an_image_like_its_own_rows():
    sure_of_seven, sure_of_one = np.eye(10)[7], np.eye(12)[1] + 1e-4
    as_it_came = Character((0, 0, 28, 28), np.zeros(1), label=7, confidence=0.99)
    redrawn = Character((0, 0, 28, 28), np.zeros(1), label=7, confidence=0.99, doubt=1)
    assert judged(as_it_came, sure_of_seven, sure_of_one + np.eye(12)[7] / 1000) == as_it_came
    assert judged(redrawn, sure_of_seven, sure_of_one).label == 1


def test_letters_and_doodles_get_no_label(reader):
    star = drawn([(150, 30), (105, 200), (230, 95), (70, 95), (195, 200), (150, 30)])
    readings = reader.read([star, *(written(letter, height=150) for letter in "AEKMWX")])
    assert {(r.status, r.label, r.confidence) for r in readings} == {("not a digit", None, None)}
    assert readings[0].probabilities.sum() == pytest.approx(1)


def test_a_number_with_a_letter_in_it_in_words_json_and_figure(reader):
    readings = reader.read(written("20K7"))
    assert str(readings) == "picture 1  20?7  unclear: ? stands for something that is not a digit"
    (result,) = dr.as_json(readings)
    assert (result["label"], result["text"]) == (None, "20?7")
    assert [character["label"] for character in result["characters"]] == [2, 0, None, 7]
    assert readings_figure(readings).axes[0].texts[1].get_text() == "20?7\n(unclear)"


def test_grain_does_not_become_ink_in_a_tiny_picture(reader):
    two = drawn([(90, 80), (140, 45), (195, 80), (95, 195), (205, 195)]).crop((30, 0, 270, 240))
    small = np.asarray(two.resize((28, 28))) * 0.38 + 88
    pictures = [small, *(small + np.random.default_rng(0).normal(0, 7, (4, 28, 28)))]
    clean, *grainy = reader.read(Image.fromarray(picture.astype(np.uint8)) for picture in pictures)
    for reading in grainy:
        assert reading.label == 2
        assert reading.characters[0].box == pytest.approx(clean.characters[0].box, abs=1)


@pytest.mark.usefixtures("undrawn")
def test_the_judge_is_fitted_once_and_again_if_its_file_is_damaged(trained, monkeypatch):
    written("2027").save("year.png")
    assert digits("predict", "year.png", "--json").json[0]["label"] == 2027
    monkeypatch.setattr(judge, "touching", lambda *_: 1 / 0)
    assert dr.read_handwriting("tiny", "year.png")[0].label == 2027
    next(Path("artifacts/.cache/handwriting").iterdir()).write_bytes(b"PK")
    with pytest.raises(ZeroDivisionError):
        dr.read_handwriting("tiny", "year.png")


def test_other_signs_that_are_labelled_0_to_9_get_no_judge():
    images, labels = (array[:300] for array in real_digits())
    assert judge.judge_of(images.reshape(-1, 28, 28).swapaxes(1, 2), labels) is None


@pytest.mark.parametrize("window", [1, 3, 11, 41])
def test_the_fast_filter_agrees_with_scipy(window):
    values = np.random.default_rng(0).random((17, 30))
    assert np.array_equal(highest_near(values, window), ndimage.maximum_filter(values, window))
