"""Features and fine-tuning on a CUDA card, beside a plain timm loop. Use an idle machine.

python benchmarks/gpu_pictures.py DATA [--backbones VIT+CONVNEXT] [--only features|last|all …]

DATA holds folders of JPEG files. The plain loop has a DataLoader with a worker for each core, and
runs in fp32 and under autocast. Each time includes building the networks, and no imports.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.learners.pretrained import pinned, source_of

SIDE, FOLDS = 224, 5


class Files(Dataset):
    def __init__(self, paths: Sequence[Path], *changes: Callable) -> None:
        scaled = transforms.Normalize(
            timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
        )
        self.paths, self.change = (
            paths,
            transforms.Compose([*changes, transforms.ToTensor(), scaled]),
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.change(Image.open(self.paths[row]).convert("RGB")), row % 10


def loader(paths: Sequence[Path], size: int, *changes: Callable, **options: Any) -> DataLoader:
    files = Files(paths, *changes or [transforms.Resize((SIDE, SIDE))])
    return DataLoader(files, size, num_workers=os.cpu_count() or 1, pin_memory=True, **options)


def network(name: str, classes: int) -> Any:
    source, options = source_of(pinned(name))
    options |= {"img_size": SIDE} if "vit" in name else {}
    return timm.create_model(source, pretrained=True, num_classes=classes, **options).cuda()


@torch.no_grad()
def predict(models: Sequence[Any], paths: Sequence[Path], half: bool) -> None:
    for images, _ in loader(paths, 64):
        with torch.autocast("cuda", torch.bfloat16, half):
            for model in models:
                model.eval()(images.cuda(non_blocking=True)).cpu()


def plain_features(names: Sequence[str], paths: Sequence[Path], half: bool) -> None:
    predict([network(name, 0) for name in names], paths, half)


def plain_member(name: str, paths: Sequence[Path], rows: int, blocks: int, half: bool) -> None:
    """Trains on the first rows and predicts the others."""
    model, recipe = network(name, 20), RECIPES["photo-tuned"]
    model.requires_grad_(blocks < 0)
    for part in (model.blocks[-1], model.head):
        part.requires_grad_()
    adamw = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], recipe.lr)
    changes = transforms.RandomResizedCrop(SIDE, (0.8, 1)), transforms.RandomHorizontalFlip()
    batches = loader(
        paths[:rows], recipe.batch_size, *changes, shuffle=True, persistent_workers=True
    )
    for _ in range(recipe.epochs_for(rows)):
        for images, labels in batches:
            with torch.autocast("cuda", torch.bfloat16, half):
                logits = model(images.cuda(non_blocking=True))
            torch.nn.functional.cross_entropy(logits.float(), labels.cuda()).backward()
            adamw.step()
            adamw.zero_grad()
    predict([model], paths[rows:], half)


def timed(title: str, work: Callable[[], object], times: int = 1) -> None:
    """Also gives the share of the time in which the card ran a kernel."""
    asking = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    with subprocess.Popen([*asking, "-lms", "100", "-i", "0"], stdout=subprocess.PIPE) as watcher:
        start = time.perf_counter()
        work()
        seconds = times * (time.perf_counter() - start)
        watcher.terminate()
        shares = list(map(int, watcher.communicate()[0].split())) or [0]
    print(f"{title}: {seconds:.1f} s, the card {sum(shares) / len(shares):.0f}% busy", flush=True)


def main(data: Path, backbones: str, only: Sequence[str]) -> None:
    paths, names = sorted(data.glob("*/*.jpg")), backbones.split("+")
    start, task = time.perf_counter(), dr.load(data)
    print(f"{len(paths):,} photos, read once for all runs: {time.perf_counter() - start:.1f} s")
    dr.write_folds(dr.prepare(task), "folds.csv")  # the search for copies, also once for all
    for half in (False, True):  # loads the kernels, for both sides
        plain_features(names, paths[:64], half)
    rows = len(task.labels) * (FOLDS - 1) // FOLDS
    ours: Callable[[], object]
    for kind in only:
        if kind == "features":
            training = dr.prepare(task, ["photo-standard"], [("backbone", backbones)])
            ours, times = partial(training.inputs, training.plans[0]), 1
            plain = partial(plain_features, names, paths)
        else:
            blocks, times = 1 if kind == "last" else -1, FOLDS
            options: dict = {"backbone": names[0], "tune": blocks, "folds": FOLDS, "seeds": 1}
            ours = partial(dr.cross_validate, task, "photo-tuned", **options)
            plain = partial(plain_member, names[0], paths, rows, blocks)
        timed(f"{kind}, ours", ours)
        timed(f"{kind}, plain", partial(plain, False), times)
        timed(f"{kind}, plain under autocast", partial(plain, True), times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbones", default=RECIPES["photo-standard"].backbone)
    parser.add_argument("--only", nargs="+", default=["features", "last", "all"])
    given = parser.parse_args()
    source, backbones = given.data.resolve(), pinned(given.backbones)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(source, backbones, given.only)
