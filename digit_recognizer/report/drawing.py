"""What all figures share: their style, grids of images, and saving."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core import VERBOSE
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.pictures import Images, to_show
from ..core.progress import note
from .wording import shortened

FIGURES = Path("figures")
BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#d9822b", "#2e8b57", "#c0392b", "#6b7280"


@singledispatch
def figures_of(result: object) -> dict[str, Figure]:
    """A result's figures, by the names of their files."""
    return {}


def literal(text: str) -> str:
    """Users' labels and run names stay text: Matplotlib would read $…$ as a formula."""
    return text.replace("$", r"\$")


def new_figure(title: str, width: float, height: float, columns: int = 1) -> tuple[Figure, Any]:
    # Not pyplot, which needs a display backend and would show each figure in a notebook.
    figure = Figure((width, height), dpi=100, layout="constrained")
    figure.suptitle(literal(title), fontsize=12, fontweight="bold", wrap=True)
    axes = figure.subplots(1, columns)
    for panel in np.atleast_1d(axes):
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def class_ticks(axis: Any, classes: Sequence[str]) -> None:
    shown = range(0, len(classes), math.ceil(len(classes) / 20))
    long = axis.axis_name == "x" and max(map(len, classes)) > 3
    axis.set_ticks(shown, [literal(shortened(classes[i])) for i in shown], rotation=90 * long)


def show_image(axes: Axes, image: np.ndarray, extent: Any = None) -> None:
    """A C×H×W image of values from 0 to 255. Grey ones are drawn as ink on paper."""
    pixels = image.transpose(1, 2, 0) / 255 if len(image) == 3 else image.mean(0)
    axes.imshow(pixels, cmap="gray_r", vmin=0, vmax=255, extent=extent, interpolation="nearest")


def image_grid(
    title: str,
    images: Images,
    captions: Sequence[str] = (),
    *,
    columns: int = 10,
    colours: Sequence[str] = (),
) -> Figure:
    """One mosaic on one set of axes, which draws many times faster than axes for each image."""
    count, channels, height, width = (images := to_show(images)).shape
    captions = ["\n".join(map(shortened, caption.split("\n"))) for caption in captions]
    images = images * (255 / images.max(initial=1))  # some data sets' pixels only reach 16
    rows = max(1, math.ceil(count / columns))
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    gap = max(1, width // 7)
    cell_height, cell_width = height + gap + math.ceil(0.2 * width * lines), width + gap
    paper, tint = (255, 0) if channels == 3 else (0, 12)
    mosaic = np.full((channels, rows * cell_height, columns * cell_width), paper, np.float32)
    inches = 0.9 / cell_width
    figure, axes = new_figure(title, max(0.9 * columns + 0.2, 7), inches * rows * cell_height + 0.5)
    longest = max((len(line) for text in captions for line in text.split("\n")), default=1)
    size = max(4, min(8, 110 / max(longest, 1)))
    for i, image in enumerate(images):
        top, left = i // columns * cell_height, i % columns * cell_width
        mosaic[:, top : top + height, left : left + width] = np.maximum(image, tint)
        if captions:
            axes.text(
                left + width / 2 - 0.5,
                top + height,
                literal(captions[i]),
                ha="center",
                va="top",
                fontsize=size,
                color=colours[i] if colours else "black",
                in_layout=False,
            )
    show_image(axes, mosaic)
    if not count:
        axes.text(0.5, 0.5, "None", ha="center", transform=axes.transAxes, color=GREY)
    axes.set_axis_off()
    return figure


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label outside the default font
        figure.savefig(content, format="png", pil_kwargs={"compress_level": 3})
    return content.getvalue()


def save_figures(figures: Mapping[str, Figure]) -> list[str]:
    """Says what it drew. A folder that cannot be written costs the figures, but not the result."""
    paths = []
    try:
        for name, figure in figures.items():
            paths.append(str(write_atomically(FIGURES / f"{name}.png", png(figure))))
    except UserError as error:
        note(f"No figure is drawn. {error}")
    if len(paths) > 2 and not VERBOSE.get():
        note(f"Drew {len(paths)} figures in {FIGURES}/")
    elif paths:
        note(f"Drew {', '.join(paths)}")
    return paths
