from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..runs.trainer import Trainer


def estimate(trainer: Trainer) -> dict:
    from ..reporting.sentences import describe_estimate

    result = trainer.estimate()
    print(describe_estimate(result))
    return asdict(result)


@click.command("train", cls=Stage)
@flags.training
@click.option("--all-rows", is_flag=True, help="Hold no rows out, and keep the last epoch.")
@flags.estimate_only
def command(all_rows: bool, estimate_only: bool, **given: Any) -> dict:
    """Train one model on a stratified 90/10 split."""
    competition = flags.competition_from(given)
    trainer = flags.trainer_from(
        given, competition, "all-rows" if all_rows else "split", sweep=False
    )
    if estimate_only:
        return estimate(trainer)
    (run,) = trainer.train()

    from ..reporting.drawing import save_figures
    from ..reporting.run_figures import split_figures

    print(run)
    figures = save_figures(split_figures(run))
    if len(competition.test_ids):
        print("Next: predict.py (or `digits predict`) writes the submission.")
    (member,) = run.members.values()
    return {
        "run": run.name,
        "kept_epoch": member.kept_epoch,
        "selected_accuracy": member.history[member.kept_epoch - 1].validation_accuracy,
        "last_accuracy": member.history[-1].validation_accuracy,
        "history": [asdict(epoch) for epoch in member.history],
        "seconds": run.seconds,
        "figures": figures,
    }
