import io
import struct
import zlib
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage
from support import TINY, digits, real_digits, refusal, write_competition

import digit_recognizer as dr
from benchmarks.handwriting_pages import CONDITIONS, render
from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.picture_file import open_picture
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.handwriting import pictures
from digit_recognizer.handwriting.framing import PlainFraming, StrokeFraming, framing_of
from digit_recognizer.handwriting.numbers import Character
from digit_recognizer.handwriting.reading import Reader, Reading, Readings
from digit_recognizer.report.handwriting import readings_figure
from digit_recognizer.stats.calibration import fit_temperature, with_temperature
from digit_recognizer.store.workspace import open_run

# Strokes in a unit square.
FIVE = [
    [(0.25, 0.05), (0.2, 0.45), (0.55, 0.42), (0.72, 0.65), (0.55, 0.95), (0.15, 0.95)],
    [(0.42, 0.02), (0.85, 0.0)],
]
ONE = [[(0.5, 0.0), (0.5, 1.0)]]
SEVEN = [[(0.15, 0.0), (0.85, 0.0), (0.45, 1.0)]]
SQUARE = [[(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]]


def mnist():
    return real_digits()[0].reshape(-1, 1, 28, 28)


@cache
def framing():
    return framing_of(mnist())


def drawn(strokes, *, size=120, corner=(150, 80), pen=5, ink=0, page=None):
    page = page or Image.new("L", (400, 300), 255)
    for stroke in strokes:
        points = [tuple(point) for point in np.array(stroke) * size + corner]
        ImageDraw.Draw(page).line(points, ink, pen, joint="curve")
    return page


def seen(picture, name="picture.png", **options):
    picture.save(name, **options)
    return framing().apply(open_picture(Path(name), pictures.LONGEST_SIDE))


def assert_alike(image, expected, least=0.9):
    assert image is not None
    # Blurred, as centring by whole pixels may fall either way.
    blurred = [ndimage.gaussian_filter(i[0].astype(float), 1.5).ravel() for i in (image, expected)]
    assert np.corrcoef(blurred)[0, 1] > least


def rendered(digit, condition):
    Path("page").write_bytes(render(digit[0], CONDITIONS[condition], np.random.default_rng(0)))
    return framing().apply(open_picture(Path("page"), pictures.LONGEST_SIDE))


@pytest.mark.parametrize("condition", CONDITIONS)
def test_each_condition_gives_the_digit_back(condition):
    assert_alike(rendered(mnist()[2], condition), mnist()[2], 0.85)


@pytest.mark.parametrize("condition", ["specks and a neighbour", "JPEG noise", "sheet on a table"])
def test_a_photo_of_an_empty_page_is_blank(condition):
    assert rendered(0 * mnist()[0], condition) is None


@pytest.mark.parametrize("pen", [1, 5, 22])
def test_any_pen_lands_in_the_frame_of_mnist_with_its_detached_bar(pen):
    image = seen(drawn(FIVE, pen=pen))[0]
    rows, columns = np.nonzero(image)
    assert np.ptp(rows) + 1 == 20
    assert np.allclose(ndimage.center_of_mass(image), 14, atol=0.6)
    assert 60 < image.sum() / 255 < 160
    assert np.ptp(columns[rows <= rows.min() + 2]) >= 10


@pytest.mark.parametrize("strokes", [ONE, SEVEN, FIVE])
@pytest.mark.parametrize("margin", [0, 4])
def test_a_tight_crop_is_not_taken_for_ruling(strokes, margin):
    page = drawn(strokes, pen=9)
    box = np.add(ImageOps.invert(page).getbbox(), [-margin, -margin, margin, margin])
    if strokes is ONE:
        box += [-10, 0, 10, 0]
    assert_alike(seen(page.crop(tuple(box.tolist()))), seen(page))


@pytest.mark.parametrize("digit", "0123456789")
def test_a_bold_digit_without_any_margin(digit):
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans-Bold.ttf", 150)
    page = Image.new("L", (300, 300))
    ImageDraw.Draw(page).text((150, 150), digit, 255, font, "mm")
    crop, expected = page.crop(page.getbbox()), seen(page)
    assert_alike(seen(crop), expected)
    assert_alike(seen(ImageOps.invert(crop)), expected)


@pytest.mark.parametrize("strokes", [ONE, SEVEN, FIVE, SQUARE])
@pytest.mark.parametrize("degrees", [0, 6])
def test_a_box_around_the_digit_is_dropped(strokes, degrees):
    boxed = drawn(SQUARE, size=190, corner=(115, 45), pen=3, page=drawn(strokes))
    pages = [page.rotate(degrees, fillcolor=255) for page in (boxed, drawn(strokes))]
    assert_alike(seen(pages[0]), seen(pages[1]))


@pytest.mark.parametrize("inside", [[], [[(0, 0.5), (1, 0.5)]], [[(0.47, 0.5), (0.53, 0.5)]]])
def test_a_square_zero_or_eight_is_not_a_box(inside):
    image = seen(drawn(SQUARE + inside))[0]
    assert ndimage.binary_fill_holes(image > 127).sum() > 350


def test_ink_as_bright_as_its_paper():
    page = drawn(FIVE, ink=(255, 0, 0), page=Image.new("RGB", (400, 300), (0, 130, 0)))
    assert_alike(seen(page), seen(drawn(FIVE)))


def test_the_figure_tells_files_apart_and_shows_dim_pixels():
    files = ["a/7.png", "b/7.png", "1_tight_bold.png", "7_tight_bold.png"]
    files += [f"scan_of_the_form_{n}_from_the_first_batch.png" for n in (1, 2)]
    dim, black = np.full((1, 8, 8), 16, np.uint8), Image.new("L", (8, 8))
    one = (Character((0, 0, 8, 8), dim),)
    readings = tuple(Reading(file, "ok", 1, 0.95, None, "1", one, black) for file in files)
    axes = readings_figure(Readings(readings, is_calibrated=True)).axes[0]
    captions = [text.get_text() for text in axes.texts]
    assert len(set(captions[::2])) == len(files)
    assert captions[1] == "1\n(95.0%)"
    mosaic = axes.images[0].get_array()
    assert mosaic[56, 184].min() == mosaic.max()


def test_a_fat_eight_is_not_a_blot():
    page = Image.new("L", (200, 150), 255)
    for top in (30, 65):
        ImageDraw.Draw(page).ellipse((75, top, 125, top + 50), outline=0, width=20)
    assert seen(page) is not None


def test_a_pencilled_one_is_told_from_darker_rules_and_margin():
    page = Image.new("RGB", (400, 300), (225, 222, 210))
    for y in range(10, 300, 40):
        ImageDraw.Draw(page).line([(0, y), (400, y + 12)], (140, 160, 200), 2)
    ImageDraw.Draw(page).line([(180, 0), (172, 300)], (200, 50, 60), 3)
    assert seen(page) is None
    assert_alike(seen(drawn(ONE, page=page, ink=(165, 165, 165), pen=4)), seen(drawn(ONE)))


def test_a_grainy_broken_line_is_kept_whole():
    ink = np.asarray(drawn(SEVEN)) == 0
    ink[::25] = ink[1::25] = ink[2::25] = ink[3::25] = False
    rng = np.random.default_rng(0)
    page = 190 + rng.normal(0, 4, ink.shape) - ink * rng.uniform(0, 110, ink.shape)
    assert_alike(seen(Image.fromarray(page.astype(np.uint8))), seen(drawn(SEVEN)))


@pytest.mark.parametrize("table", [30, 245])
def test_a_small_digit_on_a_small_sheet(table):
    sheet = drawn(SEVEN, size=30, corner=(90, 50), pen=2, page=Image.new("L", (220, 160), 180))
    page = Image.new("L", (500, 400), table)
    page.paste(sheet.rotate(20, Image.Resampling.BILINEAR, True, fillcolor=table), (120, 80))
    upright = page.rotate(-20, Image.Resampling.BILINEAR, fillcolor=table)
    assert_alike(seen(upright), seen(drawn(SEVEN)))
    assert_alike(seen(page), seen(drawn(SEVEN).rotate(20, fillcolor=255)))


def test_every_way_of_storing_a_picture():
    page = drawn(FIVE)
    grey, expected = np.asarray(page), seen(page)
    white_ink = Image.new("LA", page.size, 255)
    white_ink.putalpha(ImageOps.invert(page))
    stored = {
        "16-bit.png": Image.fromarray(grey.astype(np.uint16) * 200 + 5000),
        "float.tif": Image.fromarray(grey.astype(np.float32) / 255),
        "palette.gif": page.convert("P"),
        "1-bit.bmp": page.convert("1"),
        "cmyk.jpg": page.convert("CMYK"),
        "yellow.webp": ImageOps.colorize(page, "yellow", "white"),
        "white-ink.png": white_ink,
    }
    for name, picture in stored.items():
        assert_alike(seen(picture, name), expected, 0.95)
    black_on_clear_black = Image.fromarray(grey // 255).convert("P")
    black_on_clear_black.putpalette([0, 0, 0] * 2)
    assert_alike(seen(black_on_clear_black, transparency=1), expected, 0.95)


def test_mnist_digits_are_left_as_they_are():
    for digit in mnist()[:500]:
        assert np.array_equal(framing().apply(Image.fromarray(digit[0])), digit)
    assert_alike(framing().apply(Image.fromarray(255 - mnist()[2, 0])), mnist()[2])
    moved = np.roll(mnist()[2, 0], 3, 1)
    assert_alike(framing().apply(Image.fromarray(moved)), mnist()[2])


def test_the_frame_is_learnt_from_the_training_images():
    dark_in_a_corner = 255 - np.pad(mnist()[:200], [(0, 0), (0, 0), (0, 12), (0, 12)])
    learnt = framing_of(dark_in_a_corner)
    assert isinstance(learnt, StrokeFraming)
    image = learnt.apply(drawn(FIVE))
    assert image.shape == (1, 40, 40)
    assert_alike(255 - image[:, :28, :28], seen(drawn(FIVE)), 0.98)


def test_shapes_and_photos_are_only_resized():
    shapes = np.zeros((50, 1, 28, 28), np.uint8)
    shapes[..., 2:26, 7:21] = 150
    product = Image.new("RGB", (100, 200), "white")
    product.paste((55, 55, 55), (10, 10, 90, 190))
    image = framing_of(shapes).apply(product)[0]
    assert (image[14, 14], image[14, 2], image[3, 14]) == (200, 0, 200)

    photos = np.random.default_rng(0).integers(0, 256, (50, 3, 16, 16), np.uint8)
    learnt = framing_of(photos)
    assert isinstance(learnt, PlainFraming)
    assert np.array_equal(learnt.apply(Image.fromarray(photos[0].transpose(1, 2, 0))), photos[0])
    assert learnt.apply(product).shape == (3, 16, 16)


def png_claiming(width, height):
    content = io.BytesIO()
    Image.new("L", (1, 1)).save(content, "PNG")
    data = content.getvalue()
    header = data[12:16] + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a picture"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC.*JPEG"),
        (png_claiming(12_000, 11_000), "limit of 120 megapixels"),
        (png_claiming(90_000, 90_000), "limit of 120 megapixels"),
        (png_claiming(50, 50)[:45], "cut short"),
    ],
    ids=["empty", "heic", "large", "huge", "cut"],
)
def test_a_bad_file_gets_its_cause(content, cause):
    Path("photo").write_bytes(content)
    with pytest.raises(UserError, match=f"^photo: .*{cause}"):
        open_picture(Path("photo"), pictures.LONGEST_SIDE)


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 1), (28, 28)])
def test_an_empty_picture_of_any_size_is_blank(size):
    assert seen(Image.new("L", size, 200)) is None
    assert seen(Image.new("RGBA", size)) is None


