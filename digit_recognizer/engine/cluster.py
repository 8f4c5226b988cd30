"""Running tasks on a Ray cluster. Ray places them, and repeats those whose node dies."""

import re
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from logging import ERROR
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.progress import note

try:
    import ray
except ImportError:
    raise UserError('--cluster needs Ray. In a clone, run: pip install -e ".[ray]"') from None

_HOW = "Give the address that `ray start --head` printed, from a machine that has joined it."


@contextmanager
def connected(address: str) -> Iterator[None]:
    # Given anything else, Ray might start a cluster of its own.
    if not (found := re.fullmatch(r"auto|(?:ray://)?\[?([^/\s]+?)\]?:(\d{1,5})", address)):
        raise UserError(f"--cluster {address}: write HOST:PORT, or auto. {_HOW}")
    if ray.is_initialized():
        raise UserError("This process is connected to Ray already. Call ray.shutdown() first.")
    # The nodes get this very code, so their own version of it cannot change a result.
    environment = {"py_modules": [str(Path(__file__).parents[1])], "excludes": ["__pycache__"]}
    try:
        if found[1]:  # Ray itself tries a dead address for minutes
            socket.create_connection((found[1], int(found[2])), timeout=5).close()
        ray.init(address, runtime_env=environment, log_to_driver=False, logging_level=ERROR)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise UserError(f"--cluster {address}: cannot connect ({error}). {_HOW}") from error
    try:
        yield
    finally:
        ray.shutdown()


def choose_device(requested: str) -> str:
    if requested not in ("auto", "cpu", "cuda"):
        raise UserError(f"--device {requested}: on a cluster, give auto, cpu or cuda.")
    if requested != "auto":
        return requested
    return "cuda" if _has_a_node_for("cuda") else "cpu"


def _has_a_node_for(device: str) -> bool:
    needed = {"CPU", "GPU"} if device == "cuda" else {"CPU"}
    return any(node["Alive"] and needed <= node["Resources"].keys() for node in ray.nodes())


def _call(task: Callable[[Any], Any], data: Any) -> Any:
    return task(data)


def run_tasks[Key, Result](
    tasks: Iterable[tuple[Key, Callable[[Any], Result]]], data: Any, device: str, jobs: int | None
) -> Generator[tuple[Key, Result]]:
    """Calls each task with `data`, which each node fetches once. Yields results as they end."""
    if not _has_a_node_for(device):
        note(f"No node of the cluster can train on {device} yet. Waiting for one; Ctrl-C stops.")
    call = ray.remote(num_cpus=1, num_gpus=int(device == "cuda"))(_call)
    shipped, waiting = ray.put(data), iter(tasks)
    running: dict[Any, Key] = {}
    while True:
        for key, task in islice(waiting, jobs - len(running) if jobs else None):
            running[call.remote(task, shipped)] = key
        if not running:
            return
        (done,), _ = ray.wait(list(running))
        try:
            result = ray.get(done)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, UserError):
                raise cause from None
            if cause and not isinstance(cause, ImportError):
                raise  # a fault in the code, whose traceback is wanted
            raise UserError(
                f"The cluster could not train a model ({str(cause or error).splitlines()[0]}). "
                "Check that each node has the project installed and memory to spare. "
                "Finished models are kept: the same command goes on."
            ) from error
        yield running.pop(done), result
