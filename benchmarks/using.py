"""How fast a finished run of small images predicts, beside a plain torch loop. Use an idle machine.

python benchmarks/using.py RUN
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from pipeline import DIGITS

import digit_recognizer as dr
from digit_recognizer.core.pictures import each_picture
from digit_recognizer.learners.networks import build_network
from digit_recognizer.store.run import Run


def timed(title: str, work: Callable[[], object], times: int = 1) -> None:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{title}: {1000 * statistics.median(seconds):,.1f} ms", flush=True)


@torch.inference_mode()
def plain_loop(run: Run) -> None:
    """The same networks on all cores, on images that have their size already."""
    for own, _ in run.averaged():
        channels, *sides = run.task.shape
        shape = channels, *(own.plan.recipe.size or side for side in sides)
        network = torch.nn.Sequential(
            *build_network(own.plan.recipe, shape, len(run.classes))
        ).eval()
        for batch in torch.from_numpy(run.task.test_images[:, :, : shape[1], : shape[2]]).split(
            256
        ):
            network(batch / 255).softmax(1)


def main(run: Run, folder: Path) -> None:
    model, images = dr.predictor(run, device="cpu"), run.task.test_images
    timed("one array", lambda: model.predict(images[0]), 200)
    for count in (100, 1000, len(images)):
        timed(f"{count:,} arrays", lambda: model.predict(images[:count]), 1 + 2 * (count <= 1000))  # noqa: B023
    timed(f"{len(images):,} in a plain loop", lambda: plain_loop(run))

    sheet = Image.new("RGB", (4000, 3000), "white")
    sheet.paste(next(each_picture(255 - images[:1])).resize((900, 900)), (1500, 1000))
    sheet.save(photo := folder / "photo.jpg")
    timed("a photo of 12 megapixels", lambda: model.predict(photo), 9)
    command = [sys.executable, *DIGITS, "predict", str(photo), f"--run={run.folder.resolve()}"]
    quiet: dict = {"cwd": folder, "check": True, "capture_output": True}
    timed("digits predict of it", lambda: subprocess.run(command, **quiet), 5)

    timed("export", lambda: print(dr.export(run, folder / "model.onnx")))
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    timed("one array in onnxruntime", lambda: session.run(None, {"image": images[:1]}), 200)
    found = np.vstack([session.run(None, {"image": b})[0] for b in np.array_split(images, 100)])
    stored = model.predictor.calibrate(model.predictor.test_probabilities())
    other = np.sum(found.argmax(1) != stored.argmax(1))
    print(f"all test rows: within {abs(found - stored).max():.1g}, {other} other labels")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    with tempfile.TemporaryDirectory() as place:
        main(dr.open_run(parser.parse_args().run), Path(place))
