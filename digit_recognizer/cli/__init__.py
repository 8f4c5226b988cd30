"""The `digits` command. `dr` loads the library on first use, so --help loads none of it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import digit_recognizer as dr

from ..core.errors import UserError
from ..core.shell import command_line
from . import flags
from .command import Stage

CLOSING_SECONDS = 2.0


class _InOrderOfUse(click.Group):
    command_class = Stage

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="digit-recognizer")
def digits() -> None:
    """From Kaggle's train.csv to an honest submission. Try: digits run --data demo"""


def show(result: Any, *, draw: bool = False) -> dict:
    if text := str(result):
        print(text)
    return dr.as_json(result) | ({"figures": dr.draw(result)} if draw else {})


def _loaded(given: dict, default: str | None = "data") -> dict:
    """The flags, with those that say what to read replaced by the data that was read."""
    reading, source = {name: given.pop(name) for name in flags.READING}, given["data"] or default
    return given | {"data": source and dr.load(source, **reading)}


def _judging(given: dict) -> dict:
    """For a command that takes a run: its data is known, but --metric still applies."""
    return {"metric": given["metric"]} | _loaded(given, None)


def _training(given: dict, *, sweep: bool = False) -> Any:
    if given.get("budget") is not None:
        from ..core.budget import Budget

        given["budget"] = Budget.of(given["budget"])  # its clock starts before the data is read
    from ..engine.waking import waking

    prepare = dr.prepare  # loads the library, before another thread begins to import
    with waking("cpu" if given.get("cluster") else given.get("device", "cpu")):
        given = _loaded(given)
    given["settings"] += [(key, v) for key in flags.SETTINGS for v in given.pop(key, ())]
    training = prepare(**given)
    if len(training.plans) > 1 and not sweep:
        raise UserError("A setting has several values. Sweeps are for `digits train-cv`.")
    return training


def _next(step: str) -> None:
    print(f"Next: {step}")


def _upload(file: str) -> str:
    return f"upload {file} on Kaggle, or run `{command_line('digits', 'submit', file)}`."


def _assess(run: Any, **given: Any) -> tuple[dict, str]:
    """The result, and what to do next."""
    results = dr.assess(run, **given)
    found = show(next(results), draw=True)
    for result in results:
        found |= show(result)
    if "review" not in found and found["confusion"] and found["suspects"] and found["report"]:
        print("Rows that it gets wrong may be mislabelled, or just hard. To find out, open the")
        print("report in a browser, and review them.")
    if "submission" in found:
        return found, _upload(found["submission"])
    review = found.get("review")
    if review and found["report"] and (review["unanswered"] or review["seen_once"]):
        return found, f"continue the review in {found['report']}, save it, and give it to --review."
    writing = command_line("digits", "evaluate-cv", "--write-submission", "--run", found["run"])
    return found, f"`{writing}` writes the submission."


@digits.command("run")
@flags.training
@flags.cross_validation
@flags.output("submission_cv.csv")
@flags.judged_tta
@flags.margin
def run_all(margin: float | None, **given: Any) -> dict:
    """Do it all: config, data, eda, train-cv, and evaluate-cv with the submission."""
    from ..datasets.practice import PRACTICE

    judging = {name: given.pop(name) for name in ("output", "overwrite", "tta")}
    training = _training(given)
    if has_test := len(training.task.test_ids) > 0:
        dr.check_output(training.task, judging["output"], overwrite=judging["overwrite"])

    def submit_so_far(run: Any) -> None:
        options: dict = judging | {"default": "submission_cv.csv"}
        path = dr.write_submission(run, options.pop("output"), **options).path
        score = f"an OOF {run.metric.title} of {run.oof_score}"
        click.echo(f"Wrote {path}, so far with {score}", err=True)

    print("== config")
    if training.cluster:
        print(f"Training will use: the Ray cluster at {training.cluster}")
        judging["device"] = "cpu"
    else:
        show(dr.check_device(training.device))
        judging |= {"device": training.device, "jobs": training.requested_jobs}
    print("\n== data")
    show(dr.preview(training), draw=True)
    print("\n== eda")
    audit, began = dr.explore(training.as_read), time.monotonic()
    show(audit, draw=True)
    if training.budget:  # the last stage draws about as much as this one
        closing = CLOSING_SECONDS + time.monotonic() - began
        training = replace(training, budget=replace(training.budget, closing=closing))
    print("\n== train-cv")
    trained: Any = dr.train(training, margin=margin, each=submit_so_far if has_test else None)
    if not training.budget and trained.against_plain:
        print(trained)
    print("\n== evaluate-cv")
    judging |= {"submit": has_test, "data": training.task, "margin": margin}
    found, next_step = _assess(trained.best, **judging)
    if training.budget:
        print("\n== budget")
        found["budget"] = show(trained)["budget"]
    elif trained.against_plain:
        found["against_plain"] = dr.as_json(trained)["comparisons"]
    if not has_test:
        print("No test file was read, so no submission was written.")
        next_step = "put test.csv, or test pictures, beside the training rows; `digits predict`."
    elif training.task.source in PRACTICE:
        next_step = "that was practice. Unpack a competition's files into data/, and `digits run`."
    _next(next_step)
    return found


