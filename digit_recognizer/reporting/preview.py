"""What the network will see."""

import numpy as np
import torch
from matplotlib.figure import Figure

from ..datasets.competition import Competition
from ..training.classifier import Classifier
from ..training.isolation import isolated
from ..training.recipe import Recipe
from .drawing import image_grid


def augmentation_figure(competition: Competition, recipe: Recipe) -> Figure:
    rows = np.unique(competition.labels, return_index=True)[1][:10]
    originals = torch.from_numpy(competition.train_images[rows])
    with isolated(0, "cpu"):
        classifier = Classifier(recipe, competition.shape, len(competition.classes))
        classifier.adapt_to(competition.train_images)
        drawn = classifier.augmented(originals.repeat(5, 1, 1, 1))
    # Enlarged to one size, without smoothing, as a recipe may work at its own resolution.
    size = [4 * side for side in competition.shape[1:]]
    tiles = [torch.nn.functional.interpolate(images.float(), size) for images in (originals, drawn)]
    title = f"Originals (top row), and as the recipe {recipe.name} crops and augments them"
    return image_grid(title, torch.cat(tiles).numpy(), columns=len(rows))
