"""Small competitions, and a recipe that trains on them in a blink."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import digit_recognizer as dr
from digit_recognizer.cli import digits as digits_command
from digit_recognizer.datasets.practice import demo

ROOT = Path(__file__).resolve().parents[1]
TINY_SETTINGS = {"layers": "8p,16p,dense32", "size": 12, "epochs": 2, "batch_size": 32}
TINY = ["--recipe", "quick", "--device", "cpu", "--jobs", "1"]
TINY += [word for key, value in TINY_SETTINGS.items() for word in ("--set", f"{key}={value}")]


@cache
def real_digits():
    """The demo's 4,000 training images (N×784) and their labels. Copy before changing."""
    task = demo()
    return task.train_images.reshape(-1, 784), task.labels


def write_csv(path, header, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, *rows] if header else rows
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")
    return path


def write_competition(folder, pixels=None, labels=None, *, test_rows=60, key=True):
    """Kaggle's files. The last `test_rows` rows are the test; by default 300 more train."""
    if pixels is None:
        pixels, labels = (array[: 300 + test_rows] for array in real_digits())
    folder, cut = Path(folder), len(pixels) - test_rows
    pixels, labels = np.asarray(pixels).tolist(), np.asarray(labels).tolist()
    names = [f"pixel{i}" for i in range(len(pixels[0]))]
    train = [[label, *row] for label, row in zip(labels[:cut], pixels[:cut], strict=True)]
    write_csv(folder / "train.csv", ["label", *names], train)
    if test_rows:
        header, answers = ["ImageId", "Label"], list(enumerate(labels[cut:], 1))
        write_csv(folder / "test.csv", names, pixels[cut:])
        write_csv(folder / "sample_submission.csv", header, [(i, 0) for i, _ in answers])
        if key:
            write_csv(folder / "solution.csv", header, answers)
    return folder


def numbers(run):
    run = dr.open_run(run)
    members = run.members
    return {str(i): (run.weights(i), m.oof, m.oof_tta, m.test) for i, m in members.items()}


def written_at(run="tiny"):
    files = Path("artifacts", run).glob("members/fold*")
    return {path.name: path.stat().st_mtime_ns for path in files}


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def digits(*words, status=0):
    """Runs `digits …` in this process, and checks its exit status."""
    result = CliRunner().invoke(digits_command, [str(w) for w in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return Outcome(result.exit_code, result.stdout, result.stderr)


def refusal(*words):
    """The message of a command that must end with status 2."""
    return digits(*words, status=2).stderr.strip().splitlines()[-1]
