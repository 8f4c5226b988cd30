"""The recipes that come with the product."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import UserError
from .recipe import Recipe

_QUICK = Recipe(
    name="quick",
    layers="16k5pv,32v,48v,64sv,dense128",
    size=22,
    crop=0.005,
    identity_init=True,
    bn_rows=4096,
    epochs=5,
    min_steps=300,
    focus=0.95,
    optimizer="muon",
    lr=0.01,
    beta2=0.99,
    weight_decay=0.02,
    warmup=0.05,
    anneal="linear",
    cycle_momentum=False,
    shear=0.15,
    elastic=0.025,
)
_STANDARD = replace(
    _QUICK,
    name="standard",
    layers="24p,32,32p,64,96,avg,dense128",
    size=24,
    epochs=7,
    min_steps=600,
    focus=0.8,
    label_smoothing=0.15,
)

# Parts of `best`. Their networks and augmentation differ, so that their mistakes do too.
_LONG = replace(
    _STANDARD, name="best-long", block="bn-silu", epochs=10, rotate=15.0, shift=0.12, gamma=2.0
)
_DEEP = replace(
    _STANDARD,
    name="best-deep",
    layers="16,24p,48,48p,96,96,avg,dense128",
    block="bn-silu",
    epochs=6,
)
_FLAT = replace(
    _STANDARD,
    name="best-flat",
    layers="24k5p,32,48p,64,64v,dense128",
    block="bn-silu",
    epochs=10,
    rotate=15.0,
    zoom=0.15,
    elastic=0.04,
)

# The classic systems, with Keras's defaults where their write-ups are silent.
_KERAS = Recipe(
    block="relu",
    size=28,
    standardise="none",
    init="glorot",
    bn_momentum=0.01,
    epochs=20,
    batch_size=32,
    keep="last",
    label_smoothing=0.0,
    optimizer="adam",
    lr=0.001,
    weight_decay=0.0,
    schedule="constant",
)
_UNSTABLE = replace(
    _KERAS,
    name="plateau-cnn-unstable",
    layers="32v,pool,64v,pool,128v,dense128,drop0.5",
    block="relu-bn",
    epochs=10,
    validate=True,
)
_PLATEAU = replace(
    _UNSTABLE,
    name="plateau-cnn",
    epochs=20,
    validate=False,
    patience=5,
    keep="best",
    schedule="plateau",
    rotate=5.0,
    zoom=0.05,
    shift=0.05,
)
_DENSE_AUGMENTED = replace(_KERAS, name="dense-augmented", layers="dense512,dense256,dense128")
_DENSE = replace(_DENSE_AUGMENTED, name="dense", rotate=0.0, zoom=0.0, shift=0.0, tta="shifts")
_SMALL = replace(_KERAS, name="small-cnn", layers="32vp,64vp,64v,dense128,drop0.5")
_GAMMA = replace(
    _KERAS,
    name="gamma-cnn",
    layers="32vp,dense100",
    standardise="both",
    init="he",
    epochs=10,
    keep="best",
    optimizer="sgd",
    lr=0.01,
    momentum=0.0,
    schedule="plateau",
    plateau_on="accuracy",
    plateau_epochs=3,
    gamma=1.5,
    originals=0.5,
)
_DEOTTE = replace(
    _KERAS,
    name="deotte-cnn",
    layers="32v,32v,32k5s,drop0.4,64v,64v,64k5s,drop0.4,128k4v,drop0.4",
    block="relu-bn",
    epochs=30,
    batch_size=64,
    schedule="exponential",
    lr_floor=0.215,  # 0.95 an epoch
)
_NUMPY_CNN = Recipe(
    name="numpy-cnn",
    layers="1k5v",
    block="relu",
    engine="numpy",
    size=28,
    init="he",
    epochs=5,
    keep="last",
    label_smoothing=0.0,
    optimizer="sgd",
    lr=0.02,
    weight_decay=0.0,
    schedule="constant",
    rotate=0.0,
    zoom=0.0,
    shift=0.0,
    tta="shifts",
)
_NUMPY_MLP = replace(
    _NUMPY_CNN,
    name="numpy-mlp",
    layers="dense1024",
    block="sigmoid",
    init="glorot",
    epochs=30,
    average=0.36,  # epochs 20 to 30
    lr=0.15,
    weight_decay=0.0001,
    schedule="exponential",
    lr_floor=0.401,  # 0.97 an epoch
    shift=0.0714,  # 2 pixels of 28
)

_WITH_PURPOSES = [
    (_QUICK, "Trying ideas; the demo's default"),
    (_STANDARD, "Submitting; the default"),
    (_LONG, "A part of best: longer, with strokes thickened and thinned"),
    (_DEEP, "A part of best: deeper, starting at full resolution"),
    (_FLAT, "A part of best: a dense head, and more distortion"),
    (Recipe(name="onecycle-cnn"), "The reference: a usual Kaggle notebook"),
    (_PLATEAU, "Gentle augmentation, a plateau schedule, early stopping"),
    (_UNSTABLE, "Its first draft: a constant rate, reported to collapse"),
    (_DENSE, "The first network of most courses"),
    (_DENSE_AUGMENTED, "The same with augmentation"),
    (_SMALL, "The first CNN of most courses"),
    (_GAMMA, "One convolution, with gamma augmentation"),
    (_NUMPY_MLP, "Backpropagation by hand, with weight averaging"),
    (_NUMPY_CNN, "One kernel, by hand"),
    (_DEOTTE, "A member of Chris Deotte's Kaggle ensemble"),
]
RECIPES = {recipe.name: recipe for recipe, _ in _WITH_PURPOSES}
PURPOSES = {recipe.name: purpose for recipe, purpose in _WITH_PURPOSES}
BLENDS = {"best": ["best-long", "best-deep", "best-flat", "standard"]}


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        known = ", ".join([*RECIPES, *BLENDS])
        raise UserError(f"--recipe {name}: there is no such recipe. Give {known}.")
    return RECIPES[name]


def origin(recipe: Recipe, parts: Sequence[Recipe] = ()) -> tuple[str, dict[str, Any]]:
    """A named recipe, and the settings that turn it into this one. A named blend has `parts`."""
    if parts:
        shared = {k: v for part in parts for k, v in part.settings(RECIPES[part.name]).items()}
        if "epochs" in shared:  # which, given alone, turns min_steps off
            shared["min_steps"] = parts[0].min_steps
        return recipe.name, shared
    base = RECIPES.get(recipe.name, RECIPES["onecycle-cnn"])
    changes = recipe.settings(unlike=base.with_model(recipe.model) if recipe.model else base)
    if "epochs" in changes:
        changes["min_steps"] = recipe.min_steps
    if changes.get("min_steps") == 0:
        del changes["min_steps"]
        changes["epochs"] = recipe.epochs
    return base.name, changes
