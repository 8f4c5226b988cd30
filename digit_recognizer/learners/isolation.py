"""The conditions that make a member's numbers depend on its recipe, rows and seed alone."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ..core import is_fast_gpu
from ..core.memory import keep_freed_memory


def generator_of(device: str | torch.device) -> torch.Generator:
    """The one that torch draws from on this CUDA card."""
    torch.cuda.init()
    index = torch.device(device).index
    return torch.cuda.default_generators[torch.cuda.current_device() if index is None else index]


class RandomStates:
    """Those of all global generators, as they are now."""

    def __init__(self, device: str) -> None:
        self.on_host = random.getstate(), np.random.get_state(), torch.get_rng_state()
        self.generator = generator_of(device) if is_fast_gpu(device) else None
        # Not a copy, but the state itself: a captured step goes on drawing from that one.
        self.on_card = self.generator and self.generator.graphsafe_get_state()

    def restore(self) -> None:
        random.setstate(self.on_host[0])
        np.random.set_state(self.on_host[1])
        torch.set_rng_state(self.on_host[2])
        if self.generator and self.on_card:
            self.generator.graphsafe_set_state(self.on_card)


@contextmanager
def isolated(seed: int, device: str, threads: int = 1) -> Iterator[None]:
    """Seeds all generators and limits the threads; then gives the caller's own state back.

    Threads change the order of sums, and so the result: members have one each, and run side by
    side. Left to itself, cuDNN too may sum in another order each time.
    """
    keep_freed_memory()
    states, cudnn = RandomStates(device), torch.backends.cudnn
    callers, choices = torch.get_num_threads(), (cudnn.deterministic, cudnn.benchmark)
    with (
        torch.random.fork_rng([device] if device.startswith("cuda") and not states.on_card else []),
        torch.enable_grad(),
        nullcontext() if states.generator else threadpool_limits(1, "blas"),
    ):
        torch.set_num_threads(threads)
        cudnn.deterministic, cudnn.benchmark = True, False
        if states.generator:
            states.generator.graphsafe_set_state(states.generator.clone_state())
        torch.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(callers)
            cudnn.deterministic, cudnn.benchmark = choices
            states.restore()
