"""Flags that several commands share, and their way into the library.

Stages import the library inside their functions, so that --help loads none of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ..errors import UserError
from ..kaggle import DEFAULT_COMPETITION, KaggleError
from ..stats import MARGIN

if TYPE_CHECKING:
    from ..datasets.competition import Competition
    from ..runs.inference import Predictor
    from ..runs.plan import Kind
    from ..runs.trainer import Trainer

Flags = dict[str, Any]
Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _data(
    help_text: str, competition_help: str = f"For --data kaggle.  [default: {DEFAULT_COMPETITION}]"
) -> Decorator:
    return together(
        click.option("--data", metavar="X", help=help_text),
        click.option("--competition", metavar="SLUG", help=competition_help),
        click.option("--shape", metavar="SIZE", help="Unless a grey square: HxW, CxHxW or HxWxC."),
        click.option("--transpose", is_flag=True, help="The images are stored column by column."),
        click.option("--label-column", metavar="NAME", help="A name, or `first` or `last`."),
    )


data = _data("A folder, file or zip; or demo, mnist or kaggle.  [default: data/]")
submitted_data = _data(
    "What to check the file against.  [default: its run's data, or data/]",
    f"Where to submit.  [default: where the data came from, or {DEFAULT_COMPETITION}]",
)
recipe = together(
    click.option(
        "--recipe",
        multiple=True,
        metavar="NAME",
        help="`digits recipes` lists them.  [default: standard; quick on the demo]",
    ),
    click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a setting."),
)
hardware = together(
    click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps."),
    click.option("--jobs", type=click.IntRange(1), help="Members at once.  [default: fastest]"),
)
training = together(
    data,
    recipe,
    click.option("--epochs", type=int, multiple=True, help="Schedules scale with it."),
    click.option("--patience", type=int, multiple=True, help="Epochs without gain to allow."),
    click.option("--model", metavar="FILE:NAME", help="Your own network, as my_net.py:build."),
    click.option("--seed", default=0, show_default=True, help="The base of all members' seeds."),
    click.option("--run", metavar="NAME", help="[default: named after the settings]"),
    hardware,
    click.option("--cluster", metavar="ADDRESS", help="Train on this Ray cluster."),
)
cross_validation = together(
    click.option("--folds", default=5, show_default=True),
    click.option("--seeds", default=2, show_default=True, help="Members for each fold."),
)
estimate_only = click.option("--estimate-only", is_flag=True, help="Only predict the time.")
trained_run = together(
    click.option("--run", metavar="NAME", help="A name or folder.  [default: the last trained]"),
    _data("Where the run's data is now. Seldom needed: a run remembers it."),
    click.option("--model", multiple=True, metavar="FILE:NAME", help="The run's own network."),
    hardware,
)
judged_tta = click.option(
    "--tta/--no-tta", default=None, help="Overrule the verdict on TTA for the submission."
)
margin = click.option(
    "--margin",
    type=click.FloatRange(0, 100, min_open=True),
    default=100 * MARGIN,
    callback=lambda _context, _option, points: points / 100,
    show_default=True,
    help="Differences within this many percentage points count as none.",
)


def output(default: str) -> Decorator:
    return click.option(
        "--output",
        type=click.Path(dir_okay=False),
        default=default,
        show_default=True,
        help="The submission.",
    )


@contextmanager
def kaggle_failures() -> Iterator[None]:
    try:
        yield
    except KaggleError as error:
        raise click.ClickException(str(error)) from None


def competition_from(flags: Flags) -> Competition:
    from ..datasets.loading import load
    from ..kaggle.download import download, note_origin

    source, slug = flags["data"] or "data", flags.get("competition")
    if source == "kaggle":
        with kaggle_failures():
            source = download(slug)
    elif slug:
        raise UserError(f"--competition {slug} says what to download: add --data kaggle.")
    reading = {name: flags[name] for name in ("shape", "transpose", "label_column")}
    competition = load(source, **reading)
    note_origin(competition)
    return competition


def settings_from(flags: Flags) -> list[tuple[str, object]]:
    pairs = []
    for text in flags["settings"]:
        key, equals, value = text.partition("=")
        if not equals:
            raise UserError(f"--set {text}: write KEY=VALUE, such as --set lr=0.01.")
        pairs.append((key, value))
    return pairs + [(key, value) for key in ("epochs", "patience") for value in flags.get(key, ())]


def trainer_from(flags: Flags, competition: Competition, kind: Kind, *, sweep: bool) -> Trainer:
    from ..runs.plan import blend_among, choose_recipes, plans_for
    from ..runs.trainer import Trainer
    from ..training.own_model import OwnModel

    model = OwnModel.find(flags["model"]) if flags["model"] else None
    recipes = choose_recipes(competition, flags["recipe"], settings_from(flags), model)
    blend = blend_among(flags["recipe"])
    if blend and kind != "cv":
        raise UserError(
            f"{blend} is a blend of cross-validations: use `digits train-cv` or `digits run`. "
            f"For one model, give --recipe {recipes[0].name}."
        )
    if len(recipes) > 1 and not (sweep or blend):
        raise UserError("A setting has several values. Sweeps are for `digits train-cv`.")
    folds, seeds = flags.get("folds", 1), flags.get("seeds", 1)
    plans = plans_for(recipes, blend, kind, folds, flags["seed"], seeds)
    where = flags["device"], flags["jobs"], flags["cluster"]
    return Trainer(competition, plans, flags["run"], model, *where, blend=blend)


def predictor_from(flags: Flags, *, cross_validation: bool = False) -> Predictor:
    from ..reporting.progress import note
    from ..runs.inference import Predictor
    from ..runs.workspace import open_run

    run = open_run(flags["run"], cross_validation=cross_validation).require_finished()
    if not flags["run"]:
        last = "cross-validation" if cross_validation else "training"
        note(f"Using the last {last}, {run.name}; --run picks another.")
    return Predictor(run, flags["model"], flags["device"], flags["jobs"])
