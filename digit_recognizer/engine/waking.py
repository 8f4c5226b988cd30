"""Starting a CUDA card while the data is read: each takes seconds, and neither needs the other."""

import contextlib
import os
import shutil
import sys
import threading
from collections.abc import Iterator

from ..core import is_fast_gpu

_started: list[threading.Thread] = []


def _wake(device: str, imported: threading.Event) -> None:
    with contextlib.suppress(Exception):  # choosing the device will say what is wrong
        try:
            import torch

            from ..learners.precision import half_type, mixed
        finally:
            imported.set()
        ones = torch.ones(8, 8, 3, 3, device=device, requires_grad=True)
        with mixed(half_type(device), device):  # this loads cuDNN and cuBLAS
            found = torch.conv2d(ones, ones).flatten(1)
            (found @ found).sum().backward()


@contextlib.contextmanager
def waking(requested: str) -> Iterator[None]:
    """On leaving it torch is imported whole, as importing a part of it meanwhile could fail."""
    device, imported = "cuda" if requested == "auto" else requested, threading.Event()
    if "torch" in sys.modules or not is_fast_gpu(device) or not shutil.which("nvidia-smi"):
        yield
        return
    # With CUDA's usual 8 queues, a ninth member would wait behind another.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    _started.append(thread := threading.Thread(target=_wake, args=(device, imported)))
    thread.start()
    try:
        yield
    finally:
        imported.wait()


def await_waking() -> None:
    while _started:
        _started.pop().join()
