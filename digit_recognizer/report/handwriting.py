"""What was read from users' pictures: in words, as JSON and as a figure."""

import base64
import html
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..core import as_html, describe
from ..datasets.targets import shared_start
from ..handwriting.reading import THUMBNAIL, Reading, Readings
from .drawing import ORANGE, figures_of, image_grid, png
from .json_values import as_json

MOST_DRAWN = 40
_UNSURE = 0.9
_LINE = 13  # characters that fit under a tile
_BACKDROP = "#e5e7eb"


def _percent(confidence: float) -> str:
    # No number of held-out rows supports a rounded 100.0%.
    return ">99.9%" if confidence > 0.999 else f"{confidence:.1%}"


def _outcome(reading: Reading, form: str = "{}  {}") -> str:
    if reading.confidence is None:
        return reading.status
    return form.format(reading.label, _percent(reading.confidence))


@describe.register
def describe_readings(readings: Readings) -> str:
    width = max((len(reading.file) for reading in readings), default=0)
    lines = [f"{reading.file:<{width}}  {_outcome(reading)}" for reading in readings]
    if not readings.is_calibrated:
        lines.append("Confidence is uncalibrated: the run trained on all rows, and held none out.")
    errors = [reading.error for reading in readings if reading.error]
    return "\n".join(lines + errors)


@as_json.register
def _json(readings: Readings) -> list[dict]:
    keys = "file", "label", "confidence", "status", "error"
    return [
        {key: getattr(reading, key) for key in keys} | {"calibrated": readings.is_calibrated}
        for reading in readings
    ]


@figures_of.register
def _figures(readings: Readings) -> dict[str, Figure]:
    return {"predictions": readings_figure(readings)} if any(r.thumbnail for r in readings) else {}


@as_html.register
def _html(readings: Readings) -> str:
    content = base64.b64encode(png(readings_figure(readings))).decode()
    return (
        f"<pre>{html.escape(describe_readings(readings))}</pre>"
        f'<img alt="Each picture, and what the network saw" src="data:image/png;base64,{content}">'
    )


def readings_figure(readings: Readings) -> Figure:
    """Pairs of original and network input. Of too many, the least confident are drawn."""
    opened = [reading for reading in readings if reading.thumbnail]
    title = "Each picture, and what the network saw"
    if len(opened) > MOST_DRAWN:
        title += f": the {MOST_DRAWN} least confident of {len(opened):,}"
        opened = sorted(opened, key=lambda reading: reading.confidence or 0)[:MOST_DRAWN]
    # Some data sets' pixels end at 16, which would show as black.
    peak = max([1, *(int(reading.seen.max()) for reading in opened if reading.seen is not None)])
    tiles, captions, colours = [], [], []
    for reading, name in zip(opened, _short_names([r.file for r in opened]), strict=True):
        seen = None
        if reading.seen is not None:
            pixels = reading.seen.transpose(1, 2, 0) if len(reading.seen) == 3 else reading.seen[0]
            seen = Image.fromarray(np.rint(pixels * (255 / peak)).astype(np.uint8))
        tiles += [_tile(reading.thumbnail), _tile(seen)]
        captions += [f"{name[:_LINE]}\n{name[_LINE:]}", _outcome(reading, "{}\n({})")]
        colours += ["black", ORANGE if (reading.confidence or 0) < _UNSURE else "black"]
    images = np.array(tiles).reshape(-1, THUMBNAIL, THUMBNAIL, 3).transpose(0, 3, 1, 2)
    columns = min(10, max(2, len(tiles)))
    figure = image_grid(title, images, captions, columns=columns, colours=colours)
    # One or two pairs would leave no room for the title.
    figure.set_size_inches(figure.get_size_inches() * max(1, 5 / figure.get_figwidth()))
    return figure


def _short_names(files: list[str]) -> list[str]:
    """Of two lines at most. Where names would read alike, the part of the path that differs."""
    room = 2 * _LINE
    names = [Path(file).name for file in files]
    names = [n if len(n) <= room else f"{n[: _LINE - 1]}…{n[-_LINE:]}" for n in names]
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


def _tile(picture: Image.Image | None) -> np.ndarray:
    tile = Image.new("RGB", (THUMBNAIL, THUMBNAIL), _BACKDROP)
    if picture:
        inner = THUMBNAIL - 2  # the rest is a frame, which white paper needs
        scale = inner / max(picture.size)
        width, height = (max(1, round(side * scale)) for side in picture.size)
        method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BICUBIC
        corner = (THUMBNAIL - width) // 2, (THUMBNAIL - height) // 2
        tile.paste(picture.resize((width, height), method), corner)
    return np.asarray(tile)
