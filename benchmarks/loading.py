"""Time and peak memory of loading a training CSV, and its rows ten times over.

    python benchmarks/loading.py data/train.csv

Any plain CSV with a header line will do, such as train.csv of
https://www.kaggle.com/competitions/digit-recognizer. Each load runs in a fresh process.
The longer copy is written to the temporary folder. Linux and macOS only.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from digit_recognizer.datasets.loading import load


def peak_megabytes() -> float:
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no getrusage.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(file: Path) -> tuple[int, float, float, float]:
    """Rows, seconds, CPU seconds, and the process's peak memory."""
    start, cpu_start = time.perf_counter(), time.process_time()
    rows = len(load(file).labels)
    return rows, time.perf_counter() - start, time.process_time() - cpu_start, peak_megabytes()


def write_repeated(source: Path, target: Path, times: int) -> Path:
    # Line by line, since a child process starts with its parent's peak memory on record.
    with target.open("wb") as copy:
        for turn in range(times):
            with source.open("rb") as lines:
                header = next(lines)
                if not turn:
                    copy.write(header)
                copy.writelines(line if line.endswith(b"\n") else line + b"\n" for line in lines)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train_csv", type=Path)
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    print(
        f"Medians of {arguments.trials}. Python and NumPy alone take {peak_megabytes():.0f} MB.\n"
    )
    print("| rows | file, MB | seconds | CPU seconds | peak memory, MB |\n|--:|--:|--:|--:|--:|")
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh,
    ):
        for times in (1, 10):
            file = write_repeated(arguments.train_csv, Path(folder, "train.csv"), times)
            trials = [fresh.submit(measure, file).result() for _ in range(arguments.trials)]
            rows, seconds, cpu_seconds, peak = map(statistics.median, zip(*trials, strict=True))
            print(
                f"| {rows:,.0f} | {file.stat().st_size / 1e6:.0f} | {seconds:.2f} "
                f"| {cpu_seconds:.2f} | {peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
