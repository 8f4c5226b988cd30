from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ..errors import UserError
from . import flags
from .command import Stage


class SomeUnreadableError(UserError):
    """Carries the other files' results, for --json."""

    def __init__(self, message: str, result: list[dict]) -> None:
        super().__init__(message)
        self.result = result


@click.command("predict", cls=Stage)
@click.argument("images", nargs=-1, metavar="[IMAGE]...")
@click.option("--tta", is_flag=True, help="Average over slightly moved copies of each image.")
@flags.output("submission.csv")
@flags.trained_run
def command(images: tuple[str, ...], tta: bool, output: str, **given: Any) -> dict | list[dict]:
    """Write a submission from any finished run, or label the pictures and folders named."""
    if not images:
        return _submission(tta, output, given)
    context = click.get_current_context()
    for name in ("output", "data", "shape", "transpose", "label_column"):
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise UserError(
                f"--{name.replace('_', '-')} is for the submission, and has no effect on "
                f"{images[0]}. Drop it; --json gives the labels in a form to save."
            )
    return _pictures(images, tta, given)


def _submission(tta: bool, output: str, given: flags.Flags) -> dict:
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


def _pictures(images: tuple[str, ...], tta: bool, given: flags.Flags) -> list[dict]:
    from ..reporting.drawing import save_figures
    from ..reporting.handwriting import describe_readings, readings_json
    from ..runs.handwriting import read_pictures

    readings = read_pictures(flags.predictor_from(given), images, tta=tta)
    print(describe_readings(readings, with_errors=False))
    errors = [reading.error for reading in readings if reading.error]
    if len(errors) < len(readings):
        save_figures({"predictions": readings.figure()})
    if errors:
        raise SomeUnreadableError("\n".join(errors), readings_json(readings))
    return readings_json(readings)
