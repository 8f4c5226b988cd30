"""Running tasks in this process, or side by side in worker processes."""

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from ..core import is_fast_gpu
from ..core.errors import UserError
from ..core.progress import Advance
from ..core.turns import Turns, to_the_end
from ..learners.learner import Learner

CGROUP = Path("/sys/fs/cgroup")
# loky takes 300 MB of growth for a leak, but a worker keeps freed memory on purpose.
NEVER_RESTARTED = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
WORKER_BYTES = 700_000_000  # torch and a small network, before any data
# Starting a worker takes about as long as this many forward passes, so less work stays here.
WORTH_A_WORKER = 200_000
MOST_ROWS_SIDE_BY_SIDE = 20_000  # for heads; with more, memory allows one, which fills the cores
TUNED_COST, TUNED_BYTES = 100, 800_000_000  # of a backbone, beside such a network
# On one GPU: how many members at once keep it busy, and the bytes of each, before any data.
LANES, TUNED_LANES = (10, 700_000_000), (3, 4_000_000_000)


def _free_memory() -> int:
    """psutil sees the host's memory, also from a container that may use less."""
    free = psutil.virtual_memory().available
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # "max" where there is no limit
            free = min(free, int((CGROUP / limit).read_text()) - psutil.Process().memory_info().rss)
    return free


def cores() -> int:
    """loky's count respects a container's CPU quota and the process's affinity."""
    import loky

    return loky.cpu_count(only_physical_cores=True)


def choose_jobs(
    requested: int | None,
    device: str,
    learners: Sequence[Learner],
    tasks: int,
    work: int,
    rows: int,
) -> int:
    if all(learner.recipe.is_frozen for learner in learners):
        return 1 if rows > MOST_ROWS_SIDE_BY_SIDE else min(requested or min(cores(), 4), tasks) or 1
    data_bytes = max(rows * math.prod(learner.shape) for learner in learners)
    if any(learner.recipe.tune for learner in learners):
        work, data_bytes = work * TUNED_COST, TUNED_BYTES // 4
    if requested is not None:
        return max(1, min(requested, tasks))
    if is_fast_gpu(device):
        from .lanes import cards_of, free_memory

        most, needed = TUNED_LANES if any(own.recipe.tune for own in learners) else LANES
        cards = cards_of(device)
        fitting = min(map(free_memory, cards)) // (needed + data_bytes)
        return max(1, min(tasks, len(cards) * max(1, min(most, fitting))))
    if device != "cpu" or work < WORTH_A_WORKER:
        return 1
    fitting = _free_memory() // (WORKER_BYTES + 4 * data_bytes)
    return max(1, min(tasks, cores(), fitting))


def _to_the_end[Result](task: Callable[[Advance], Turns[Result]], advance: Advance) -> Result:
    return to_the_end(task(advance))


def run_jobs[Key, Result](
    tasks: Iterable[tuple[Key, Callable[[Advance], Turns[Result]]]],
    jobs: int,
    advance: Advance,
    device: str,
    head_rows: int | None = None,
) -> Generator[tuple[Key, Result]]:
    """Trainings: in lanes on a GPU, and otherwise in workers or, if they are heads, in threads."""
    if is_fast_gpu(device) and head_rows is None:
        from .lanes import lanes_on, run_in_lanes

        return run_in_lanes(tasks, lanes_on(device, jobs), advance)
    whole = ((key, partial(_to_the_end, task)) for key, task in tasks)
    if head_rows is None:
        return run_tasks(whole, jobs, advance)
    return run_heads(whole, jobs, advance, head_rows)


def run_tasks[Key, Result](
    tasks: Iterable[tuple[Key, Callable[[Advance], Result]]], jobs: int, advance: Advance
) -> Generator[tuple[Key, Result]]:
    """Yields each result as it ends. Tasks are drawn only as workers fall free, to save memory."""
    if jobs == 1:
        yield from ((key, task(advance)) for key, task in tasks)
        return
    import loky

    progress, progress_sender = Pipe(duplex=False)
    lifeline, lifeline_holder = Pipe(duplex=False)
    # Unlike multiprocessing, loky can send a notebook's classes and needs no __main__ guard.
    pool = loky.ProcessPoolExecutor(
        jobs,
        initializer=_start_worker,
        initargs=(progress_sender, lifeline),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **NEVER_RESTARTED},
    )
    waiting = iter(tasks)
    running: dict[Future, Key] = {}
    try:
        while True:
            for key, task in islice(waiting, jobs - len(running)):
                with _ctrl_c_held():
                    running[pool.submit(_run_in_worker, task)] = key
            if not running:
                return
            done, _ = wait(running, timeout=0.25, return_when=FIRST_COMPLETED)
            while progress.poll():
                advance(progress.recv())
            # Successes first: one task's failure must not lose another's result.
            for future in sorted(done, key=lambda future: future.exception() is not None):
                yield running.pop(future), future.result()
    except loky.process_executor.TerminatedWorkerError as error:
        raise UserError(
            "A worker was killed, most likely for lack of memory. Finished models are kept: "
            f"run the same command with --jobs {jobs // 2}."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)
        for end in (progress, progress_sender, lifeline, lifeline_holder):
            end.close()


def run_heads[Key, Result](
    tasks: Iterable[tuple[Key, Callable[[Advance], Result]]], jobs: int, advance: Advance, rows: int
) -> Generator[tuple[Key, Result]]:
    """In threads, as heads on frozen features take less time than a worker takes to start."""
    import scipy.linalg  # noqa: F401 (its own copy of BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    waiting = iter(tasks)
    with (
        threadpool_limits(None if rows > MOST_ROWS_SIDE_BY_SIDE else 1, "blas"),
        ThreadPoolExecutor(jobs) as pool,
    ):
        while running := [(key, pool.submit(task, advance)) for key, task in islice(waiting, jobs)]:
            yield from ((key, future.result()) for key, future in running)


@contextlib.contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """Workers inherit this, or a Ctrl-C during their imports would print a traceback from each."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # its start lifts the hold, so it must come first
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


_progress_sender: Connection


def _start_worker(progress_sender: Connection, lifeline: Connection) -> None:
    global _progress_sender
    _progress_sender = progress_sender
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.dup2(2, 1)  # a model's own prints stay out of the result on stdout

    def die_with_parent() -> None:
        try:
            lifeline.recv()  # nothing is ever sent: this ends when the parent's end closes
        finally:
            os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()


def _run_in_worker[Result](task: Callable[[Advance], Result]) -> Result:
    unsent, sent_at = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal unsent, sent_at
        unsent += amount
        if time.monotonic() - sent_at > 0.25:
            _progress_sender.send(unsent)
            unsent, sent_at = 0, time.monotonic()

    result = task(advance)
    _progress_sender.send(unsent)
    return result
