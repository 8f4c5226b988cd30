"""A pretrained network from timm, with its own preprocessing: bytes in, features out."""

import contextlib
import copy
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from ..core import is_fast_gpu
from ..core.errors import UserError
from ..core.pictures import Images, squares
from .precision import half_type, has_fast_bfloat16, mixed
from .pretrained import source_of
from .resizing import squares_on

PIXELS_A_BATCH = 4 * 224 * 224  # on a CPU, batches that stay in the cache are the fastest


def _batches_as_one(device: str) -> int:
    if not is_fast_gpu(device):
        return 1 if device == "cpu" else 8
    return min(32, torch.cuda.get_device_properties(device).total_memory // 10**9 or 1)


class _Reached(Exception):
    """Ends a forward pass early, carrying the activations."""


class _Skipped(nn.Module):
    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return inputs


def _built(name: str, side: int) -> tuple[Any, int]:
    """The network, and the nearest side that it takes."""
    source, options = source_of(name)
    create: Any = partial(timm.create_model, source, num_classes=0, **options)
    with _blamed_on(name, side):
        with torch.device("meta"):
            outline = create()
        settings = outline.pretrained_cfg
        side = side or settings["input_size"][-1]
        if patch := getattr(getattr(outline, "patch_embed", None), "patch_size", None):
            side = max(1, side // patch[0]) * patch[0]
        sized = {"img_size": side} if settings.get("fixed_input_size") else {}
        return create(pretrained=True, **sized).eval().requires_grad_(False), side


_built_once = lru_cache(1)(_built)


@contextlib.contextmanager
def _blamed_on(name: str, side: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # timm has hundreds of networks, and each its own complaints
        raise UserError(
            f"backbone={name}: timm cannot build it at size {side} "
            f"({str(error).strip()[:200]}). Check its files, or try another --set size."
        ) from error


class Backbone(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, side: int, device: str) -> None:
        super().__init__()
        self.kept: list[Tensor] = []
        if is_fast_gpu(device):  # where building it takes longer than a member's training
            with torch.random.fork_rng([]):
                self.model, self.side = copy.deepcopy(_built_once(name, side))
        else:
            self.model, self.side = _built(name, side)
        settings, self.is_half = self.model.pretrained_cfg, has_fast_bfloat16(device)
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(buffer, 255 * torch.tensor(settings[key]).view(-1, 1, 1))
        for module in self.model.modules() if self.is_half else ():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False  # the fused kernel takes twice as long on these CPUs
        self.batch_size = max(1, PIXELS_A_BATCH // self.side**2) * _batches_as_one(device)
        self.to(device).model.to(memory_format=torch.channels_last)
        with _blamed_on(name, self.side), mixed(half_type(device), device):
            self.width = self.pooled(torch.zeros(1, 3, self.side, self.side, device=device)).shape[
                1
            ]

    def pixels(self, images: Images, *, mirror: bool = False) -> Tensor:
        if is_fast_gpu(self.mean.device):
            pixels = squares_on(self.mean.device, images, self.side)
        else:
            pixels = torch.from_numpy(squares(images, self.side)).to(self.mean.device)
        return (pixels.flip(3) if mirror else pixels).float()

    def standardised(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.deviation).to(next(self.model.parameters()).dtype)

    def _top(self, last: Tensor) -> Tensor:
        """What the network's own head would get and, beside a class token, the mean patch."""
        tokens = getattr(self.model, "num_prefix_tokens", 0) if last.ndim == 3 else 0
        top = self.model.forward_head(last, pre_logits=True)
        return torch.cat([top, last[:, tokens:].mean(1)], 1) if tokens else top

    def pooled(self, inputs: Tensor) -> Tensor:
        return self._top(self.model.forward_features(inputs))

    def _places_of_blocks(self) -> list[tuple[nn.Module, str]]:
        for name in ("blocks", "stages", "layers"):
            if isinstance(holder := getattr(self.model, name, None), nn.Module):
                return [(holder, child) for child, _ in holder.named_children()]
        return [
            (self.model, name)
            for name, _ in self.model.named_children()
            if re.fullmatch(r"(layer|s)\d", name)
        ]

    def last_blocks(self, count: int) -> list[nn.Module]:
        blocks = [getattr(*place) for place in self._places_of_blocks()]
        if count > len(blocks):
            raise UserError(
                f"tune={count}: this backbone has {len(blocks)} blocks. Give fewer, or tune=all."
            )
        return blocks[-count:]

    def drop_all_but(self, count: int) -> None:
        """After this it takes what `encoded` kept for so many blocks, put into `self.kept`."""
        first = self.last_blocks(count)[0]
        for holder, name in self._places_of_blocks()[:-count]:
            setattr(holder, name, _Skipped())
        kept = self.kept  # the hook must not hold `self`, or its memory would outlast the member
        first.register_forward_pre_hook(lambda _, given: (kept.pop(), *given[1:]))

    def for_encoding(self, blocks: int) -> Backbone:
        """With `blocks`, a pass ends before so many last ones."""
        kept = self.kept

        def stop(block: nn.Module, given: tuple) -> None:
            if not torch.compiler.is_exporting():
                raise _Reached(given[0])
            kept.append(given[0])  # an export cannot end early, but drops what is not used

        if blocks:
            self.last_blocks(blocks)[0].register_forward_pre_hook(stop)
        self.model.to(torch.bfloat16 if self.is_half else torch.float32)
        return self

    @torch.inference_mode()
    def encoded(self, images: Images, *, mirror: bool) -> dict[str, np.ndarray]:
        """`top` says what is shown. `detail`, from two thirds of the way up, tells textures."""
        pixels = self.pixels(images, mirror=mirror)
        for half in dict.fromkeys([half_type(pixels.device), None]):
            with mixed(half, pixels.device):
                found = self(pixels)
            if all(values.isfinite().all() for values in found.values()):  # fp16 ends at 65,504
                break
        return {name: t.clamp(-65e3, 65e3).half().cpu().numpy() for name, t in found.items()}

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        try:
            found = self._features(self.standardised(pixels))
        except _Reached as reached:
            return {"kept": reached.args[0]}
        return {"kept": self.kept.pop()} if self.kept else found

    def _features(self, inputs: Tensor) -> dict[str, Tensor]:
        with contextlib.suppress(AttributeError, AssertionError):  # not every network has them
            lower = -1 - max(1, len(self.model.feature_info) // 4)
            last, maps = self.model.forward_intermediates(inputs, indices=[lower, -1], norm=True)
            low, high = (values.flatten(2).float() for values in maps)
            spreads = [(m - m.mean(2, True)).square().mean(2).sqrt() for m in (low, high)]
            detail = torch.cat([low.mean(2), low.amax(2), *spreads], 1)
            return {"top": self._top(last), "detail": detail}
        return dict.fromkeys(["top", "detail"], self.pooled(inputs))
