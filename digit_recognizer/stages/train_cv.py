from typing import Any

import click

from . import flags
from .command import Stage
from .train import estimate


@click.command("train-cv", cls=Stage)
@flags.training
@flags.cross_validation
@flags.estimate_only
def command(estimate_only: bool, **given: Any) -> dict:
    """Cross-validate: a member for each fold and seed. The same command resumes."""
    trainer = flags.trainer_from(given, flags.competition_from(given), "cv", sweep=False)
    if estimate_only:
        return estimate(trainer)
    (run,) = trainer.train()
    print(f"{run}\nNext: evaluate_cv.py --write-submission")
    return {"run": run.name, "oof_accuracy": run.oof_accuracy.value, "seconds": run.seconds}
