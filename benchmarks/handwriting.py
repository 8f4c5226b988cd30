"""Accuracy on drawings and rendered photos, beside that of plain invert-and-resize.

    python benchmarks/handwriting.py RUN DRAWINGS --digits 300

RUN is trained on MNIST digits, and has an answer key. DRAWINGS is a folder of 200 drawings from
Niklas Henning's HwD-1000 (MIT licence), in which a name's first character is its digit.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from handwriting_pages import CONDITIONS, Page, render
from PIL import Image, ImageOps

from digit_recognizer.core.files import write_json
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.handwriting.reading import Reader
from digit_recognizer.stats.accuracy import Accuracy
from digit_recognizer.store.workspace import open_run

DIGITS_FOR_EACH_BLANK = 15


def inverted_and_resized(file: Path) -> np.ndarray:
    with Image.open(file) as picture:
        return np.asarray(ImageOps.invert(picture.convert("L")).resize((28, 28)))[None]


def score(predictor: Predictor, files: list[Path], answers: np.ndarray) -> dict:
    start = time.process_time()
    readings = Reader(predictor).read(files)
    seconds = time.process_time() - start
    ours = np.array([str(reading.label) for reading in readings])
    plain = predictor.probabilities(np.stack([inverted_and_resized(file) for file in files]))
    return {
        "pictures": len(files),
        "correct": int((ours == answers).sum()),
        "plain_correct": int((predictor.run.task.names(plain.argmax(1)) == answers).sum()),
        "mean_confidence": float(np.mean([reading.confidence or 0 for reading in readings])),
        "wrong": [files[i].name for i in np.flatnonzero(ours != answers)],
        "cpu_seconds_each": seconds / len(files),
    }


def score_rendered(
    predictor: Predictor, page: Page, digits: np.ndarray, answers: np.ndarray
) -> dict:
    blanks = np.zeros_like(digits[: max(1, len(digits) // DIGITS_FOR_EACH_BLANK)])
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(row)) for row in range(len(digits) + len(blanks))]
        for row, digit in enumerate([*digits, *blanks]):
            files[row].write_bytes(render(digit, page, np.random.default_rng([1, row])))
        statuses = [reading.status for reading in Reader(predictor).read(files[len(digits) :])]
        blank = {"blank_pages": len(blanks), "reported_blank": statuses.count("blank")}
        return score(predictor, files[: len(digits)], answers) | blank


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    parser.add_argument("drawings", type=Path)
    parser.add_argument("--digits", type=int, default=300, help="test digits for each condition")
    parser.add_argument("--output", type=Path, default=Path("artifacts/handwriting.json"))
    args = parser.parse_args()

    run = open_run(args.run).require_finished()
    predictor, task = Predictor(run), run.task
    if task.answers is None or task.shape != (1, 28, 28):
        parser.error(f"{run.name} needs 28×28 test digits with an answer key, as --data mnist has.")
    digits, answers = task.test_images[: args.digits, 0], task.answers[: args.digits]
    as_given = task.names(predictor.test_probabilities()[: args.digits].argmax(1))
    print(f"{'the test digits themselves':30}{Accuracy.of(as_given == answers)}")

    setup = {"run": run.name, "created": run.record["created"], "digits": len(digits)}
    earlier = json.loads(args.output.read_bytes()) if args.output.exists() else {}
    results = earlier["conditions"] if earlier.get("setup") == setup else {}
    for name in ["drawings", *CONDITIONS]:
        if name == "drawings":
            files = sorted(args.drawings.glob("*.png"))
            results[name] = score(predictor, files, np.array([file.name[0] for file in files]))
        elif name not in results:
            results[name] = score_rendered(predictor, CONDITIONS[name], digits, answers)
        write_json(args.output, {"setup": setup, "conditions": results})
        row = results[name]
        line = f"{name:30}{Accuracy(row['correct'], row['pictures'])}"
        line += f"; plain {row['plain_correct'] / row['pictures']:.1%}"
        if "blank_pages" in row:
            line += f"; blank {row['reported_blank']} of {row['blank_pages']}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
