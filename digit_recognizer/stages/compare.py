from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..runs.comparison import Judgement


def show_judgement(judgement: Judgement) -> dict:
    from ..reporting.drawing import save_figures
    from ..reporting.judgements import judgement_figures, judgement_json

    print(judgement)
    figures = save_figures(judgement_figures(judgement))
    return judgement_json(judgement) | {"figures": figures}


@click.command("compare", cls=Stage)
@click.argument("names", nargs=-1, metavar="[A B…]")
@click.option("--truth", metavar="FILE", help="An answer key, to judge submission files by.")
@flags.margin
@flags.data
def command(names: tuple[str, ...], truth: str | None, margin: float, **given: Any) -> dict:
    """Is my improvement real? Judge each later run or file against the first.

    With no names, rank the finished runs. --data only supplies the images of submission files.
    """
    from ..runs.comparison import compare

    data = flags.competition_from(given) if given["data"] and (names or truth) else None
    return show_judgement(compare(names, truth=truth, margin=margin, data=data))
