"""The one front door: all that a command does, Python can. docs/python.md has examples.

Wherever a run is wanted, its name or folder will do as well. What is slow to import is imported
by the functions that need it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL.Image import Image

from .analysis import audit, blending, comparison, evaluation, importing
from .analysis.audit import Audit, Preview
from .analysis.blending import Weights
from .analysis.catalogue import Catalogue, catalogue
from .analysis.comparison import Judgement
from .analysis.current import is_its_data
from .analysis.evaluation import Evaluation, tta_choice
from .analysis.forecast import Spent
from .analysis.inventory import Inventory, Tidied, inventory
from .analysis.new_rows import is_table, read_data, with_new_rows, write_new_rows
from .analysis.outputs import choose_output
from .analysis.pairing import paired_runs
from .analysis.spending import Spender
from .analysis.submitting import Submission, Submitter, Written
from .analysis.training import Trained, train_and_judge
from .core import Result
from .core.arguments import checked
from .core.budget import Budget
from .core.errors import UserError
from .core.plan import Kind, Plan, plans_for
from .core.progress import note
from .core.recipe import Recipe
from .core.task import Task
from .datasets import loading
from .datasets.extra import without_test_rows
from .datasets.grouping import require_honest_test
from .datasets.id_tables import corrected_labels
from .datasets.in_memory import as_file
from .engine.additions import Additions
from .engine.device import DeviceCheck, check
from .engine.estimating import Estimate, Timer
from .engine.inference import Predictor
from .engine.placing import Placer
from .engine.trainer import Trainer
from .engine.waking import waking
from .kaggle.download import download, note_origin
from .learners.own_code import plain_settings
from .learners.own_model import ModelSource, OwnModel
from .report import json_values
from .store import tidying, workspace
from .store.run import Run
from .store.workspace import Named

if TYPE_CHECKING:  # quoted below, as `checked` and help() evaluate the annotations
    from .handwriting.reading import Readings
    from .kaggle.score import Score
    from .using.exporting import Exported
    from .using.model import Model

Data = Task | str | Path
Models = ModelSource | Sequence[ModelSource] | None
Table = object  # a file or a DataFrame, which `as_file` checks: naming it would import pandas
Settings = Sequence[tuple[str, object]]


def _task(data: Data) -> Task:
    return data if isinstance(data, Task) else load(data)


def _reading(shape: str | Sequence[int] | None, transpose: bool, column: str | int | None) -> dict:
    return {
        "shape": shape if shape is None or isinstance(shape, str) else "x".join(map(str, shape)),
        "transpose": bool(transpose),
        "label_column": None if column is None else str(column),
    }


def _file(table: Table) -> Path | None:
    """None and "" name no table. A DataFrame cannot be asked for its truth."""
    return None if table is None or (isinstance(table, str) and not table) else as_file(table)


def _listed(models: Models) -> Sequence[ModelSource]:
    return models if isinstance(models, list | tuple) else [models] if models else []  # type: ignore[list-item]


def _predictor(run: Run, model: Models, device: str, jobs: int | None) -> Predictor:
    return Predictor(run.require_finished(), _listed(model), device, jobs)


@checked
def load(
    data: object = "data",
    labels: object = None,
    *,
    test: object = None,
    groups: object = None,
    shape: str | Sequence[int] | None = None,
    transpose: bool = False,
    label_column: str | int | None = None,
    group: str | None = None,
    metric: str | None = None,
    competition: str | None = None,
) -> Task:
    """A folder, file or archive; the practice data `"demo"` or `"mnist"`; or `"kaggle"`.

    Or an array, a tensor or a DataFrame of images, with `labels`, `groups` and `test` images.
    """
    if competition and data != "kaggle":
        raise UserError(f"--competition {competition} says what to download: add --data kaggle.")
    reading = _reading(shape, transpose, label_column)
    reading |= {"group": group, "metric": metric}
    if not isinstance(data, str | Path):
        return loading.load_arrays(data, labels, test, groups, **reading)
    if any(given is not None for given in (labels, test, groups)):
        raise UserError("load(): labels, test and groups go with arrays. Files have their own.")
    task = loading.load(download(competition) if data == "kaggle" else data, **reading)
    note_origin(task)
    return task


@checked
def check_device(chosen: str | None = None) -> DeviceCheck:
    """Which device will train, and why."""
    return check(chosen)


@checked
def explore(data: Data = "data") -> Audit:
    """Balance, pixels, blanks, copies, overlap and shift."""
    return audit.audit(_task(data))


@checked
def prepare(
    data: Data = "data",
    recipes: Sequence[str | Recipe] = (),
    settings: Settings = (),
    *,
    model: Models = None,
    kind: Kind = "cv",
    folds: int = 5,
    seeds: int = 2,
    seed: int = 0,
    run: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    cluster: str | None = None,
    extra: Data | Sequence[Data] = (),
    relabel: Table = None,
    pseudo: Named | None = None,
    refit: bool = False,
    budget: Budget | str | float | None = None,
) -> Trainer:
    """A training, for `train`, `estimate` or `preview`. Whatever is repeated is swept."""
    relabel = _file(relabel)
    budget = None if budget is None else Budget.of(budget)
    with waking("cpu" if cluster else device):
        task = as_read = _task(data)
    models = list(map(OwnModel.find, _listed(model)))
    extra = [extra] if isinstance(extra, Data) else list(dict.fromkeys(extra))
    if kind != "cv" and (extra or relabel or pseudo or refit or budget):
        raise UserError("extra, relabel, pseudo, refit and budget are for a cross-validation.")
    base = Plan(Recipe(), kind, *((folds, seed, seeds) if kind == "cv" else (1, seed, 1)))
    recipes = recipes or ["quick" if task.source == "demo" and not budget else "standard"]
    settings, code = plain_settings(settings)
    if relabel:
        task = replace(task, corrected=corrected_labels(relabel, task))
    task, unscored = (task, None) if kind == "all-rows" else without_test_rows(task)
    images = "photo" if task.train_pictures else "small" if task.is_photographic else ""
    looks = images, max(task.shape[1:]), task.is_drawn
    plans = plans_for(base, recipes, settings, [own.identity for own in models], *looks)
    if budget and len(plans) > 1:
        raise UserError("--budget chooses among candidates of its own. Give each setting once.")
    named = {name: own for own in models for name in (own.identity, own.earlier_identity)}
    placer = Placer(task, base, named, frozenset(key for key, _ in settings))
    placer = placer.for_comparing() if budget or len(plans) > 1 else placer
    teacher = _predictor(open_run(pseudo), model, device, jobs) if pseudo else None
    additions = Additions.of(placer, unscored, extra, teacher, relabel)
    plans = [plan.changed(added=additions.added, refit=float(refit)) for plan in plans]
    how = device, jobs, cluster, budget, as_read
    return Trainer(task, plans, placer, run, dict(settings), code, additions, *how)


@checked
def preview(training: Trainer) -> Preview:
    """The data in numbers, and a few of its images as the network will see them."""
    return audit.preview(training)


@checked
def write_folds(training: Trainer, path: str | Path) -> Written:
    """Its split as `id,fold`, for another tool whose predictions are to be imported."""
    return importing.write_folds(training.placer, Path(path))


@checked
def estimate(training: Trainer) -> Estimate:
    """Times a few steps, and predicts the whole."""
    if training.budget:
        raise UserError("--budget says itself how long it takes. Drop --estimate-only.")
    return Timer().estimate(training)


@checked
def train(
    training: Trainer, *, margin: float | None = None, each: Callable[[Run], object] | None = None
) -> Trained | Spent:
    """Trains or resumes it. Under a budget, `each` is called with every result on the way."""
    if training.budget:
        return Spender(training, training.budget, each or (lambda run: None)).spend(margin)
    return train_and_judge(training, margin)


@checked
def cross_validate(
    data: Data = "data",
    recipe: str | Recipe | None = None,
    *,
    model: ModelSource | None = None,
    **settings: object,
) -> Run:
    """Trains, or resumes, a member for each fold and seed.

    It takes the keywords of `prepare`, such as `folds`, `seeds`, `run`, `device` and `budget`.
    Any other changes the recipe.
    """
    keywords = set(signature(prepare).parameters) - {"recipes", "settings", "kind"}
    options: dict = {name: settings.pop(name) for name in keywords & set(settings)}
    named = [recipe] if recipe else []
    trained = train(prepare(data, named, [*settings.items()], model=model, **options))
    if story := trained if isinstance(trained, Spent) else trained.against_plain:
        note(str(story))
    return trained.best


@checked
def import_run(
    oof: Table,
    test: Table = None,
    *,
    run: str,
    data: Data = "data",
    folds: int | None = None,
) -> Run:
    """Another tool's probabilities for the training rows, out of fold, and for the test rows."""
    return importing.import_run(_task(data), as_file(oof), _file(test), run, folds)


