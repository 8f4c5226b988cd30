"""Seconds that the reference's 5 folds × 2 seeds × 30 epochs take in a plain PyTorch loop.

python benchmarks/reference.py DATA

This is the usual notebook: all cores on one network, the default memory layout, F.affine_grid.
Three epochs are timed and their median is scaled up. Only training counts, not loading or
predicting. The layers are those of the recipe `onecycle-cnn`.
"""

import argparse
import statistics
import time

import torch
from torch.nn import functional as F

from digit_recognizer import load
from digit_recognizer.core.memory import keep_freed_memory
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.engine.device import choose_device
from digit_recognizer.learners.augmentation import affine
from digit_recognizer.learners.networks import build_network

TIMED_EPOCHS = 3


def reference_seconds(data: str, device: str) -> float:
    task, recipe = load(data), RECIPES["onecycle-cnn"]
    keep_freed_memory()  # without it, the time swings by a fifth with the allocator's state
    rows = len(task.labels) * 4 // 5
    images = torch.from_numpy(task.train_images[:rows]).to(device) / 255
    labels = torch.from_numpy(task.labels[:rows]).to(device)
    mean, deviation = images.mean(), images.std()
    # Only its layers: the product's own container runs them in a faster way.
    network = torch.nn.Sequential(*build_network(recipe, task.shape, len(task.classes))).to(device)
    adamw = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay)
    steps = TIMED_EPOCHS * recipe.steps_an_epoch(rows)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adamw, recipe.lr, steps)

    def epoch() -> float:
        start = time.perf_counter()
        for batch in torch.randperm(rows, device=device).split(recipe.batch_size):
            warps = affine(recipe, torch.empty(5, len(batch), device=device).uniform_(-1, 1))
            grid = F.affine_grid(warps, [len(batch), *task.shape], align_corners=False)
            moved = F.grid_sample(images[batch], grid, align_corners=False)
            logits = network((moved - mean) / deviation)
            loss = F.cross_entropy(logits, labels[batch], label_smoothing=recipe.label_smoothing)
            loss.backward()
            adamw.step()
            adamw.zero_grad()
            schedule.step()
        loss.item()  # a GPU finishes its queue before the clock is read
        return time.perf_counter() - start

    return statistics.median(epoch() for _ in range(TIMED_EPOCHS)) * 5 * 2 * recipe.epochs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    print(f"{reference_seconds(parser.parse_args().data, choose_device()):.0f} s")
