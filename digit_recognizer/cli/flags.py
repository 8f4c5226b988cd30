"""Flags that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click
from click import option

from ..core import METRICS
from ..kaggle import DEFAULT_COMPETITION

Decorator = Callable[[Any], Any]
SETTINGS = ("epochs", "patience", "loss", "augment", "optimizer")  # that are flags too
READING = ("shape", "transpose", "label_column", "group", "metric", "competition")


def together(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, outer: outer(inner), decorators[::-1], function)


def _data(
    help_text: str, competition_help: str = f"For --data kaggle.  [default: {DEFAULT_COMPETITION}]"
) -> Decorator:
    return together(
        option("--data", metavar="X", help=help_text),
        option("--competition", metavar="SLUG", help=competition_help),
        option("--shape", metavar="SIZE", help="Unless a grey square: HxW, CxHxW or HxWxC."),
        option("--transpose", is_flag=True, help="The images are stored column by column."),
        option("--label-column", metavar="NAME", help="A name, or `first` or `last`."),
        option(
            "--group", metavar="COLUMN", help="Keep each writer or patient in one fold; or none."
        ),
        option("--metric", metavar="NAME", help=f"{METRICS}.  [default: by the sample submission]"),
    )


def _pairs(_context: click.Context, _: click.Parameter, texts: list[str]) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text}: write KEY=VALUE, such as --set lr=0.01.")
    return [text.partition("=")[::2] for text in texts]


data = _data("A folder, file or archive; or demo, mnist or kaggle.  [default: data/]")
submitted_data = _data(
    "What to check the file against.  [default: its run's data, or data/]",
    f"Where to submit.  [default: where the data came from, or {DEFAULT_COMPETITION}]",
)
_RECIPE = "`digits recipes` lists them.  [default: standard; quick on the demo]"
recipe = together(
    option("--recipe", "recipes", multiple=True, metavar="NAME", help=_RECIPE),
    option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_pairs,
        help="Change a setting.",
    ),
)
hardware = together(
    option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps."),
    option(
        "--jobs",
        type=click.IntRange(1),
        help="Models at once, or the cores of a single model.  [default: fastest]",
    ),
)
training = together(
    data,
    recipe,
    option("--epochs", type=int, multiple=True, help="Schedules scale with it."),
    option("--patience", type=int, multiple=True, help="Epochs without gain to allow."),
    option("--model", multiple=True, metavar="FILE:NAME", help="Your network, as my_net.py:build."),
    option("--loss", multiple=True, metavar="FILE:NAME", help="Your loss."),
    option("--augment", multiple=True, metavar="FILE:NAME", help="Your transform of one image."),
    option("--optimizer", multiple=True, metavar="FILE:NAME", help="What builds your optimiser."),
    option("--seed", default=0, show_default=True, help="The base of all models' seeds."),
    option("--run", metavar="NAME", help="[default: named after the settings]"),
    hardware,
    option("--cluster", metavar="ADDRESS", help="Train on this Ray cluster."),
)
folds = option("--folds", default=5, show_default=True)
cross_validation = together(
    folds,
    option("--seeds", default=2, show_default=True, help="Models for each fold."),
    option("--extra", multiple=True, metavar="DATA", help="More rows, to train on only."),
    option("--relabel", metavar="FILE", help="Corrected labels to train on, as id,label."),
    option("--pseudo", metavar="RUN", help="Also train on its confident test predictions."),
    option("--refit", is_flag=True, help="Also train on all rows, for the submission."),
    option("--budget", metavar="TIME", help="Find, train and blend the best within 20m, say."),
)
estimate_only = option("--estimate-only", is_flag=True, help="Only predict the time.")
run_name = option("--run", metavar="NAME", help="A name or folder.  [default: the last trained]")
run_model = option("--model", multiple=True, metavar="FILE:NAME", help="The run's own network.")
trained_run = together(
    run_name,
    _data("Where the run's data is, if it has moved; for predict, also other data."),
    run_model,
    hardware,
)
judged_tta = option(
    "--tta/--no-tta",
    default=None,
    help="Test-time augmentation: average over slightly changed copies of each image.  "
    "[default: only if it was judged better]",
)
margin = option(
    "--margin",
    type=click.FloatRange(0, 100, min_open=True),
    callback=lambda _context, _option, points: points and points / 100,
    help="A difference too small to matter, in percentage points or hundredths of the metric. "
    "Within it, runs are `equivalent`. It changes no `better` or `worse`.  "
    "[default: 0.05 for accuracy; 0.5 or 1 for other metrics]",
)


def output(default: str) -> Decorator:
    return together(
        option("--output", metavar="FILE", help=f"The submission.  [default: {default}]"),
        option(
            "--overwrite", is_flag=True, help="Replace it even if it was not written for this data."
        ),
    )