@checked
def runs() -> Inventory:
    """Each run under artifacts/, with its score, cost, age and size."""
    return inventory()


@checked
def remove_runs(*names: str | Run) -> Tidied:
    """Deletes their folders. Blends of them keep their own copies."""
    return Tidied(tidying.remove_runs(names))


@checked
def rename_run(name: str | Run, new_name: str) -> Tidied:
    return Tidied(tidying.rename_run(name, new_name))


@checked
def open_run(run: Named | None = None) -> Run:
    """By its name or folder, or else the one that the last training command named."""
    return workspace.open_run(run)


@checked
def evaluate(
    run: Named | None = None, *, margin: float | None = None, metric: str | None = None
) -> Evaluation:
    """The OOF score, and verdicts on TTA and ensembling. `margin` is in the metric's own units."""
    opened = workspace.open_run(run, cross_validation=True)
    return evaluation.evaluate(opened.judged_by(metric), margin)


@checked
def compare(
    *runs: Named,
    truth: str | Path | None = None,
    margin: float | None = None,
    data: Data | None = None,
    metric: str | None = None,
) -> Judgement:
    """Each later run (or, with `truth`, file) against the first. With none, a ranking."""
    return comparison.compare(runs, margin, truth, _task(data) if data and truth else None, metric)


@checked
def blend(*runs: Named, run: str | None = None, weights: Weights = None) -> Run:
    """A run that averages these. Its weights are fitted, unless equal ones do as well."""
    return blending.blend(paired_runs(runs), run, weights)


