from typing import Any

import click

from . import flags
from .command import Stage
from .config import check_device
from .data import show_data
from .eda import explore
from .evaluate_cv import judge


@click.command("run", cls=Stage)
@flags.training
@flags.cross_validation
@flags.output("submission_cv.csv")
@flags.judged_tta
@flags.margin
def command(output: str, tta: bool | None, margin: float, **given: Any) -> dict:
    """Do it all: config, data, eda, train-cv, and evaluate-cv with the submission."""
    from ..runs.inference import Predictor

    competition = flags.competition_from(given)
    trainer = flags.trainer_from(given, competition, "cv", sweep=False)
    has_test = len(competition.test_ids) > 0
    if has_test:
        competition.require_honest_test()  # now, and not after the training
    print("== config")
    if trainer.cluster:
        print(f"Training will use: the Ray cluster at {trainer.cluster}")
    else:
        check_device(trainer.device)
    print("\n== data")
    show_data(competition, trainer.plans[0].recipe)
    print("\n== eda")
    explore(competition)
    print("\n== train-cv")
    (run,) = trainer.train()
    print("\n== evaluate-cv")
    here = ("cpu", None) if trainer.cluster else (trainer.device, given["jobs"])
    predictor = Predictor(run, (), *here)
    result = judge(
        predictor, competition, margin=margin, tta=tta, output=output if has_test else None
    )
    if not has_test:
        print("There is no test file, so no submission was written.")
    return result
