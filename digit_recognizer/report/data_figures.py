"""Figures of the data, before any training."""

import math

import numpy as np
from matplotlib.figure import Figure

from ..analysis.audit import TRAITS, Audit, Preview
from ..stats.scores import marks
from .drawing import BLUE, ORANGE, class_ticks, figures_of, image_grid, new_figure, show_image

MOST_CLASSES_SHOWN = 50


def _overview(audit: Audit) -> Figure:
    is_photographic = audit.task.is_photographic
    figure, panels = new_figure("The training rows", 11, 3.4 + is_photographic, 3 - is_photographic)
    balance, values, constant = panels[0], panels[1], panels[-1]
    balance.bar(range(len(audit.counts)), audit.counts, color=BLUE)
    balance.set(title="Rows in each class")
    balance.locator_params(axis="y", integer=True)
    class_ticks(balance.xaxis, audit.task.classes)
    values.stairs(audit.histogram, fill=True, color=BLUE)
    values.set(title="Pixel values", yscale="log", ylabel="pixels")
    values.minorticks_off()
    if is_photographic:
        return figure
    show_image(constant, np.where(audit.constant_pixels.all(0, keepdims=True), 255, 40))
    constant.set_title(f"{audit.constant_pixels.sum()} constant pixels, in black")
    constant.set_axis_off()
    return figure


def _classes(audit: Audit) -> Figure:
    task, images, captions = audit.task, [], []
    members = marks(task.labels, len(task.classes)).T[:MOST_CLASSES_SHOWN]
    samples = {i: np.resize(np.flatnonzero(own), 9) for i, own in enumerate(members) if own.any()}
    if task.is_photographic:  # whose mean is a blur
        rows = np.hstack([own[:5] for own in samples.values()])
        captions = [task.classes[label] for label in samples for _ in range(5)]
        return image_grid("Samples of each class", task.train_source[rows], captions)
    for label, rows in samples.items():
        images += [audit.class_means[label], *task.train_images[rows]]
        captions += [f"mean {task.classes[label]}"] + [""] * 9
    return image_grid("Each class's mean image, and samples", np.stack(images), captions)


def _shift(audit: Audit) -> Figure:
    figure, panels = new_figure("Do the test images look like the training images?", 12, 2.9, 5)
    for panel, shift, train, test in zip(
        panels, audit.shifts, audit.train_traits, audit.test_traits, strict=True
    ):
        edges = np.histogram_bin_edges(np.hstack([train, test]), min(40, 3 + math.isqrt(len(test))))
        for name, values, colour in (("train", train, BLUE), ("test", test, ORANGE)):
            panel.stairs(np.histogram(values, edges)[0] / len(values), edges, label=name, ec=colour)
        name = f"{shift.trait}, pixels" if shift.trait in TRAITS else shift.trait
        panel.set(xlabel="mean pixel value" if shift.trait == "ink" else name, yticks=[])
        panel.locator_params(axis="x", nbins=4)
    panels[0].legend(frameon=False)
    return figure


@figures_of.register
def _preview(preview: Preview) -> dict[str, Figure]:
    def enlarged(images: np.ndarray) -> np.ndarray:
        """To one size, without smoothing, as a recipe may work at its own resolution."""
        sides = zip(images.shape[2:], preview.originals.shape[2:], strict=True)
        rows, columns = (np.arange(4 * shown) * own // (4 * shown) for own, shown in sides)
        return images[:, :, rows][..., columns]

    tiles = np.vstack([enlarged(preview.originals), enlarged(preview.augmented)])
    recipe = preview.plan.trained[0].recipe
    title = f"Originals (top row), and as the recipe {recipe.name} "
    title += "squeezes them into a square" if recipe.backbone else "crops and augments them"
    return {"augmentation": image_grid(title, tiles, columns=len(preview.originals))}


@figures_of.register
def _audit(audit: Audit) -> dict[str, Figure]:
    odd = audit.least_typical
    names = audit.task.names(audit.task.labels[odd])
    captions = [f"label {name}\nrow {row + 1}" for name, row in zip(names, odd, strict=True)]
    figures = {
        "eda_overview": _overview(audit),
        "eda_classes": _classes(audit),
        "eda_least_typical": image_grid(
            "The images least like their class's mean", audit.task.train_source[odd], captions
        ),
    }
    return figures | ({"eda_shift": _shift(audit)} if audit.shifts else {})
