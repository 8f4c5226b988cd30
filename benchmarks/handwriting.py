"""How often pictures are read right: real ones in folders, and rendered ones of each condition.

    python benchmarks/handwriting.py RUN FOLDER... --rendered 100

RUN is trained on MNIST digits, and has an answer key. A picture's name begins with its answer and
a dash: 0417-a.png. If the answer is not all digits, the picture is right when it gets no label.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from handwriting_pages import CONDITIONS, Page, render, side_by_side

from digit_recognizer.core.files import write_json
from digit_recognizer.core.task import Task
from digit_recognizer.engine.inference import Predictor
from digit_recognizer.handwriting.reading import Reader
from digit_recognizer.store.workspace import open_run


def score(reader: Reader, folder: Path) -> dict:
    right, seconds = [], []
    digits_right = unlabelled = sure_and_wrong = 0
    for file in sorted(folder.glob("*-*")):
        start = time.process_time()
        (reading,) = reader.read(file)
        seconds.append(time.process_time() - start)
        answer = file.name.split("-")[0]
        read = None if reading.label is None else reading.text
        right.append(read == (answer if answer.isdigit() else None))
        digits_right += re.sub("[. ]", "", read or "") == answer
        unlabelled += read is None
        sure_and_wrong += not right[-1] and (reading.confidence or 0) >= 0.9
    return {
        "pictures": len(right),
        "right": sum(right),
        "right, points and spaces aside": digits_right,
        "without a label": unlabelled,
        "wrong at 90% or more": sure_and_wrong,
        "median CPU ms": round(1000 * np.median(seconds)),
    }


def write_rendered(folder: Path, task: Task, page: Page, count: int, length: int) -> None:
    """Numbers of `length` test digits. Those of none are empty pages."""
    for i in range(count):
        rows = slice(i * length, (i + 1) * length)
        digits = task.test_images[rows, 0] if length else np.zeros((1, 28, 28), np.uint8)
        answer = "".join(np.asarray(task.answers)[rows]) or "blank"
        image = side_by_side(digits) if length > 1 else digits[0]
        (folder / f"{answer}-{i}").write_bytes(render(image, page, np.random.default_rng([1, i])))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--rendered", type=int, default=0, help="digits for each condition")
    parser.add_argument("--output", type=Path, default=Path("artifacts/handwriting.json"))
    args = parser.parse_args()

    run = open_run(args.run).require_finished()
    if args.rendered and (run.task.answers is None or run.task.shape != (1, 28, 28)):
        parser.error(f"{run.name} needs 28×28 test digits with an answer key, as --data mnist has.")
    reader, results = Reader(Predictor(run)), {}

    def report(name: str, folder: Path) -> None:
        results[name] = row = score(reader, folder)
        write_json(args.output, results)
        print(f"{name:42}{row['right'] / row['pictures']:6.1%} {row}", flush=True)

    for folder in args.folders:
        report(folder.name, folder)
    for name, page in CONDITIONS.items() if args.rendered else ():
        for length, share in ((1, 1), (4, 2), (0, 10)):
            with tempfile.TemporaryDirectory() as folder:
                write_rendered(Path(folder), run.task, page, args.rendered // share or 1, length)
                report(f"{name}, {length} digits", Path(folder))


if __name__ == "__main__":
    main()