@digits.command()
def config() -> dict:
    """Say which device will train, and why."""
    found = show(dr.check_device())
    _next("data.py (or `digits data`) checks the competition's files in data/.")
    return found


@digits.command()
@flags.data
@flags.recipe
@click.option("--folds-to", metavar="FILE", help="Write each row's fold, for another tool.")
@flags.folds
def data(folds_to: str | None, **given: Any) -> dict:
    """Load and check the data, and preview the augmentation."""
    found = show(dr.preview(training := _training(given, sweep=True)), draw=True)
    found |= show(dr.write_folds(training, folds_to)) if folds_to else {}
    _next("eda.py (or `digits eda`) looks for oddities in it.")
    return found


@digits.command()
@flags.data
def eda(**given: Any) -> dict:
    """Explore the data: balance, pixel statistics, anomalies."""
    print(task := _loaded(given)["data"])
    found = show(dr.explore(task), draw=True)
    _next("train.py (or `digits train`) trains one model, and train_cv.py an ensemble.")
    return found


@digits.command()
@flags.training
@click.option("--all-rows", is_flag=True, help="Hold no rows out, and keep the last epoch.")
@flags.estimate_only
def train(all_rows: bool, estimate_only: bool, **given: Any) -> dict:
    """Train one model on a stratified 90/10 split."""
    training = _training(given | {"kind": "all-rows" if all_rows else "split"})
    if estimate_only:
        return show(dr.estimate(training))
    found = show(dr.train(training), draw=True)
    if len(training.task.test_ids):
        _next("predict.py (or `digits predict`) writes the submission.")
    return found


def _show_readings(readings: Any) -> list[dict]:
    errors = "\n".join(reading.error for reading in readings if reading.error)
    print(str(readings).removesuffix(errors).rstrip("\n"))
    dr.draw(readings)
    if errors:
        raise UserError(errors, result=dr.as_json(readings))
    return dr.as_json(readings)


@digits.command()
@click.argument("images", nargs=-1, metavar="[IMAGE... | TABLE]")
@click.option(
    "--write-submission",
    is_flag=True,
    expose_value=False,
    help="The default, unless given pictures or a table.",
)
@flags.judged_tta
@flags.output("submission.csv")
@flags.trained_run
def predict(images: tuple[str, ...], run: str | None, **given: Any) -> dict | list[dict]:
    """Write a submission from any finished run; or label pictures, folders or a table of pixels.

    With --data, other data than the run's own is labelled too, and scored if it has labels.
    """
    from ..analysis.submitting import Submission

    predicted = dr.predict(run, images, **given)
    if not isinstance(predicted, Submission):
        return _show_readings(predicted)
    found = show(predicted)
    if predicted.is_an_entry:
        _next(_upload(found["submission"]))
    return found


@digits.command()
@click.option("--output", "path", default="model.onnx", show_default=True, metavar="FILE")
@click.option("--overwrite", is_flag=True, help="Replace the file if it is there.")
@click.option("--small", is_flag=True, help="One network, trained on all rows, and its cost.")
@flags.run_name
@flags.run_model
@flags.hardware
def export(**given: Any) -> dict:
    """Write a run as one ONNX file, to use without Python or torch."""
    return show(dr.export(**given))


@digits.command()
@flags.training
@flags.cross_validation
@flags.estimate_only
@flags.margin
def train_cv(estimate_only: bool, margin: float | None, **given: Any) -> dict:
    """Cross-validate: a model for each fold and seed. The same command resumes.

    Repeat a setting (--set lr=0.01 --set lr=0.02), --epochs, --recipe or --model to sweep: each
    combination is trained, and then judged against the first.
    """
    training = _training(given, sweep=True)
    if estimate_only:
        return show(dr.estimate(training))
    is_judged = len(training.plans) > 1 or (training.plans[0].added.flags and not training.budget)
    found = show(dr.train(training, margin=margin), draw=bool(is_judged))
    _next(
        "evaluate_cv.py (or `digits evaluate-cv`) judges it; add --write-submission for the file."
    )
    return found


