"""The classic systems on MNIST's official split, and their reported claims put to the test.

python benchmarks/classics.py MNIST_FOLDER

MNIST_FOLDER holds the four IDX files of LeCun, Cortes and Burges
(https://ossci-datasets.s3.amazonaws.com/mnist/). The claims are judged on --claims-data, out of
fold. Runs go to artifacts/classic-*, and a second call trains only what is missing.
"""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path

import loky
import numpy as np

import digit_recognizer as dr
from digit_recognizer.analysis.submitting import Submitter
from digit_recognizer.core.files import write_json
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.plan import MemberId, Plan
from digit_recognizer.core.progress import Advance
from digit_recognizer.core.turns import to_the_end
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.engine.placing import Placer
from digit_recognizer.engine.trainer import Trainer
from digit_recognizer.engine.workers import run_tasks
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.loop import training
from digit_recognizer.report.sentences import describe_collapses
from digit_recognizer.report.wording import comparison_lines
from digit_recognizer.stats.accuracy import Accuracy

# Errors in the 10,000 test rows, plain and with TTA. The slowest recipes come first.
REPORTED: dict[str, tuple[int, ...]] = {
    "deotte-cnn": (36,),
    "small-cnn": (57,),
    "plateau-cnn": (46,),
    "plateau-cnn-unstable": (122,),
    "numpy-mlp": (134, 108),
    "gamma-cnn": (),
    "dense-augmented": (129,),
    "dense": (156,),
    "numpy-cnn": (529, 512),
}
SEEDS = {"deotte-cnn": 1, "numpy-cnn": 10}  # the first is slow, and the second hangs on its seed
CONTENDERS = RECIPES | {"numpy-mlp-last": RECIPES["numpy-mlp"].changed({"average": 0})}
CLAIMS = [  # the second is said to beat the first
    ("dense-augmented", "small-cnn"),
    ("plateau-cnn-unstable", "plateau-cnn"),
    ("numpy-mlp-last", "numpy-mlp"),
    ("dense", "dense-augmented"),
]


def official(data: str, name: str, seed: int, advance: Advance) -> None:
    """Seconds are processor time, so they hold on a machine that has other work."""
    run_name, recipe = f"classic-{name}-{seed}", RECIPES[name]
    if (result := Path("artifacts", run_name, "benchmark.json")).exists():
        return
    plan = Plan(recipe, "split" if recipe.validates else "all-rows", folds=1, seed=seed, seeds=1)
    task, start = dr.load(data), time.process_time()
    (run,) = Trainer(
        task, [plan], Placer(task, plan), run_name, requested_device="cpu", requested_jobs=1
    ).train()
    seconds = time.process_time() - start
    submitter = Submitter(Predictor(run, device="cpu", jobs=1))
    scores = [
        submitter.score(tta, "").test_accuracy for tta in (False, True)[: len(REPORTED[name]) or 1]
    ]
    write_json(result, {"seconds": seconds, "errors": [s.rows - s.correct for s in scores if s]})


def contender(data: str, name: str, advance: Advance) -> None:
    dr.cross_validate(data, CONTENDERS[name], folds=2, run=f"classic-{name}", device="cpu", jobs=1)


def on_the_demo(name: str, advance: Advance) -> None:
    run = f"classic-{name}-demo"
    dr.cross_validate("demo", name, folds=2, seeds=1, epochs=10, run=run, device="cpu", jobs=1)


def peek(data: str, batch_size: int, seed: int, advance: Advance) -> None:
    """`dense`'s test errors at each epoch: to explain its reported figure, never to choose."""
    if (result := Path("artifacts", ".peeks", f"{batch_size}-{seed}.json")).exists():
        return
    mnist = dr.load(data)
    recipe = RECIPES["dense"].changed({"batch_size": batch_size})
    key = np.searchsorted(mnist.classes, np.asarray(mnist.answers))
    with isolated(Plan(recipe, seed=seed).seed_of(MemberId(0, 0)), "cpu"):
        classifier = Classifier(recipe, mnist.shape, len(mnist.classes))
        classifier.adapt_to(mnist.train_images)
        rows = (mnist.train_images, mnist.labels), (mnist.test_images, key)
        history, _ = to_the_end(training(classifier, *rows))
    write_json(result, [round(len(key) * (1 - (e.validation_accuracy or 0))) for e in history])


def percent(errors: int) -> str:
    accuracy = Accuracy(10_000 - errors, 10_000)
    return "{:.2%} [{:.2f}, {:.2f}]".format(accuracy.value, *(100 * e for e in accuracy.interval))


def show_official(name: str, seeds: range) -> None:
    runs = [dr.open_run(f"classic-{name}-{seed}") for seed in seeds]
    results = [json.loads((run.folder / "benchmark.json").read_bytes()) for run in runs]
    seconds = statistics.mean(result["seconds"] for result in results)
    for tta, errors in enumerate(zip(*(result["errors"] for result in results), strict=True)):
        reported = percent(REPORTED[name][tta]) if REPORTED[name] else "none"
        mean = percent(round(statistics.mean(errors)))
        print(f"| {name}{' with TTA' * tta} | {reported} | {mean} | {errors} | {seconds:.0f} |")
    for run in runs:
        if collapses := describe_collapses(run):
            print(f"  {run.name}: {collapses[0]}")


def show_claims() -> None:
    for names in CLAIMS:
        judgement = dr.compare(*(f"classic-{name}" for name in names))
        accuracies = [f"{side.score.value:.3%}" for side in judgement.sides]
        print(*accuracies, *comparison_lines(judgement.comparisons[0]))
    for name in ("numpy-mlp-last", "numpy-mlp"):
        print(name, *comparison_lines(dr.evaluate(f"classic-{name}").comparisons[0]))
    for name in ("plateau-cnn-unstable", "plateau-cnn"):
        print(f"{name}: {describe_collapses(dr.open_run(f'classic-{name}')) or 'no collapse'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mnist")
    parser.add_argument("--claims-data", default="mnist", help="anything that --data takes")
    parser.add_argument("--jobs", type=int, default=loky.cpu_count(only_physical_cores=True))
    given = parser.parse_args()
    seeds = {name: range(SEEDS.get(name, 3)) for name in REPORTED}
    tasks = [partial(official, given.mnist, name, seed) for name in seeds for seed in seeds[name]]
    contenders = dict.fromkeys(name for claim in CLAIMS for name in claim)
    tasks[1:1] = [partial(contender, given.claims_data, name) for name in contenders]
    tasks += [partial(on_the_demo, name) for name in REPORTED]
    tasks += [partial(peek, given.mnist, size, seed) for size in (32, 128) for seed in range(3)]
    dr.load(given.claims_data)  # any download happens once, and not in each worker
    list(run_tasks(enumerate(tasks), given.jobs, lambda amount: None))
    print("| Recipe | Reported | Mean of ours | Errors by seed | Core-seconds |")
    for name in REPORTED:
        show_official(name, seeds[name])
    for file in sorted(Path("artifacts", ".peeks").glob("*.json")):
        by_epoch = json.loads(file.read_bytes())
        print(f"dense, batch-seed {file.stem}: last epoch {by_epoch[-1]}, best {min(by_epoch)}")
    show_claims()
    for name in REPORTED:
        print(f"{name} on the demo: {dr.open_run(f'classic-{name}-demo').oof_accuracy}")
