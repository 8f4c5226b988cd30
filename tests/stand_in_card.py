"""CUDA graphs on the CPU: a replay repeats the recorded operations, with their Python numbers."""

import warnings
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from digit_recognizer.learners import capture, precision, stepping


class Graph(TorchDispatchMode):
    is_recording = False

    def __init__(self):
        super().__init__()
        self.operations, self.has_just_run = [], True  # unlike a card, this runs as it records

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        found = operation(*args, **kwargs or {})
        self.operations.append((operation, args, kwargs or {}, found))
        return found

    def capture_begin(self, *args, **kwargs):
        Graph.is_recording = True
        self.__enter__()

    def capture_end(self):
        Graph.is_recording = False
        self.__exit__(None, None, None)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, found in [] if self.has_just_run else self.operations:
            if operation.is_view:
                continue
            with torch.autocast("cpu", enabled=False):
                again = operation(*args, **kwargs)
            for place, value in zip(tree_leaves(found), tree_leaves(again), strict=True):
                if isinstance(place, torch.Tensor) and place is not value:
                    place.copy_(value)
        self.has_just_run = False


class Waits(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operation(*args, **kwargs or {})


class Generator:
    def __init__(self, state=None):
        self.state = torch.get_rng_state() if state is None else state

    def clone_state(self):
        return Generator(self.state)

    def graphsafe_set_state(self, other):
        torch.set_rng_state(other.state)


def query():
    if Graph.is_recording:
        raise RuntimeError("operation not permitted when stream is capturing")


def install(monkeypatch):
    waits = Waits()
    cuda = {
        "CUDAGraph": Graph,
        "graph_pool_handle": lambda: None,
        "mem_get_info": lambda: (1, 1),
        "current_stream": lambda: SimpleNamespace(synchronize=lambda: None, query=query),
        "default_stream": lambda: None,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda on: waits.__enter__() if on else waits.__exit__(*[None] * 3),
    }
    for name, stand_in in cuda.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(capture, "generator_of", lambda _: Generator())
    monkeypatch.setattr(stepping, "is_fast_gpu", lambda _: True)
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda _: False)
    # The CPU's own generator stands in for the card's, and so is not watched.
    monkeypatch.setattr(capture, "_host_draws", lambda draws=capture._host_draws: draws()[:2])
