"""The notation for networks, such as `16k5p,32,pool,avg,dense128,drop0.3`. Needs no torch."""

import re
from dataclasses import dataclass

from .errors import UserError


@dataclass(frozen=True)
class Layer:
    kind: str  # conv, dense, drop, pool or avg
    width: int = 0
    kernel: int = 3
    flags: str = ""
    rate: float = 0.0


def parse_layers(text: str) -> list[Layer]:
    layers: list[Layer] = []
    for token in text.split(","):
        if found := re.fullmatch(r"([1-9]\d{0,3})(?:k([1-9]))?([psv]*)", token):
            layer = Layer("conv", int(found[1]), int(found[2] or 3), found[3])
        elif found := re.fullmatch(r"dense([1-9]\d{0,3})", token):
            layer = Layer("dense", int(found[1]))
        elif found := re.fullmatch(r"drop(0?\.\d+)", token):
            layer = Layer("drop", rate=float(found[1]))
        elif token in ("pool", "avg"):
            layer = Layer(token)
        else:
            raise UserError(
                f"layers={text}: {token!r} is no layer. Join with commas: a convolution's width "
                "(32, 32k5, 32p, 32s, 32v), pool, avg, dense128 or drop0.3."
            )
        if layer.kind not in ("dense", "drop") and any(seen.kind == "dense" for seen in layers):
            raise UserError(f"layers={text}: {token} cannot follow a dense layer. Move it earlier.")
        layers.append(layer)
    return layers
