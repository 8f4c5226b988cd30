from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..datasets.competition import Competition
    from ..training.recipe import Recipe


def show_data(competition: Competition, recipe: Recipe) -> dict:
    from ..reporting.drawing import save_figures
    from ..reporting.preview import augmentation_figure

    print(f"{competition}\nFingerprint: {competition.fingerprint}")
    figures = save_figures({"augmentation": augmentation_figure(competition, recipe)})
    return {
        "source": competition.source,
        "train_rows": len(competition.train_images),
        "test_rows": len(competition.test_images),
        "shape": competition.shape,
        "classes": competition.class_values,
        "fingerprint": competition.fingerprint,
        "submission_header": competition.header,
        "answer_key": competition.answers is not None,
        "figures": figures,
    }


@click.command("data", cls=Stage)
@flags.data
@flags.recipe
def command(**given: Any) -> dict:
    """Load and check the data, and preview the augmentation."""
    from ..runs.plan import choose_recipes

    competition = flags.competition_from(given)
    recipes = choose_recipes(competition, given["recipe"], flags.settings_from(given))
    return show_data(competition, recipes[0])
