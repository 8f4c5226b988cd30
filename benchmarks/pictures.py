"""Time, memory and scores of `digits run` on a picture competition. Use an idle machine.

python benchmarks/pictures.py DATA [RECIPE…] [--metric NAME] [--peers FILE.json…] [--random-folds]

Each recipe starts from the files, with nothing kept but the downloaded weights, in its own folder
under artifacts/.timing/. Then it runs again with another seed, on the features that it kept.
Results are kept, so a second call measures only what is missing. --peers scores what
benchmarks/peers.py wrote.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from pipeline import DIGITS, FOLDERS, absolute, measured

from digit_recognizer import load
from digit_recognizer.core.files import write_json
from digit_recognizer.datasets.forms import metric_of, positions


def timed(folder: Path, name: str, *words: str) -> dict:
    if not (kept := folder / f"{name}.json").exists():
        cost = measured(folder, *DIGITS, "run", *words, "--json")
        write_json(kept, json.loads((folder / "stdout.txt").read_bytes()) | cost)
    return json.loads(kept.read_bytes())


def scores(result: dict) -> str:
    found = [f"{result['seconds']:.0f} s, {result['gigabytes']:.1f} GB"]
    for kind in ("oof", "test"):
        low, high = result[f"{kind}_interval"]
        found.append(f"{kind} {result[f'{kind}_score']:.4f} [{low:.4f}, {high:.4f}]")
        if accuracy := result.get(f"{kind}_accuracy"):
            found[-1] += f" ({accuracy:.2%} right)"
    return ", ".join(found)


def peer(file: Path, data: str, metric_name: str | None) -> str:
    """Scored as its users would submit it: its probabilities, or its likeliest class."""
    result, task = json.loads(file.read_bytes()), load(data, metric=metric_name)
    assert task.answers is not None
    rows = positions(task.test_ids, result["ids"])
    given = np.array(result["probabilities"])[rows]
    given = given[:, positions(np.array(task.classes), result["classes"])]
    metric, key = metric_of(task), positions(task.answers, task.classes)
    score = metric.score(key, given if metric.takes_probabilities else given.argmax(1)).mean()
    right = np.mean(given.argmax(1) == key)
    return f"{file.stem}: {result['seconds']:.0f} s, test {score:.4f} ({right:.2%} right)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("recipes", nargs="*")
    parser.add_argument("--metric")
    parser.add_argument("--peers", nargs="*", type=Path, default=[])
    parser.add_argument("--random-folds", action="store_true", help="also with --group none")
    arguments = parser.parse_args()
    source = absolute(arguments.data)
    for recipe in arguments.recipes:
        place = FOLDERS / f"{Path(source).name}-{recipe}"
        if not (place / "first.json").exists():
            shutil.rmtree(place, ignore_errors=True)
            place.mkdir(parents=True)
        flags = ["--data", source, "--recipe", recipe]
        flags += ["--metric", arguments.metric] if arguments.metric else []
        print(f"{recipe}: {scores(timed(place, 'first', *flags))}", flush=True)
        if recipe != "best":  # whose fine-tuning would be done again
            print(f"  again: {scores(timed(place, 'again', *flags, '--seed', '1'))}", flush=True)
        if arguments.random_folds:
            print(f"  random folds: {scores(timed(place, 'random', *flags, '--group', 'none'))}")
    for peer_file in arguments.peers:
        print(peer(peer_file, source, arguments.metric))
