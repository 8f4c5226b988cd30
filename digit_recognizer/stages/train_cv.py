from typing import Any

import click

from . import flags
from .command import Stage
from .compare import show_judgement
from .train import estimate


@click.command("train-cv", cls=Stage)
@flags.training
@flags.cross_validation
@flags.estimate_only
@flags.margin
def command(estimate_only: bool, margin: float, **given: Any) -> dict:
    """Cross-validate: a member for each fold and seed. The same command resumes.

    Repeat a setting (--set lr=0.01 --set lr=0.02), --epochs or --recipe to sweep: each
    combination is trained, and then judged against the first.
    """
    trainer = flags.trainer_from(given, flags.competition_from(given), "cv", sweep=True)
    if estimate_only:
        return estimate(trainer)
    trained = trainer.train()
    runs = [run for run in trained if not run.missing()]
    if diverged := [run.name for run in trained if run not in runs]:
        print(f"Left out, as their loss turned NaN: {', '.join(diverged)}")
    if len(runs) > 1:
        from ..reporting.collapses import describe_collapses
        from ..runs.comparison import compare

        for run in runs:
            if collapses := describe_collapses(run):
                print(f"{run.name}: {collapses}")
        result = {"runs": [run.name for run in runs], "diverged": diverged}
        return result | show_judgement(compare(runs, margin=margin))
    (run,) = runs
    print(f"{run}\nNext: evaluate_cv.py (or `digits evaluate-cv`) judges it.")
    return {"run": run.name, "oof_accuracy": run.oof_accuracy.value, "seconds": run.seconds}
