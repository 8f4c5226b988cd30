"""Time, memory and accuracy of `digits run`, beside the reference. Use an idle machine.

python benchmarks/pipeline.py DATA [RECIPE…]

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
from matplotlib.figure import Figure

from digit_recognizer.core.files import write_json
from digit_recognizer.report.drawing import BLUE, GREY, new_figure, save_figures

FOLDERS = Path("artifacts", ".timing")
REPORTED_REFERENCE = 99.629  # OOF, on Kaggle's rows
DIGITS = ("-m", "digit_recognizer")


def absolute(data: str) -> str:
    """Timed commands run in folders of their own."""
    return str(Path(data).resolve()) if Path(data).exists() else data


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
        cost = measured(folder, *DIGITS, *words)
        write_json(kept, json.loads((folder / "stdout.txt").read_bytes()) | cost)
    return json.loads(kept.read_bytes())


def accuracy(result: dict, kind: str) -> str:
    if f"{kind}_accuracy" not in result:
        return "unknown"
    low, high = result[f"{kind}_interval"]
    return f"{result[f'{kind}_accuracy']:.3%} [{100 * low:.3f}, {100 * high:.3f}]"


def reference(data: str, kept: Path) -> float:
    if not kept.exists():
        script = Path(__file__).with_name("reference.py")
        printed = subprocess.run([sys.executable, script, data], check=True, stdout=subprocess.PIPE)
        write_json(kept, float(printed.stdout.split()[0]))
    return json.loads(kept.read_bytes())


def speed_figure(results: dict[str, dict], reference_seconds: float) -> Figure:
    figure, axes = new_figure("Accuracy against time, 5 folds × 2 seeds", 7, 3.6)
    for name, result in results.items():
        minutes, value = result["seconds"] / 60, 100 * result["oof_accuracy"]
        axes.vlines(minutes, *(100 * end for end in result["oof_interval"]), color=BLUE)
        axes.plot(minutes, value, "o", color=BLUE)
        axes.annotate(name, (minutes, value), (8, -3), textcoords="offset points")
    place = reference_seconds / 60, REPORTED_REFERENCE
    axes.plot(*place, "o", color=GREY, fillstyle="none")
    label = "the reference: our time,\nits reported accuracy"
    axes.annotate(label, place, (8, -32), textcoords="offset points", ha="right", color=GREY)
    axes.set(xscale="log", xlabel="minutes", ylabel="OOF accuracy, % (95% interval)")
    axes.xaxis.set_major_formatter("{x:g}")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("recipes", nargs="*", default=["quick", "standard", "best"])
    arguments = parser.parse_args()
    source = absolute(arguments.data)
    yardstick = reference(source, FOLDERS / f"{Path(source).name}-reference.json")
    print(f"the reference: {yardstick:.0f} s")
    runs = {}
    for name in arguments.recipes:
        runs[name] = found = whole_run(source, name, FOLDERS / f"{Path(source).name}-{name}")
        print(
            f"{name}: {found['seconds']:.0f} s (1/{yardstick / found['seconds']:.1f}), "
            f"{found['gigabytes']:.2f} GB, OOF {accuracy(found, 'oof')}, "
            f"test {accuracy(found, 'test')}",
            flush=True,
        )
    save_figures({"speed": speed_figure(runs, yardstick)})
