from pathlib import Path
from typing import Any

import click

from . import flags
from .command import Stage


@click.command("submit", cls=Stage)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("-m", "--message", metavar="TEXT", help="Shown on Kaggle.  [default: the run's name]")
@flags.submitted_data
@click.option("--run", metavar="NAME", help="The run that wrote it, if not under artifacts/.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=600,
    show_default=True,
    help="Seconds to wait for the score. The same command waits on, without uploading.",
)
@click.option(
    "--public-share",
    type=click.FloatRange(0, 1, min_open=True),
    help="The fraction of the test rows that the public leaderboard scores, if you know it.",
)
@click.option("--again", is_flag=True, help="Spend a submission on answers that were sent before.")
def command(
    file: Path,
    message: str | None,
    timeout: float,
    public_share: float | None,
    again: bool,
    **given: Any,
) -> dict:
    """Check a submission, upload it to Kaggle and wait for its score."""
    from ..kaggle.checking import check
    from ..kaggle.sending import submit

    # Unless there is something to download, --competition only says where to submit.
    reading = given if given["data"] == "kaggle" else given | {"competition": None}
    is_data_named = any(given[name] for name in ("data", "shape", "transpose", "label_column"))
    data = flags.competition_from(reading) if is_data_named else None
    entry = check(file, run=given["run"], data=data, slug=given["competition"])
    with flags.kaggle_failures():
        score = submit(entry, message, timeout=timeout, again=again, public_share=public_share)
    print(score)
    return score.as_json()
