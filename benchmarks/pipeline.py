"""Time, memory and accuracy of whole commands, as a user runs them. Use an idle machine.

python benchmarks/pipeline.py DATA quick standard
python benchmarks/pipeline.py DATA quick --commands

DATA is anything that --data takes. Each recipe runs in its own folder under artifacts/.timing/,
where its result is kept, so a second call measures only what is missing. A run that was cut off
starts afresh, as a resumed run's time means nothing.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from digit_recognizer.files import write_json

FOLDERS = Path("artifacts", ".timing")


def measured(folder: Path, *words: str) -> dict:
    """Memory is the peak over all processes; where the system can, shared pages count once."""
    output, start, peak = folder / "stdout.txt", time.perf_counter(), 0
    with output.open("wb") as out, (folder / "stderr.txt").open("wb") as errors:
        process = subprocess.Popen([sys.executable, *words], cwd=folder, stdout=out, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                sizes = [p.memory_full_info() for p in (parent, *parent.children(recursive=True))]
                peak = max(peak, sum(getattr(size, "pss", size.rss) for size in sizes))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
    if process.returncode:
        sys.exit((folder / "stderr.txt").read_text())
    return {"seconds": time.perf_counter() - start, "gigabytes": peak / 1e9}


def whole_run(data: str, recipe: str, folder: Path) -> dict:
    kept = folder / "result.json"
    if not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        words = ["run", "--data", data, "--recipe", recipe, "--run", recipe, "--json"]
        cost = measured(folder, "-m", "digit_recognizer", *words)
        write_json(kept, json.loads((folder / "stdout.txt").read_bytes()) | cost)
    return json.loads(kept.read_bytes())


def each_command(data: str, run: str, folder: Path) -> None:
    library = "import sys, digit_recognizer as dr; "
    commands = [
        ["--help"],
        ["config"],
        ["data", "--data", data],
        ["eda", "--data", data],
        ["evaluate-cv", "--write-submission", "--no-tta"],
        ["predict"],
        ["predict", str(Path("figures", "cv_confusion.png"))],
        ["compare", run, run],
    ]
    calls = {f"digits {' '.join(words)}": ["-m", "digit_recognizer", *words] for words in commands}
    for call in ("dr.load(sys.argv[1])", "print(dr.evaluate())", "dr.write_submission(tta=False)"):
        calls[call] = ["-c", library + call, data]
    for name, words in calls.items():
        cost = measured(folder, *words)
        print(f"  {cost['seconds']:5.1f} s {cost['gigabytes']:5.2f} GB   {name}", flush=True)


def accuracy(result: dict, kind: str) -> str:
    if f"{kind}_accuracy" not in result:
        return "unknown"
    low, high = result[f"{kind}_interval"]
    return f"{result[f'{kind}_accuracy']:.3%} [{100 * low:.3f}, {100 * high:.3f}]"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--commands", action="store_true", help="also time each later command")
    arguments = parser.parse_args()
    path = Path(arguments.data)
    source = str(path.resolve()) if path.exists() else arguments.data
    for name in arguments.recipes:
        place = FOLDERS / f"{Path(source).name}-{name}"
        found = whole_run(source, name, place)
        print(
            f"{name}: {found['seconds']:.0f} s, {found['gigabytes']:.2f} GB, "
            f"OOF {accuracy(found, 'oof')}, test {accuracy(found, 'test')}",
            flush=True,
        )
        if arguments.commands:
            each_command(source, name, place)
