"""Cross-validation on a CUDA card, beside the reference on the same card. Use an idle machine.

python benchmarks/gpu.py DATA [--recipes NAME…] [--repeats N] [FLAGS…]

Each time is that of a whole `digits train-cv`, from the CSV files, with nothing kept from before.
Other flags, such as --jobs, go to that command. To rehearse without a card:
python benchmarks/gpu.py demo --recipes quick --device cpu --epochs 1 --folds 2
"""

import argparse
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from pipeline import DIGITS, absolute
from reference import reference_seconds

import digit_recognizer as dr
from digit_recognizer.engine.device import choose_device, describe_device


def timed(folder: str, *words: str) -> tuple[float, float]:
    """Seconds in all, and until the run is announced: imports, reading, the card and the folds."""
    start, start_up, said = time.perf_counter(), 0.0, []
    pipes: dict = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *DIGITS, *words], cwd=folder, **pipes) as process:
        for line in process.stderr or ():
            said.append(line)
            if line.startswith("Run ") and not start_up:
                start_up = time.perf_counter() - start
    if process.returncode:
        sys.exit("".join(said))
    return time.perf_counter() - start, start_up


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--recipes", nargs="+", default=["standard", "onecycle-cnn", "best"])
    parser.add_argument("--repeats", type=int, default=1, help="each with the next --seed")
    given, flags = parser.parse_known_args()
    try:
        device, data = choose_device(given.device), absolute(given.data)
    except dr.UserError as error:
        parser.error(str(error))
    print(
        f"{describe_device(device)}, Python {platform.python_version()}, "
        f"torch {torch.__version__}, CUDA {torch.version.cuda}"
    )
    yardstick = reference_seconds(data, device)
    print(f"the reference: {yardstick:.1f} s")
    for recipe in given.recipes:
        for seed in map(str, range(given.repeats)):
            with tempfile.TemporaryDirectory() as folder:
                words = ["--data", data, "--recipe", recipe, "--seed", seed, "--device", device]
                seconds, start_up = timed(folder, "train-cv", "--run", recipe, *words, *flags)
                print(
                    f"\n{recipe}, seed {seed}: {seconds:.1f} s ({start_up:.1f} s of start-up), "
                    f"{yardstick / seconds:.1f} times as fast as the reference"
                )
                run = dr.open_run(Path(folder, "artifacts", recipe))
                print(dr.evaluate(run))
                if run.task.answers is not None:
                    test = dr.write_submission(run, Path(folder, "submission.csv"), tta=False)
                    print(f"test: {test.test_score}", flush=True)