@digits.command()
@click.option("--write-submission", is_flag=True, help="Average all models into a submission.")
@flags.output("submission_cv.csv")
@flags.judged_tta
@click.option("--export", is_flag=True, help="Write out-of-fold and test probabilities as CSV.")
@click.option("--review", metavar="FILE", help="The CSV saved by the report's blind label review.")
@flags.margin
@flags.trained_run
def evaluate_cv(write_submission: bool, **given: Any) -> dict:
    """Judge a cross-validation: the score, TTA, ensembling, errors, labels."""
    is_wanted = write_submission or given["output"] is not None
    found, next_step = _assess(submit=is_wanted, **_judging(given))
    _next(next_step)
    return found


@digits.command()
def recipes() -> list[dict]:
    """List the recipes, with their size on MNIST and their purpose."""
    return show(dr.recipes())["recipes"]


@digits.command()
@click.argument("names", nargs=-1, metavar="[A B…]")
@click.option("--truth", metavar="FILE", help="An answer key, to judge submission files by.")
@flags.margin
@flags.data
def compare(names: tuple[str, ...], **given: Any) -> dict:
    """Is my improvement real? Judge each later run or file against the first.

    With no names, rank the finished runs. --data only supplies the images of submission files.
    """
    found = show(dr.compare(*names, **_judging(given)), draw=True)
    if not given["truth"]:
        _next(
            "`digits predict --run NAME` writes a run's submission; `digits blend` averages runs."
        )
    return found


@digits.command()
@click.argument("names", nargs=-1, required=True, metavar="A B…")
@click.option("--run", metavar="NAME", help="[default: named after its parts]")
@click.option(
    "--weights", metavar="equal|fitted|W,W…", help="[default: fitted, unless equal ones do as well]"
)
@flags.margin
def blend(names: tuple[str, ...], margin: float | None, **given: Any) -> dict:
    """Average runs on the same folds into a run, and judge it against each."""
    print(blended := dr.blend(*names, **given))
    found = show(dr.compare_parts(blended, margin=margin), draw=True)
    shares = zip(blended.record["parts"], blended.shares[-1], strict=True)
    instead = [name for name, share in shares if share == 1]
    instead += [own["a"] for own in found["comparisons"] if own["verdict"] == "worse"]
    if instead:
        print(f"The blend adds nothing to {instead[0]} alone.")
    best = instead[0] if instead else blended.name
    _next(command_line("digits", "evaluate-cv", "--write-submission", "--run", best))
    return dr.as_json(blended) | found


@digits.command("import")
@click.argument("oof", metavar="OOF.csv")
@click.argument("test", metavar="[TEST.csv]", required=False)
@click.option("--run", metavar="NAME", required=True, help="The name to give it.")
@click.option("--folds", type=int, help="[default: those of the last cross-validation, or 5]")
@flags.data
def import_run(**given: Any) -> dict:
    """Make a run of another tool's probabilities: an id, and a column for each class."""
    found = show(dr.import_run(**_loaded(given)))
    _next("`digits compare` ranks it, and `digits blend` blends it with another run.")
    return found


@digits.command()
@click.argument("words", nargs=-1, metavar="[remove NAME… | rename NAME NEW]")
def runs(words: tuple[str, ...]) -> dict | list[dict]:
    """List the runs, or remove or rename some. A blend keeps its own copy of each part."""
    match words:
        case () | ("list",):
            return show(dr.runs())["runs"]
        case ("remove", *names) if names:
            return show(dr.remove_runs(*names))["names"]
        case ("rename", name, new_name):
            return show(dr.rename_run(name, new_name))["names"]
    raise UserError(
        "Give `digits runs`, `digits runs remove NAME…` or `digits runs rename NAME NEW`."
    )


@digits.command()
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
def submit(competition: str | None, **given: Any) -> dict:
    """Check a submission, upload it to Kaggle and wait for its score."""
    # Unless there is something to download, --competition only says where to submit.
    given["competition"] = competition if given["data"] == "kaggle" else None
    default = "data" if any(given[name] for name in flags.READING) else None
    return show(dr.submit(competition=competition, **_loaded(given, default)))