@checked
def compare_parts(blend: Named, *, margin: float | None = None) -> Judgement:
    """A blend against each of its parts."""
    return comparison.judge_blend(open_run(blend), margin)


@checked
def check_output(data: Task, path: str | Path | None = None, *, overwrite: bool = False) -> None:
    """Raises now what writing the submission would raise after the training."""
    require_honest_test(data)
    if path is not None:
        choose_output(path, "", data, overwrite=overwrite)


@checked
def write_submission(
    run: Named | None = None,
    path: str | Path | None = None,
    *,
    tta: bool | None = None,
    overwrite: bool = False,
    data: Data | None = None,
    metric: str | None = None,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
    default: str = "submission.csv",
) -> Submission:
    """All members' average, with TTA only if it was judged better.

    A `path` that holds another file is refused; the `default` gives way to a free name.
    """
    loaded = _predictor(open_run(run).judged_by(metric), model, device, jobs)
    submitter = Submitter(loaded, _task(data) if data else None)
    return submitter.write(*tta_choice(loaded.run, tta), path, default, overwrite=overwrite)


@checked
def write_report(
    run: Named | None = None,
    path: str | Path | None = None,
    *,
    review: str | Path | None = None,
    overwrite: bool = False,
) -> Path:
    """The run's page, by default in its folder. `review` is the CSV saved by its blind review."""
    from .report.publishing import write_page

    return write_page(evaluate(run), path, review, overwrite=overwrite)


