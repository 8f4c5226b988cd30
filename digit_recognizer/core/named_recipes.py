"""The recipes that come with the product, each as the settings that a user would type."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .errors import UserError
from .recipe import Recipe, typed_as

RECIPES: dict[str, Recipe] = {}
PURPOSES: dict[str, str] = {}
BLENDS = {
    "best": ["best-long", "best-deep", "best-flat", "standard"],
    "photo-best": ["photo-large", "photo-standard", "photo-tuned"],
    "small-best": ["small-large", "small-standard", "small-tuned"],
}
LEVELS = ("quick", "standard", "best")
LARGEST_ADAPTED = 32
GENTLE: dict = {"rotate": 0, "zoom": 0, "shift": 0.04, "shear": 0, "elastic": 0}
_ONLY_FROM_SCRATCH = {"layers", "block", "engine"}


def _add(name: str, purpose: str, base: Recipe, settings: str = "") -> Recipe:
    changes = dict(setting.split("=") for setting in settings.split())
    RECIPES[name], PURPOSES[name] = replace(base.changed(changes), name=name), purpose
    return RECIPES[name]


_QUICK = _add(
    "quick",
    "Trying ideas; the demo's default",
    Recipe(),
    """layers=16k5pv,32v,48v,64sv,dense128 size=22 crop=0.005 identity_init=true bn_rows=4096
    epochs=5 min_steps=300 focus=0.95 focus_tries=3 warmup=0.05 anneal=linear cycle_momentum=false
    optimizer=muon lr=0.01 beta2=0.99 weight_decay=0.02 shear=0.15 elastic=0.025""",
)
_STANDARD = _add(
    "standard",
    "Submitting; the default",
    _QUICK,
    """layers=24p,32,32p,64,96,avg,dense128 size=24 epochs=7 min_steps=600 focus=0.8
    label_smoothing=0.15""",
)

# Parts of `best`. Their networks and augmentation differ, so that their mistakes do too.
_PART = replace(_STANDARD, block="bn-silu", epochs=10)
_add(
    "best-long",
    "A part of best: longer, with strokes thickened and thinned",
    _PART,
    "rotate=15 shift=0.12 gamma=2",
)
_add(
    "best-deep",
    "A part of best: deeper, starting at full resolution",
    replace(_PART, layers="16,24p,48,48p,96,96,avg,dense128", epochs=6),
)
_add(
    "best-flat",
    "A part of best: a dense head, and more distortion",
    _PART,
    "layers=24k5p,32,48p,64,64v,dense128 rotate=15 zoom=0.15 elastic=0.04",
)
_add("onecycle-cnn", "The reference: a usual Kaggle notebook", Recipe())

# What the three levels resolve to for photos, and for small colour images such as CIFAR's.
_DINO, _CONVNEXT = "vit_small_patch14_dinov2.lvd142m", "convnext_tiny.fb_in22k"
_FROZEN = Recipe(backbone=f"{_DINO}+{_CONVNEXT}", tta="none", keep="last")
_LARGE = replace(_FROZEN, backbone=f"vit_base_patch14_dinov2.lvd142m+{_CONVNEXT}")
_TUNED = Recipe(backbone=_DINO, tune=1, tta="mirror", epochs=2, min_steps=100, batch_size=32)
_TUNED = replace(_TUNED, lr=3e-4, weight_decay=0.05, warmup=0.15, cycle_momentum=False, keep="last")
for _kind, _what, _quick_side, _side in (
    ("photo", "photos", 160, 224),
    ("small", "small colour images", 96, 176),
):
    _add(
        f"{_kind}-quick", f"quick, for {_what}", _FROZEN, f"backbone={_CONVNEXT} size={_quick_side}"
    )
    _add(f"{_kind}-standard", f"standard, for {_what}", _FROZEN, f"size={_side}")
    _add(f"{_kind}-large", f"A part of {_kind}-best: a larger backbone", _LARGE, f"size={_side}")
    _add(f"{_kind}-tuned", f"A part of {_kind}-best: fine-tuned", _TUNED, f"size={_side}")

# The classic systems, with Keras's defaults where their write-ups are silent.
_PLAIN = Recipe(block="relu", size=28, keep="last", label_smoothing=0.0, weight_decay=0.0)
_KERAS = replace(_PLAIN, standardise="none", init="glorot", bn_momentum=0.01, optimizer="adam")
_KERAS = replace(_KERAS, epochs=20, batch_size=32, lr=0.001, schedule="constant")
_STILL = "rotate=0 zoom=0 shift=0 tta=shifts"
_PLATEAU = replace(_KERAS, layers="32v,pool,64v,pool,128v,dense128,drop0.5", block="relu-bn")
_DENSE = replace(_KERAS, layers="dense512,dense256,dense128")
_NUMPY = replace(_PLAIN, layers="1k5v", engine="numpy", optimizer="sgd")
_add(
    "plateau-cnn",
    "Gentle augmentation, a plateau schedule, early stopping",
    _PLATEAU,
    "patience=5 keep=best schedule=plateau rotate=5 zoom=0.05 shift=0.05",
)
_add(
    "plateau-cnn-unstable",
    "Its first draft: a constant rate, reported to collapse",
    _PLATEAU,
    "epochs=10 validate=true",
)
_add("dense", "The first network of most courses", _DENSE, _STILL)
_add("dense-augmented", "The same with augmentation", _DENSE)
_add("small-cnn", "The first CNN of most courses", _KERAS, "layers=32vp,64vp,64v,dense128,drop0.5")
_add(
    "gamma-cnn",
    "One convolution, with gamma augmentation",
    _KERAS,
    """layers=32vp,dense100 standardise=both init=he epochs=10 keep=best optimizer=sgd lr=0.01
    momentum=0 schedule=plateau plateau_on=accuracy plateau_epochs=3 gamma=1.5 originals=0.5""",
)
_add(
    "numpy-mlp",  # averages epochs 20 to 30; its rate falls by 0.97 an epoch; shifts 2 pixels of 28
    "Backpropagation by hand, with weight averaging",
    _NUMPY,
    f"""{_STILL} layers=dense1024 block=sigmoid init=glorot average=0.36 lr=0.15
    weight_decay=0.0001 schedule=exponential lr_floor=0.401 shift=0.0714""",
)
_add(
    "numpy-cnn",
    "One kernel, by hand",
    _NUMPY,
    f"{_STILL} init=he epochs=5 lr=0.02 schedule=constant",
)
_add(
    "deotte-cnn",  # its rate falls by 0.95 an epoch
    "A member of Chris Deotte's Kaggle ensemble",
    _KERAS,
    """layers=32v,32v,32k5s,drop0.4,64v,64v,64k5s,drop0.4,128k4v,drop0.4 block=relu-bn epochs=30
    batch_size=64 schedule=exponential lr_floor=0.215""",
)


def resolved(name: str, kind: str, changes: Mapping[str, object]) -> str:
    """What a level of effort means for this `kind` of images: "photo", "small" or neither."""
    backbone = str(changes.get("backbone", "")).strip().lower()
    if name not in LEVELS or backbone == "none":
        return name
    if not backbone and (not kind or _ONLY_FROM_SCRATCH & set(changes)):
        return name
    is_tuned = name != "best" and str(changes.get("tune", 0)).strip() != "0"
    return f"{kind or 'small'}-{'tuned' if is_tuned else name}"


def is_adaptable(name: str) -> bool:
    return name in (*LEVELS, *BLENDS["best"])


def apart_from_adapt(settings: Mapping[str, object], is_drawn: bool) -> tuple[dict, bool]:
    """The settings that are a recipe's, and whether to adapt."""
    others = dict(settings)
    return others, typed_as(bool, "adapt", others.pop("adapt", not is_drawn))


def adapted(recipe: Recipe, side: int) -> Recipe:
    """For images that are not strokes. Those bear distortion and need no detail; shapes and
    textures do. And where many rows stay hard, dwelling on them does harm.
    """
    if not is_adaptable(recipe.name):
        return recipe
    size = 0 if recipe.model else min(max(side, _STANDARD.size), LARGEST_ADAPTED)
    return recipe.changed(GENTLE | {"gamma": 1, "focus": 0, "size": size})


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
    changes = recipe.settings(unlike=base.with_model(recipe.model))
    if "epochs" in changes:
        changes["min_steps"] = recipe.min_steps
    if changes.get("min_steps") == 0:
        del changes["min_steps"]
        changes["epochs"] = recipe.epochs
    return base.name, changes
