"""Results in a notebook: as DataFrames, and with their figures."""

import base64
import html
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..analysis.catalogue import Catalogue
from ..analysis.comparison import Judgement
from ..analysis.evaluation import Evaluation
from ..analysis.inventory import Inventory
from ..analysis.submitting import Submitter
from ..analysis.suspects import find_suspects
from ..analysis.training import Trained
from ..core import Result
from ..core.errors import UserError
from ..engine.inference import Predictor
from ..stats.decisions import likeliest_of
from ..stats.paired import Comparison
from ..store.run import Run
from . import data_figures, run_figures  # noqa: F401 (they register figures)
from .drawing import figures_of, png
from .json_values import as_json, comparison_json

type Tables = dict[str, Callable[[], pd.DataFrame]]  # the first is the default


@singledispatch
def _tables(result: object) -> Tables:
    """What --json gives as a list of records is a table as it stands."""
    return {"rows": lambda: pd.DataFrame(as_json(result))} if isinstance(result, Sequence) else {}


def _by_id(run: Run, ids: np.ndarray, probabilities: np.ndarray, **more: Any) -> pd.DataFrame:
    columns = {f"p_{name}": p for name, p in zip(run.classes, probabilities.T, strict=True)}
    more["predicted"] = likeliest_of(run.labels, probabilities)
    for name in {"label", "predicted"} & set(more):
        of_tags, values = run.task.names(more[name]), np.array(run.task.class_values)
        more[name] = of_tags if run.task.has_tags else values[more[name]]
    are_numbers = all(name.isdecimal() and str(int(name)) == name for name in ids.tolist())
    index = pd.Index(list(map(int, ids)) if are_numbers else ids, name="id")
    return pd.DataFrame(more | columns, index)


@_tables.register
def _of_a_run(run: Run) -> Tables:
    def test() -> pd.DataFrame:
        submitter = Submitter(Predictor(run), is_strict=False)
        return _by_id(run, submitter.task.test_ids, submitter.probabilities(False))

    def history() -> pd.DataFrame:
        return pd.DataFrame(
            {"recipe": own.plan.recipe.name, "fold": fold, "seed": seed, "epoch": epoch.number}
            | {key: value for key, value in vars(epoch).items() if key != "number"}
            for own, _ in run.sources
            for (fold, seed), member in own.members.items()
            for epoch in member.history
        )

    return {
        "oof": lambda: _by_id(run, run.task.ids, run.oof, fold=run.folds, label=run.labels),
        "test": test,
        "history": history,
    }


def _comparisons(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    rows = [
        comparison_json(own) | dict(zip(("low", "high"), own.interval, strict=True))
        for own in comparisons
    ]
    columns = ["name", "verdict", "difference", "low", "high", "p", "fixed", "broken", "test"]
    return pd.DataFrame(rows, columns=columns)


@_tables.register
def _of_an_evaluation(evaluation: Evaluation) -> Tables:
    def suspects() -> pd.DataFrame:
        found, task = find_suspects(evaluation), evaluation.run.task
        index = _of_a_run(evaluation.run)["oof"]().index[[suspect.row - 1 for suspect in found]]
        values = dict(zip(task.classes, task.class_values, strict=True))
        rows = [asdict(suspect) for suspect in found]
        for row in rows if not task.has_tags else ():
            row.update({key: values[row[key]] for key in ("label", "suggested")})
        return pd.DataFrame(rows, index)

    def confusion() -> pd.DataFrame:
        classes = evaluation.run.task.class_values[: len(evaluation.confusion)]
        axes = (pd.Index(classes, name=name) for name in ("label", "predicted"))
        return pd.DataFrame(evaluation.confusion, *axes)

    own: Tables = {"comparisons": lambda: _comparisons(evaluation.comparisons)}
    return own | {"suspects": suspects, "confusion": confusion} | _of_a_run(evaluation.run)


@_tables.register
def _of_a_judgement(judgement: Judgement) -> Tables:
    rows = [(s.name, s.score.value, *s.score.interval, s.seconds) for s in judgement.sides]
    return {
        "comparisons": lambda: _comparisons(judgement.comparisons),
        "scores": lambda: pd.DataFrame(rows, columns=["name", "score", "low", "high", "seconds"]),
    }


@_tables.register
def _of_a_training(trained: Trained) -> Tables:
    return _of_a_run(trained.best) | _tables(trained.judgement or trained.against_plain)


@_tables.register
def _of_a_list(listing: Inventory | Catalogue) -> Tables:
    name = "runs" if isinstance(listing, Inventory) else "recipes"
    return {name: lambda: pd.DataFrame(as_json(listing)[name])}


def frame_of(result: Result, name: str | None) -> pd.DataFrame:
    tables = _tables(result)
    if (name := name or next(iter(tables), "")) not in tables:
        known = ", ".join(map(repr, tables)) or "none"
        raise UserError(f"to_frame(): there is no table {name!r}. This result has {known}.")
    return tables[name]()


class Figures(dict[str, Figure]):
    """Matplotlib figures by name. As the last line of a cell, all of them show."""

    def _repr_html_(self) -> str:
        encoded = {name: base64.b64encode(png(figure)).decode() for name, figure in self.items()}
        return "".join(
            f'<img alt="{name}" style="max-width: 100%" src="data:image/png;base64,{content}">'
            for name, content in encoded.items()
        )


def plot(result: Result) -> Figures:
    if isinstance(result, Run):
        curves = result.trained_by_steps
        return Figures({"curves": run_figures.curves_figure(result)} if curves else {})
    return Figures(figures_of(result))


def as_cell(result: Result) -> str:
    figures = Figures(figures_of(result))._repr_html_()
    return f'<pre style="white-space: pre-wrap">{html.escape(repr(result))}</pre>{figures}'
