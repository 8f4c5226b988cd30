"""How many near-copies are found, how many distinct images are taken for copies, and how fast.

python benchmarks/copies.py DATA…

`Rare` adds copies of 300 of the training rows. `Common` has 3,000 rows and a copy of each.
"""

import argparse
import io
import time
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

import digit_recognizer as dr
from digit_recognizer.core.pictures import keys_of
from digit_recognizer.datasets.copies import find_copies

RANDOM = np.random.default_rng(1)


def jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(
        file := io.BytesIO(), "JPEG", quality=60
    )
    return np.atleast_3d(np.asarray(Image.open(file))).transpose(2, 0, 1)


def warp(method: v2.InterpolationMode) -> Callable[[np.ndarray], np.ndarray]:
    affine = v2.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), interpolation=method)
    return lambda image: affine(torch.tensor(image)).numpy()


CHANGES = {
    "±1 noise": lambda image: image + RANDOM.integers(-1, 2, image.shape),
    "noise of deviation 10": lambda image: image + RANDOM.normal(0, 10, image.shape),
    "JPEG at quality 60": jpeg,
    "shifted by a pixel": lambda image: np.pad(image, [(0, 0), (0, 0), (1, 0)])[..., :-1],
    "warped, bilinear": warp(v2.InterpolationMode.BILINEAR),
    "warped, nearest pixel": warp(v2.InterpolationMode.NEAREST),
}


def timed_groups(images: np.ndarray) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return find_copies(images, keys_of(images))[0], time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="+")
    for data in parser.parse_args().data:
        torch.manual_seed(1)
        images = dr.load(data).train_images
        groups, seconds = timed_groups(images)
        sizes = np.bincount(groups)
        grouped = f"{sizes[sizes > 1].sum()} of {len(images):,} rows"
        print(f"{data}: {grouped} in groups of up to {sizes.max()}, {seconds:.1f} s")
        for times in (1, 10):
            shifted = [
                np.roll(images[: len(images) * times // 10], divmod(i, 4), (2, 3))
                for i in range(10)
            ]
            groups, seconds = timed_groups(np.vstack(shifted))
            print(f"{len(groups):,} rows in tens of copies: {seconds:.1f} s")
        print("| Copy | Rare | Common |")
        for name, change in CHANGES.items():
            copies = (
                np.stack(list(map(change, images[-3000:]))).clip(0, 255).round().astype(np.uint8)
            )
            found = []
            for originals, count in ((images, 300), (images[-3000:], 3000)):
                groups = timed_groups(np.vstack([originals, copies[-count:]]))[0]
                found.append(f"{np.mean(groups[-2 * count : -count] == groups[-count:]):.0%}")
            print(f"| {name} | {' | '.join(found)} |", flush=True)
