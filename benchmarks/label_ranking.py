"""How high do wrong labels rank among the suspects, here and in cleanlab?

    python benchmarks/label_ranking.py flips --data FOLDER
    python benchmarks/label_ranking.py confirmed MNIST_FOLDER REVIEW_CSV

`flips` changes 1% of the labels before training: to a random class, and then to the class that a
run on the unchanged labels puts highest among the others. `confirmed` cross-validates MNIST's
training and test rows together, and finds the test labels that people confirmed to be wrong.

MNIST is by LeCun, Cortes and Burges, as four IDX files. The review is from Northcutt, Athalye and
Mueller (2021), https://github.com/cleanlab/label-errors, as a CSV with the columns test_index
(from 0), given_label and confirmed_error (0 or 1).

Runs go to artifacts/, so the same command resumes. Each result is added to --output as it comes.
"""

import csv
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from cleanlab.rank import get_label_quality_scores

import digit_recognizer as dr
from digit_recognizer.analysis.evaluation import evaluate
from digit_recognizer.cli import flags
from digit_recognizer.cli.command import Stage
from digit_recognizer.core.errors import UserError
from digit_recognizer.core.files import write_json
from digit_recognizer.core.named_recipes import named_recipe
from digit_recognizer.core.task import Task
from digit_recognizer.datasets.idx import read_idx
from digit_recognizer.datasets.loading import load
from digit_recognizer.stats.labels import rank_labels
from digit_recognizer.store.run import Run

FLIPPED_SHARE = 0.01
LIST_LENGTH = 1.2  # times the number of flips

options = flags.together(
    click.option("--folds", default=5, show_default=True),
    click.option("--seeds", default=1, show_default=True),
    click.option("--epochs", type=int, help="[default: the recipe's]"),
    click.option("--output", type=Path, default="artifacts/label_ranking.json", show_default=True),
    flags.hardware,
)


def cross_validate(task: Task, given: dict) -> Run:
    recipe = named_recipe("quick").changed({"epochs": given["epochs"]} if given["epochs"] else {})
    return dr.cross_validate(
        task, recipe, **{k: given[k] for k in ("folds", "seeds", "device", "jobs")}
    )


def ranks_by_method(run: Run) -> dict[str, np.ndarray]:
    """Each row's rank from 1. All methods get the same calibrated probabilities."""
    calibrated = evaluate(run).calibrated
    orders = {"ours": rank_labels(run.labels, calibrated)}
    for method in ("self_confidence", "normalized_margin"):
        quality = get_label_quality_scores(run.labels, calibrated, method=method)
        orders[f"cleanlab {method}"] = np.argsort(quality, kind="stable")
    return {name: np.argsort(order) + 1 for name, order in orders.items()}


def record(output: Path, name: str, run: Run, result: dict) -> dict:
    about = {"run": run.name, "rows": len(run.labels), "oof_accuracy": run.oof_accuracy.value}
    about |= {"device": run.record["device"], "seconds": round(run.seconds)}
    entry = {name: about | result}
    write_json(output, (json.loads(output.read_bytes()) if output.exists() else {}) | entry)
    print(f"{name}: {json.dumps(entry[name])}")
    return entry


def flip_and_find(
    name: str, clean: Task, rows: np.ndarray, new_labels: np.ndarray, given: dict
) -> dict:
    labels = clean.labels.copy()
    labels[rows] = new_labels
    run = cross_validate(replace(clean, labels=labels, source=name), given)
    listed = math.floor(LIST_LENGTH * len(rows))
    found = {method: (r[rows] <= listed).mean() for method, r in ranks_by_method(run).items()}
    return record(given["output"], name, run, {"flips": len(rows), "list": listed, "found": found})


@click.group(help=__doc__.splitlines()[0])
def main() -> None:
    pass


@main.command(cls=Stage)
@click.option("--data", required=True, help="As for `digits train-cv`.")
@options
def flips(data: str, **given: Any) -> dict:
    """The share of injected flips within a list 1.2 times their number."""
    full = load(data)
    clean = replace(
        full, test_images=full.test_images[:0], test_ids=full.test_ids[:0], answers=None
    )
    random, total, classes = np.random.RandomState(0), len(clean.labels), len(clean.classes)
    rows = random.choice(total, math.ceil(FLIPPED_SHARE * total), replace=False)
    uniform = (clean.labels[rows] + random.randint(1, classes, len(rows))) % classes
    results = flip_and_find("uniform flips", clean, rows, uniform, given)

    others = cross_validate(full, given).oof[rows]
    others[np.arange(len(rows)), clean.labels[rows]] = -1
    return results | flip_and_find("runner-up flips", clean, rows, others.argmax(1), given)


def read_mnist(folder: Path) -> tuple[Task, int]:
    """All rows as training rows, and the position of the first test row."""

    def file(name: str) -> Path:
        return folder / name if (folder / name).exists() else folder / f"{name}.gz"

    parts = [
        read_idx(file(f"{part}-images-idx3-ubyte"), file(f"{part}-labels-idx1-ubyte"))
        for part in ("train", "t10k")
    ]
    images = np.vstack([part.images for part in parts])
    labels = np.hstack([np.asarray(part.labels, np.int64) for part in parts])
    no_ids = np.array([], str)
    everything = Task(images, labels, tuple("0123456789"), images[:0], no_ids)
    return replace(everything, source="all of MNIST"), len(parts[0].images)


@main.command(cls=Stage)
@click.argument("mnist", type=Path)
@click.argument("review", type=click.File(encoding="utf-8-sig"))
@options
def confirmed(mnist: Path, review: Any, **given: Any) -> dict:
    """The ranks of the confirmed errors, among all rows and among the test rows."""
    task, first_test = read_mnist(mnist)
    errors = [line for line in csv.DictReader(review) if line["confirmed_error"] == "1"]
    indices = np.array([int(line["test_index"]) for line in errors])
    test_labels = task.labels[first_test:]
    if test_labels[indices].tolist() != [int(line["given_label"]) for line in errors]:
        raise UserError(f"{review.name}: its labels are not those in {mnist}. Use MNIST as it is.")
    run = cross_validate(task, given)
    ranks = {
        method: {
            "among all rows": rank[first_test + indices].tolist(),
            "among test rows": (rank[first_test:].argsort().argsort() + 1)[indices].tolist(),
        }
        for method, rank in ranks_by_method(run).items()
    }
    result = {"suspects": run.oof_accuracy.errors, "test_index": indices.tolist(), "ranks": ranks}
    return record(given["output"], "confirmed errors", run, result)


if __name__ == "__main__":
    main()
