"""A whole run as one torch module: bytes in, calibrated probabilities out."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.plan import MemberId
from ..engine.inference import Predictor, weights_of
from ..learners import Weights
from ..learners.classifier import Classifier, probabilities_of
from ..learners.head import KERNEL_GAIN, KINDS, LINEAR_GAIN
from ..learners.learner import Learner
from ..learners.networks import LayeredNetwork
from ..learners.numpy_engine import NumpyEngine
from ..learners.pretrained import backbones_in
from ..learners.resizing import resized
from ..stats.decisions import LEAST_PROBABILITY
from ..store.run import Run


class _Head(nn.Module):
    """learners/head.py's prediction, in torch."""

    def __init__(self, arrays: Weights) -> None:
        super().__init__()
        for name, array in arrays.items():
            values = torch.tensor(array)
            self.register_buffer(
                name.replace(".", "_"), values if "columns" in name else values.float()
            )

    def forward(self, encoded: list[dict[str, Tensor]]) -> Tensor:
        own, parts = self.get_buffer, []
        for kind in KINDS:
            features = torch.cat([of_one[kind] for of_one in encoded], 1)[:, own(f"{kind}_columns")]
            parts.append((features - own(f"{kind}_mean")) * own(f"{kind}_scale"))
        points, linear = F.normalize(torch.cat(parts, 1), eps=1e-6), own("linear")
        fitted = (points @ own("landmarks").T - 1).exp() @ own("weights") + own("bias")
        logits = points[:, : len(linear) - 1] @ linear[:-1] + linear[-1]
        return KERNEL_GAIN * (fitted - 0.5) + LINEAR_GAIN * logits


class _FromScratch(nn.Module):
    def __init__(self, classifier: Classifier, side: int | None) -> None:
        super().__init__()
        self.classifier, self.side, network = classifier, side, classifier.network
        if isinstance(network, LayeredNetwork | NumpyEngine):
            # A plain container, which can be traced and calls each layer's hooks.
            classifier.network = nn.Sequential(*LayeredNetwork(*network).for_inference())

    def forward(self, images: Tensor) -> Tensor:
        images = resized(images, self.side) if self.side else images
        return self.classifier.network(self.classifier.inputs(images))


class Ensemble(nn.Module):
    """Takes N×C×H×W from 0 to 255. Photos may have any height and width."""

    def __init__(
        self, predictor: Predictor, shares: Mapping[tuple[Run, MemberId], float], temperature: float
    ) -> None:
        super().__init__()
        self.shares, self.temperature = list(map(float, shares.values())), temperature
        self.are_tags = predictor.run.labels.ndim == 2
        self.members, self.backbones = nn.ModuleList(), nn.ModuleList()
        self._places: dict[tuple, int] = {}  # in `backbones`, which members share
        self.fed_by: list[list[int]] = []
        learners = {run: predictor.learner(run, "cpu") for run in {run for run, _ in shares}}
        for run, member in shares:
            with learners[run].seeded():
                self._add(learners[run], weights_of(run, member), bool(run.task.train_pictures))
        self.eval()

    def _add(self, learner: Learner, weights: Weights, takes_photos: bool) -> None:
        recipe = learner.recipe
        model: Any = _Head(weights) if recipe.is_frozen else learner.restore(weights)
        if not recipe.backbone:
            model = _FromScratch(model, learner.shape[1] if takes_photos else None)
        elif recipe.tune:
            model.backbone.is_half = False
        self.members.append(model)
        names = backbones_in(recipe.backbone) if recipe.backbone and recipe.tune >= 0 else []
        self.fed_by.append([self._place(name, recipe.size, recipe.tune) for name in names])

    def _place(self, name: str, side: int, blocks: int) -> int:
        from ..learners.backbone import Backbone

        if (name, side, blocks) not in self._places:
            self._places[name, side, blocks] = len(self.backbones)
            (backbone := Backbone(name, side, "cpu")).is_half = False
            self.backbones.append(backbone.for_encoding(blocks))
        return self._places[name, side, blocks]

    def _logits(self, member: Any, images: Tensor, encoded: list[dict[str, Tensor]]) -> Tensor:
        if isinstance(member, _Head):
            return member(encoded)
        if isinstance(member, _FromScratch):
            return member(images)
        if encoded:
            return member(encoded[0]["kept"])
        return member(member.backbone.standardised(resized(images, member.backbone.side)))

    def forward(self, image: Tensor) -> Tensor:
        backbones: Any = self.backbones
        encoded = [  # rounded to 16 bits, as the members were trained on them
            {k: t.half().float() for k, t in backbone(resized(image, backbone.side)).items()}
            for backbone in backbones
        ]
        found = [
            share
            * probabilities_of(self._logits(own, image, [encoded[i] for i in fed]), self.are_tags)
            for own, fed, share in zip(self.members, self.fed_by, self.shares, strict=True)
        ]
        average = torch.stack(found).sum(0)
        logits = average.clamp(min=1e-30).log()
        if self.are_tags:
            logits = logits - (1 - average).clamp(min=1e-8).log()
        kept = 1 - (2 if self.are_tags else logits.shape[1]) * LEAST_PROBABILITY
        return probabilities_of(logits / self.temperature, self.are_tags) * kept + LEAST_PROBABILITY
