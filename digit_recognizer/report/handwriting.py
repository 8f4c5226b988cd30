"""What was read from users' pictures: in words, as JSON and as a figure."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from ..core import describe
from ..datasets.targets import shared_start
from ..handwriting.reading import LARGE_THUMBNAIL, THUMBNAIL, Reading, Readings
from .drawing import GREEN, ORANGE, RED, figures_of, image_grid
from .json_values import as_json
from .wording import shortened

MOST_DRAWN = 40
_UNSURE = 0.9
_LINE = 13  # characters that fit under a tile
_BACKDROP = "#e5e7eb"
_BOX_COLOURS = {"ok": GREEN, "split": ORANGE, "touching": RED, "not a digit": RED}


def _percent(confidence: float) -> str:
    # No number of held-out rows supports a rounded 100.0%.
    return ">99.9%" if confidence > 0.999 else f"{confidence:.1%}"


def _outcome(reading: Reading, form: str = "{}  {}") -> str:
    text = (reading.text or "").replace("\n", " / ")
    if reading.status == "unclear":
        return form.format(text, reading.status)
    if reading.confidence is None:
        return reading.status
    return form.format(text, _percent(reading.confidence))


def _remark(reading: Reading) -> str:
    statuses = {character.status for character in reading.characters}
    if reading.status == "unclear":
        cause = "digits that touch" if "touching" in statuses else "something that is not a digit"
        return f": ? stands for {cause}"
    return (
        "  (touching digits were split)" if reading.status == "ok" and "split" in statuses else ""
    )


@describe.register
def _words(readings: Readings) -> str:
    width = max((len(reading.file) for reading in readings), default=0)
    lines = [f"{r.file:<{width}}  {_outcome(r)}{_remark(r)}" for r in readings]
    if not readings.is_calibrated:
        lines.append("Confidence is uncalibrated: the run trained on all rows, and held none out.")
    errors = [reading.error for reading in readings if reading.error]
    return "\n".join(lines + errors)


@as_json.register
def _json(readings: Readings) -> list[dict]:
    def values(of: object, *keys: str) -> dict:
        return {key: getattr(of, key) for key in keys}

    return [
        values(reading, "file", "label", "confidence", "status", "error", "text")
        | {
            "calibrated": readings.is_calibrated,
            "characters": [
                values(character, "label", "confidence", "status") | {"box": list(character.box)}
                for character in reading.characters
            ],
        }
        for reading in readings
    ]


@figures_of.register
def _figures(readings: Readings) -> dict[str, Figure]:
    return {"predictions": readings_figure(readings)} if any(r.thumbnail for r in readings) else {}


def readings_figure(readings: Readings) -> Figure:
    """Pairs of original and network input. Of too many, the least confident are drawn."""
    opened = [reading for reading in readings if reading.thumbnail]
    title = "Each picture, and what the network saw"
    if len(opened) > MOST_DRAWN:
        title += f": the {MOST_DRAWN} least confident of {len(opened):,}"
        opened = sorted(opened, key=lambda reading: reading.confidence or 0)[:MOST_DRAWN]
    has_numbers = any(len(reading.characters) > 1 for reading in opened)
    side = LARGE_THUMBNAIL if has_numbers else THUMBNAIL
    # Some data sets' pixels end at 16, which would show as black.
    peak = max([1, *(int(reading.seen.max()) for reading in opened if reading.seen is not None)])
    tiles, captions, colours = [], [], []
    for reading, name in zip(opened, _short_names([r.file for r in opened]), strict=True):
        seen = None
        if reading.seen is not None:
            pixels = reading.seen.transpose(1, 2, 0) if len(reading.seen) == 3 else reading.seen[0]
            seen = Image.fromarray(np.rint(pixels * (255 / peak)).astype(np.uint8))
        tiles += [_tile(_with_boxes(reading), side), _tile(seen, side)]
        captions += [f"{name[:_LINE]}\n{name[_LINE:]}", _outcome(reading, "{}\n({})")]
        colours += ["black", ORANGE if (reading.confidence or 0) < _UNSURE else "black"]
    images = np.array(tiles).reshape(-1, side, side, 3).transpose(0, 3, 1, 2)
    columns = min(4 if has_numbers else 10, max(2, len(tiles)))
    figure = image_grid(title, images, captions, columns=columns, colours=colours)
    if has_numbers:  # a sheet needs larger tiles than a digit
        figure.set_size_inches(max(2.6 * columns, 7), 2.8 * figure.get_figheight() - 0.9)
        for caption in figure.axes[0].texts:
            caption.set_fontsize(13)
    return figure


def _short_names(files: list[str]) -> list[str]:
    """Of two lines at most. Where names would read alike, the part of the path that differs."""
    room = 2 * _LINE
    names = [shortened(Path(file).name, room) for file in files]
    short = []
    for file, name in zip(files, names, strict=True):
        rivals = [f for f, n in zip(files, names, strict=True) if n == name and f != file]
        if not rivals:
            short.append(name)
            continue
        differs = max(len(shared_start([file, rival])) for rival in rivals)
        start = max(0, min(differs - _LINE, len(file) - room + 1))
        part = "…" * (start > 0) + file[start:]
        short.append(part if len(part) <= room else f"{part[: room - 1]}…")
    return short


def _with_boxes(reading: Reading) -> Image.Image | None:
    if not reading.thumbnail or len(reading.characters) < 2:
        return reading.thumbnail
    draw = ImageDraw.Draw(picture := reading.thumbnail.convert("RGB"))
    for character in reading.characters:
        box = [edge * picture.width / reading.size[0] for edge in character.box]
        draw.rectangle(box, outline=_BOX_COLOURS[character.status], width=1)
    return picture


def _tile(picture: Image.Image | None, side: int) -> np.ndarray:
    tile = Image.new("RGB", (side, side), _BACKDROP)
    if picture:
        inner = side - 2  # the rest is a frame, which white paper needs
        scale = inner / max(picture.size)
        width, height = (max(1, round(length * scale)) for length in picture.size)
        method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BICUBIC
        corner = (side - width) // 2, (side - height) // 2
        tile.paste(picture.resize((width, height), method), corner)
    return np.asarray(tile)