def test_bad_files_do_not_lose_the_others(trained):
    Path("scans/inner").mkdir(parents=True)
    Path("empty").mkdir()
    drawn(SEVEN).save("scans/inner/seven.PNG")
    drawn([]).save("scans/blank.png")
    for name in ("broken.jpg", "notes.txt", "._seven.png"):
        Path("scans", name).write_text("text")
    outcome = digits("predict", "gone.png", "scans", "empty", "--json", status=2)
    assert [(Path(r["file"]).name, r["status"], r["label"] is None) for r in outcome.json] == [
        ("gone.png", "unreadable", True),
        ("blank.png", "blank", True),
        ("broken.jpg", "unreadable", True),
        ("seven.PNG", "ok", False),
        ("empty", "unreadable", True),
    ]
    assert "gone.png: cannot be read" in outcome.stderr
    assert "holds no pictures" in outcome.stderr
    assert Path("figures/predictions.png").exists()
    assert not Path("submission.csv").exists()


def test_refusals(trained, monkeypatch):
    assert "--output is for the submission" in refusal("predict", "a.png", "--output", "b.csv")
    monkeypatch.setattr(pictures, "MOST_PICTURES", 1)
    assert "limit" in refusal("predict", "a.png", "b.png")


def test_confidence_is_the_test_rows_probability_calibrated(trained):
    run = open_run("tiny")
    Image.fromarray(run.task.test_images[0, 0]).save("1&amp.png")
    raw, temperature = Predictor(run).test_probabilities()[0], fit_temperature(*run.held_out())
    readings = dr.read_handwriting(run, "1&amp.png")
    assert readings[0].label == raw.argmax()
    assert readings[0].confidence == pytest.approx(with_temperature(raw, temperature).max(), 1e-3)
    (in_memory,) = Reader(Predictor(run)).read(Image.open("1&amp.png"))
    assert in_memory.probabilities == pytest.approx(with_temperature(raw, temperature), abs=1e-3)
    before, after = run.oof, with_temperature(run.oof, temperature)
    rows = np.arange(len(run.labels)), run.labels
    assert np.log(after[rows]).mean() > np.log(before[rows]).mean()
    assert "1&amp;amp.png" in readings._repr_html_()


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_single_models_on_transposed_letters(is_calibrated, undrawn):
    labels = np.array(list("abcdefghij"))[real_digits()[1][:260]]
    write_competition("data", mnist()[:260].swapaxes(2, 3).reshape(260, -1), labels)
    digits("train", *TINY, "--transpose", *["--all-rows"] * (not is_calibrated))
    digits("predict")
    expected = [line[-1] for line in Path("submission.csv").read_text().split()[1:9]]
    for row in range(8):
        Image.fromarray(mnist()[200 + row, 0]).save(f"{row}.png")
    outcome = digits("predict", *(f"{row}.png" for row in range(8)), "--json")
    assert [result["label"] for result in outcome.json] == expected
    assert outcome.json[0]["calibrated"] is is_calibrated
    assert ("uncalibrated" in outcome.stderr) is not is_calibrated
