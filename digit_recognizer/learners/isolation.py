"""The conditions that make a member's numbers depend on its recipe, rows and seed alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ..core.memory import keep_freed_memory


@contextmanager
def isolated(seed: int, device: str) -> Iterator[None]:
    """Seeds all generators and computes on one thread; then gives the caller's own state back.

    Threads change the order of sums, and so the result. Networks this small gain little from
    them anyway: the cores are better spent on members side by side.
    """
    keep_freed_memory()
    threads, states = torch.get_num_threads(), (random.getstate(), np.random.get_state())
    with (
        torch.random.fork_rng([device] if device.startswith("cuda") else []),
        torch.enable_grad(),
        threadpool_limits(1, "blas"),
    ):
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(states[0])
            np.random.set_state(states[1])
