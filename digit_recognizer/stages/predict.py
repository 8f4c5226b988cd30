from pathlib import Path
from typing import Any

import click

from . import flags
from .command import Stage


@click.command("predict", cls=Stage)
@click.option("--tta", is_flag=True, help="Average over slightly moved copies of each image.")
@flags.output("submission.csv")
@flags.trained_run
def command(tta: bool, output: str, **given: Any) -> dict:
    """Write a submission from any finished run."""
    from ..reporting.json_values import submission_json
    from ..runs.submitting import write_submission

    submission = write_submission(
        flags.predictor_from(given),
        Path(output),
        tta=tta,
        reason="as asked" if tta else "as --tta was not given",
        data=flags.competition_from(given) if given["data"] else None,
    )
    print(submission)
    return submission_json(submission)
