import shlex

import click

from . import flags
from .command import Stage
from .compare import show_judgement


@click.command("blend", cls=Stage)
@click.argument("names", nargs=-1, required=True, metavar="A B…")
@click.option("--run", metavar="NAME", help="[default: named after its parts]")
@flags.margin
def command(names: tuple[str, ...], run: str | None, margin: float) -> dict:
    """Average runs on the same folds into a run, and judge it against each."""
    from ..runs.blending import blend
    from ..runs.comparison import judge_blend, paired_runs

    parts = paired_runs(names)
    blended = blend(parts, run)
    result = show_judgement(judge_blend(blended, parts, margin=margin))
    print(f"Next: digits evaluate-cv --write-submission --run {shlex.quote(blended.name)}")
    return {"run": blended.name, "oof_accuracy": blended.oof_accuracy.value} | result
