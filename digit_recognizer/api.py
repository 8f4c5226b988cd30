"""The pipeline from Python. docs/python.md has examples.

Wherever a run is wanted, its name or folder will do as well.
"""

import operator
from collections.abc import Iterable
from pathlib import Path

from .datasets.competition import Competition
from .datasets.loading import load
from .errors import UserError
from .runs import blending, comparison, evaluation, submitting
from .runs.comparison import Judgement, Named
from .runs.evaluation import Evaluation
from .runs.handwriting import Readings, read_pictures
from .runs.inference import Predictor
from .runs.plan import blend_among, choose_recipes, plans_for
from .runs.review import judge_review
from .runs.store import Run
from .runs.submitting import Submission
from .runs.trainer import Trainer
from .runs.workspace import open_run
from .stats import MARGIN
from .training.own_model import ModelSource, OwnModel
from .training.recipe import Recipe


def cross_validate(
    data: Competition | str | Path = "data",
    recipe: str | Recipe | None = None,
    *,
    model: ModelSource | None = None,
    folds: int = 5,
    seeds: int = 2,
    seed: int = 0,
    run: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    cluster: str | None = None,
    **settings: object,
) -> Run:
    """Trains, or resumes, a member for each fold and seed. Other keywords change the recipe."""
    competition = data if isinstance(data, Competition) else load(data)
    own = None if model is None else OwnModel.find(model)
    names = [recipe] if recipe else []
    recipes = choose_recipes(competition, names, settings.items(), own)
    named_blend = blend_among(names)
    plans = plans_for(recipes, named_blend, "cv", *map(operator.index, (folds, seed, seeds)))
    (trained,) = Trainer(competition, plans, run, own, device, jobs, cluster, named_blend).train()
    return trained


def _checked(margin: float) -> float:
    if not 0 < margin <= 1:
        raise UserError(f"margin={margin}: give a fraction above 0, such as 0.0005 for 0.05 pp.")
    return margin


def evaluate(run: Named | None = None, *, margin: float = MARGIN) -> Evaluation:
    """OOF accuracy, and verdicts on TTA and ensembling. `margin` is a fraction."""
    return evaluation.evaluate(open_run(run, cross_validation=True), margin=_checked(margin))


def compare(*runs: Named, truth: str | Path | None = None, margin: float = MARGIN) -> Judgement:
    """Each later run (or, with `truth`, file) against the first. With none, a ranking."""
    return comparison.compare(runs, truth=truth, margin=_checked(margin))


def blend(*runs: Named, run: str | None = None) -> Run:
    """A run that averages these, with equal weights."""
    return blending.blend(comparison.paired_runs(runs), run)


def write_report(
    run: Named | None = None, path: str | Path | None = None, *, review: str | Path | None = None
) -> Path:
    """The run's page, by default in its folder. `review` is the CSV saved by its blind review."""
    from .reporting import report

    judged = evaluate(run)
    reviewed = None if review is None else judge_review(judged.run, review)
    return report.write_report(judged, path, review=reviewed)


def read_handwriting(
    run: Named,
    pictures: str | Path | Iterable[str | Path],
    *,
    tta: bool = False,
    model: ModelSource | None = None,
    device: str = "auto",
) -> Readings:
    """A label and a calibrated confidence for each picture named, or in the folders named."""
    predictor = Predictor(open_run(run).require_finished(), (model,) if model else (), device)
    return read_pictures(predictor, pictures, tta=tta)


def write_submission(
    run: Named | None = None,
    path: str | Path = "submission.csv",
    *,
    tta: bool | None = None,
    model: ModelSource | None = None,
    device: str = "auto",
) -> Submission:
    """All members' average. Left to itself, it uses TTA only where that was judged better."""
    opened = open_run(run)
    use_tta, reason = bool(tta), "as asked" if tta is not None else "as one model cannot judge it"
    if opened.plan.kind == "cv":
        use_tta, reason = evaluate(opened).tta_choice(tta)
    predictor = Predictor(opened, (model,) if model else (), device)
    return submitting.write_submission(predictor, Path(path), tta=use_tta, reason=reason)
