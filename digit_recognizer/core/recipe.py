"""Recipes: everything about one training, as a value."""

import difflib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from .errors import UserError
from .layers import parse_layers

# Their value can be a user's own code, as name@source-hash.
CODE_SETTINGS = ("loss", "augment", "optimizer")
_POSITIVE = r"(?=[\d.]*[1-9])\d*\.?\d+"


def _number(default: float, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _choice(*options: str) -> Any:
    return field(default=options[0], metadata={"options": options})


@dataclass(frozen=True)
class Network:
    layers: str = "32,32,pool,64,64,pool,128,128,avg,dense128,drop0.3"
    model: str = ""  # a user's own network, as name@source-hash, in place of `layers`
    block: str = _choice("bn-relu", "bn-silu", "relu-bn", "relu", "sigmoid")
    engine: str = _choice("torch", "numpy")
    size: int = _number(0, 0, 1024)
    crop: float = _number(0.0, 0, 0.5)
    standardise: str = _choice("dataset", "image", "both", "none")
    init: str = _choice("torch", "glorot", "he")
    identity_init: bool = False
    bn_momentum: float = _number(0.1, 1e-4, 1)
    bn_rows: int = _number(0, 0)


@dataclass(frozen=True)
class Backbone:
    backbone: str = ""  # timm's names or folders, joined by +
    tune: int = _number(0, -1, 1000)  # how many of its last blocks train: 0 is frozen, -1 is all
    ridge: float = _number(0.05, 1e-4, 1000)
    landmarks: int = _number(4096, 2, 16_384)


@dataclass(frozen=True)
class Augmentation:
    rotate: float = _number(10.0, 0, 180)
    zoom: float = _number(0.1, 0, 0.9)
    shift: float = _number(0.1, 0, 0.5)
    shear: float = _number(0.0, 0, 0.9)
    elastic: float = _number(0.0, 0, 0.5)
    gamma: float = _number(1.0, 1, 10)
    flip: str = _choice("none", "horizontal", "vertical", "both")
    jitter: float = _number(0.0, 0, 1)
    cutout: float = _number(0.0, 0, 1)
    mixup: float = _number(0.0, 0, 100)
    cutmix: float = _number(0.0, 0, 100)
    augment: str = ""
    originals: float = _number(0.0, 0, 1)
    tta: str = _choice("affine", "shifts", "mirror", "none")


@dataclass(frozen=True)
class Optimiser:
    optimizer: str = _choice("adamw", "muon", "adam", "sgd")
    lr: float = _number(0.003, 0)
    muon_lr: float = _number(0.05, 0)
    momentum: float = _number(0.9, 0, 0.999)
    beta2: float = _number(0.999, 0, 0.999999)
    weight_decay: float = _number(0.0001, 0)
    label_smoothing: float = _number(0.05, 0, 0.9)
    class_weights: str = "none"
    loss: str = ""
    precision: str = _choice("mixed", "full")


@dataclass(frozen=True)
class Schedule:
    epochs: int = _number(30, 1, 10_000)
    min_steps: int = _number(0, 0, 1_000_000)
    batch_size: int = _number(128, 2, 65_536)
    focus: float = _number(0.0, 0, 0.99)
    focus_tries: int = _number(0, 0, 100)
    schedule: str = _choice("onecycle", "constant", "exponential", "plateau")
    warmup: float = _number(0.3, 0, 0.9)
    anneal: str = _choice("cos", "linear")
    cycle_momentum: bool = True
    lr_floor: float = _number(0.01, 1e-9, 1)
    plateau_on: str = _choice("loss", "accuracy")
    plateau_epochs: int = _number(2, 1)
    validate: bool = False
    patience: int = _number(0, 0)
    keep: str = _choice("best", "last")
    average: float = _number(0.0, 0, 1)


@dataclass(frozen=True)
class Recipe(Augmentation, Optimiser, Schedule, Backbone, Network):
    """docs/reference.md explains each setting.

    A default never changes, and a new setting's default is the behaviour without it: that is how
    stored runs keep their meaning and their names.
    """

    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, rule = getattr(self, setting.name), setting.metadata
            low, high = rule.get("range", (None, None))
            if low is not None and not (low <= value <= high and math.isfinite(value)):
                allowed = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
                raise UserError(f"{setting.name}={value}: give a number {allowed}.")
            if "options" in rule and value not in rule["options"] and setting.name not in self.code:
                raise UserError(f"{setting.name}={value}: give {' or '.join(rule['options'])}.")
        if not re.fullmatch(f"none|balanced|sqrt|{_POSITIVE}(,{_POSITIVE})+", self.class_weights):
            raise UserError(
                f"class_weights={self.class_weights}: give balanced, sqrt, or a number above 0 "
                "for each class, such as 1,1,5."
            )
        if self.loss and self.class_weights != "none":
            raise UserError("Your own loss takes the place of class_weights. Weigh them in it.")
        if self.backbone and (self.model or self.engine == "numpy"):
            raise UserError("A backbone takes the place of --model and of engine=numpy. Drop one.")
        if self.tune and (not self.backbone or "+" in self.backbone):
            raise UserError(f"tune={self.tune} needs one backbone: --set backbone=NAME.")
        if self.backbone and self.tta not in ("mirror", "none"):
            raise UserError(f"tta={self.tta}: with a backbone, give mirror or none.")
        if self.backbone and self.needs_validation:
            raise UserError(
                "--patience and schedule=plateau do not apply to a backbone. Drop them."
            )
        layers = parse_layers(self.layers)
        if self.engine == "numpy" and not (
            all(layer.kind == "dense" or layer.flags == "v" for layer in layers)
            and self.block in ("relu", "sigmoid")
            and self.optimizer == "sgd"
            and not (self.loss or self.mixup or self.cutmix or self.class_weights != "none")
        ):
            raise UserError(
                "engine=numpy has only dense layers and unpadded convolutions (dense128, 8k5v), "
                "block=relu or sigmoid, optimizer=sgd and the plain loss. For the rest, "
                "--set engine=torch."
            )

    def changed(self, settings: Mapping[str, object]) -> Recipe:
        """A copy with these settings, given as values or as the text that a user typed."""
        values = {key: _typed(key, value) for key, value in settings.items()}
        if "epochs" in values:
            values.setdefault("min_steps", 0)  # a number of epochs that is asked for is exact
        return replace(self, **values)

    def settings(self, unlike: Recipe | None = None) -> dict[str, Any]:
        """The settings that differ from another recipe's, or else from the defaults."""
        other = unlike or Recipe()
        names = [f.name for f in fields(self) if f.compare]
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(other, n)}

    @property
    def identity(self) -> str:
        """The same for equal recipes, whether a number is written 1 or 1.0."""
        changed = {k: v if isinstance(v, str) else float(v) for k, v in self.settings().items()}
        return json.dumps(changed, sort_keys=True)

    @property
    def code(self) -> dict[str, str]:
        """The settings that are a user's own code."""
        return {name: value for name in CODE_SETTINGS if "@" in (value := getattr(self, name))}

    def uses(self, setting: str) -> bool:
        """Whether a setting has any effect. Unknown ones are left to be refused."""
        part = next((p for p in Recipe.__bases__ if setting in p.__annotations__), None)
        if not self.backbone:
            return setting not in ("ridge", "landmarks")
        if setting in ("size", "tta", "class_weights") or part in (Backbone, None):
            return self.is_frozen or setting not in ("ridge", "landmarks")
        return part is not Network and (self.tune < 0 if part is Augmentation else bool(self.tune))

    def with_model(self, identity: str) -> Recipe:
        """A user's network has its own first weights, and is written for the images as they are."""
        own = ("layers", "engine", "init", "size", "crop") if identity else ()
        return replace(self, model=identity, **{name: getattr(Recipe, name) for name in own})

    def steps_an_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def epochs_for(self, rows: int) -> int:
        if self.is_frozen:
            return 1
        return max(self.epochs, math.ceil(self.min_steps / self.steps_an_epoch(rows)))

    def averaged_epochs(self, epochs: int) -> int:
        """One epoch is no average, so any share above zero means at least two."""
        return min(epochs, max(2, round(self.average * epochs))) if self.average else 0

    @property
    def moves_momentum(self) -> bool:
        return self.cycle_momentum and self.schedule == "onecycle"

    @property
    def needs_validation(self) -> bool:
        return bool(self.patience) or self.schedule == "plateau"

    @property
    def validates(self) -> bool:
        return self.validate or self.needs_validation

    @property
    def tta_passes(self) -> int:
        return {"affine": 8, "shifts": 9, "mirror": 2, "none": 1}[self.tta]

    @property
    def tta_name(self) -> str:
        return {"affine": "8 passes", "shifts": "9 shifts"}.get(self.tta, self.tta)

    @property
    def is_frozen(self) -> bool:
        return bool(self.backbone) and not self.tune


def _typed(key: str, value: object) -> Any:
    defaults = {f.name: f.default for f in fields(Recipe) if f.name not in ("name", "model")}
    if key not in defaults:
        close = difflib.get_close_matches(key, defaults, 1)
        hint = f"Did you mean {close[0]}?" if close else f"They are {', '.join(defaults)}."
        raise UserError(f"{key}: there is no such setting. {hint}")
    kind: type = type(defaults[key])
    text = str(value).strip().lower()
    if key == "backbone":  # a folder's name keeps its capitals
        return "" if text == "none" else str(value).strip()
    if key in CODE_SETTINGS and ("@" in text or key != "optimizer"):
        return "" if text == "none" else value
    if (key, text) == ("tune", "all"):
        return -1
    if key == "flip":
        return {"true": "horizontal", "false": "none"}.get(text, text)
    if key in ("layers", "class_weights"):
        return ",".join(re.findall(r"[^\s,()\[\]]+", text))
    return typed_as(kind, key, value)


def typed_as(kind: type, key: str, value: object) -> Any:
    text = str(value).strip().lower()
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text]
        return kind(text)
    except KeyError, ValueError:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise UserError(f"{key}={value}: give {wanted}.") from None
