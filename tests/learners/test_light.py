"""The NumPy forward pass, against torch's."""

import numpy as np
import pytest
import torch

from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.light import LightNetwork

LAYERED = {name: recipe for name, recipe in RECIPES.items() if not recipe.backbone}
ODD = {"layers": "4k2p,4k4sp,4k1p,pool,pool,drop0.5", "standardise": "image", "size": 9}


@pytest.mark.parametrize("name", [*LAYERED, "odd"])
@pytest.mark.parametrize(("shape", "are_tags"), [((1, 28, 28), False), ((3, 31, 59), True)])
def test_it_gives_torchs_probabilities(name, shape, are_tags):
    recipe = LAYERED.get(name) or RECIPES["quick"].changed(ODD)
    images = np.full((19, *shape), 40, np.uint8)
    inner = images[:, :, 3:-3, 3:-3]
    inner[:] = np.random.default_rng(0).integers(256, size=inner.shape)
    with isolated(0, "cpu"), torch.no_grad():
        classifier = Classifier(recipe, shape, 5, are_tags=are_tags)
        classifier.adapt_to(images)
        for weights in classifier.parameters():
            weights += 0.3 * torch.randn_like(weights) * (weights.ndim == 1)
        classifier.measure_batch_norm(torch.from_numpy(images))
    expected = classifier.predict(images)
    found = LightNetwork(recipe, shape, classifier.weights(), are_tags).predict(images)
    assert found.dtype == np.float32 and np.ptp(expected, axis=0).max() > 1e-4
    np.testing.assert_allclose(found, expected, atol=3e-5)