@checked
def assess(
    run: Named | None = None,
    *,
    margin: float | None = None,
    submit: bool = False,
    output: str | Path | None = None,
    overwrite: bool = False,
    tta: bool | None = None,
    export: bool = False,
    review: str | Path | None = None,
    data: Data | None = None,
    metric: str | None = None,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> Iterator[Result]:
    """All of `digits evaluate-cv`, one result after another."""
    from .report.publishing import review_of, write_findings

    judged = evaluate(run, margin=margin, metric=metric)
    reviewed = review_of(judged, review)
    yield from filter(None, [judged, reviewed])
    loaded = _predictor(judged.run, model, device, jobs)
    choice = tta_choice(judged.run, tta, judged)
    submitter = Submitter(loaded, _task(data) if data else None, is_strict=submit)
    if submit:
        submission = submitter.write(*choice, output, "submission_cv.csv", overwrite=overwrite)
    else:
        submission = submitter.score(*choice)
    if submit or submission.test_score:
        yield submission
    if export:
        yield submitter.export(bool(tta))
    yield write_findings(judged, reviewed, submission, tta)


@checked
def read_handwriting(
    run: Named | None,
    pictures: str | Path | Image | Iterable[str | Path | Image],
    *,
    tta: bool = False,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> "Readings":  # noqa: UP037
    """A label and a calibrated confidence for each picture named, or in the folders named."""
    return predictor(run, tta=tta, model=model, device=device, jobs=jobs).read(pictures)


@checked
def predictor(
    run: Named | None = None,
    *,
    tta: bool = False,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> "Model":  # noqa: UP037
    """A run, loaded once: `predict`, `predict_proba`, `classes_`, `read` and `module`."""
    from .report import handwriting, using  # noqa: F401 (they register the wording)
    from .using.model import Model

    return Model(_predictor(open_run(run), model, device, jobs), tta=bool(tta))


@checked
def write_predictions(
    run: Named | None,
    data: Data,
    path: str | Path | None = None,
    *,
    tta: bool | None = None,
    overwrite: bool = False,
    shape: str | Sequence[int] | None = None,
    transpose: bool = False,
    label_column: str | int | None = None,
    metric: str | None = None,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> Submission | None:
    """For a new table or folder, with a score if it has labels. None for loose pictures, which
    `read_handwriting` takes.
    """
    loaded = _predictor(open_run(run).judged_by(metric), model, device, jobs)
    found = read_data(loaded.run.task, data, _reading(shape, transpose, label_column))
    task = with_new_rows(loaded.run.task, data, found)
    return write_new_rows(loaded, task, path, tta, overwrite=overwrite) if task else None


@checked
def predict(
    run: Named | None = None,
    files: Sequence[str | Path] = (),
    *,
    data: Data | None = None,
    output: str | Path | None = None,
    tta: bool | None = None,
    overwrite: bool = False,
    shape: str | Sequence[int] | None = None,
    transpose: bool = False,
    label_column: str | int | None = None,
    group: str | None = None,
    metric: str | None = None,
    competition: str | None = None,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> "Submission | Readings":  # noqa: UP037
    """All of `digits predict`: the submission for the run's own data, predictions for a table or
    other data, and readings of loose pictures.
    """
    reading: dict = _reading(shape, transpose, label_column) | {"group": group, "metric": metric}
    using: dict = {"model": model, "device": device, "jobs": jobs}
    if not files or (len(files) == 1 and not data and is_table(files[0])):
        run = open_run(run).judged_by(metric).require_finished()
        source = files[0] if files else data
        if source == "kaggle":
            source = load(source, competition=competition, **reading)
        if not source:
            return write_submission(run, output, tta=tta, overwrite=overwrite, **using)
        found = read_data(run.task, source, reading, may_be_its_own=not files)
        if isinstance(found, Task) and not files and is_its_data(run.task, found):
            note_origin(found)
            return write_submission(run, output, tta=tta, overwrite=overwrite, data=found, **using)
        if task := with_new_rows(run.task, source, found):
            return write_new_rows(_predictor(run, **using), task, output, tta, overwrite=overwrite)
        files, data = [str(source)], None
    unused = {"output": output, "overwrite": overwrite, "data": data, "competition": competition}
    for name, value in (unused | reading).items():
        if value:
            raise UserError(
                f"--{name.replace('_', '-')} is for the submission, or a table, and has no "
                f"effect on {files[0]}. Drop it; --json gives the labels in a form to save."
            )
    return read_handwriting(run, files, tta=bool(tta), **using)


@checked
def export(
    run: Named | None = None,
    path: str | Path = "model.onnx",
    *,
    small: bool = False,
    overwrite: bool = False,
    model: Models = None,
    device: str = "auto",
    jobs: int | None = None,
) -> "Exported":  # noqa: UP037
    """One ONNX file, checked against the run. A `small` one is one network, trained on all rows."""
    from .report import using  # noqa: F401 (it registers the wording)
    from .using import exporting

    loaded = _predictor(open_run(run), model, device, jobs)
    return exporting.export(
        loaded, Path(path).expanduser(), small=bool(small), overwrite=bool(overwrite)
    )


@checked
def submit(
    file: str | Path,
    message: str | None = None,
    *,
    competition: str | None = None,
    data: Data | None = None,
    run: str | None = None,
    timeout: float = 600,
    public_share: float | None = None,
    again: bool = False,
) -> "Score":  # noqa: UP037
    """Checks a submission, uploads it to Kaggle at most once, and waits for its score."""
    from .kaggle import checking, sending
    from .report import kaggle  # noqa: F401 (it registers the wording)

    entry = checking.check(
        Path(file), run=run, data=_task(data) if data else None, slug=competition
    )
    return sending.submit(entry, message, timeout=timeout, again=again, public_share=public_share)


@checked
def recipes() -> Catalogue:
    """Each named recipe, with its size on MNIST and its purpose."""
    return catalogue()


@checked
def as_json(result: Result) -> Any:
    """What --json prints of it."""
    return json_values.as_json(result)


@checked
def draw(result: Result) -> list[str]:
    """Saves a result's figures under figures/, and gives their paths."""
    from .report import data_figures, drawing, run_figures  # noqa: F401 (they register figures)

    return drawing.save_figures(drawing.figures_of(result))
