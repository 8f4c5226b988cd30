"""Cross-validation on a CUDA card, beside the reference on the same card. Use an idle machine.

python benchmarks/gpu.py DATA [FLAGS…]

Other flags, such as --jobs, go to `digits train-cv`; the reference is always timed in full.
Nothing is kept. To rehearse without a card:
python benchmarks/gpu.py demo --device cpu --epochs 1 --folds 2
"""

import argparse
import platform
import tempfile
from pathlib import Path

import torch
from pipeline import DIGITS, absolute, measured
from reference import reference_seconds

import digit_recognizer as dr
from digit_recognizer.engine.device import choose_device, describe_device

TARGETS = {
    "standard": "10 s, and 20 times as fast",
    "onecycle-cnn": "4 times as fast",
    "best": "60 s",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--device", default="cuda")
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
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_up = measured(folder, *DIGITS, "config")["seconds"]
        print(f"start-up, as `digits config` takes it: {start_up:.1f} s")
        measured(folder, *DIGITS, "data", "--data", data)  # any download stays out of the times
        for recipe, target in TARGETS.items():
            words = ["--data", data, "--recipe", recipe, "--run", recipe, "--device", device]
            seconds = measured(folder, *DIGITS, "train-cv", *words, *flags)["seconds"]
            print(
                f"\n{recipe}: {seconds:.1f} s with start-up, {yardstick / seconds:.1f} times as "
                f"fast as the reference. The target on an H100: {target}."
            )
            print(dr.evaluate(folder / "artifacts" / recipe), flush=True)
