"""Progress, always on stderr: one bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]
SECONDS_BETWEEN_LINES = 20


_watchers: list[Callable[[], None]] = []


@contextmanager
def watched_by(watcher: Callable[[], None]) -> Iterator[None]:
    """It is called whenever long work advances, and can stop that work by raising."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def note(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def unwatched(amount: int) -> None:
    """For work whose progress is not shown."""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    done, started, printed = 0, 0.0, time.monotonic()

    def status() -> str:
        elapsed = time.monotonic() - started
        if not done or elapsed < 1:
            return "starting"
        return f"{min(done / total, 1):.0%}, {duration(max(elapsed * (total / done - 1), 0))} left"

    def count(amount: int) -> None:
        nonlocal done, started
        started = started or time.monotonic()  # from the first step, as start-up is not pace
        done += amount
        for watcher in _watchers:
            watcher()

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        columns = title, BarColumn(), "{task.description}"
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(status(), total=total)

            def move_bar(amount: int) -> None:
                count(amount)
                bar.update(task, completed=done, description=status())

            yield move_bar
        return

    def print_line(amount: int) -> None:
        nonlocal printed
        count(amount)
        if time.monotonic() - printed >= SECONDS_BETWEEN_LINES:
            note(f"{title}: {status()}")
            printed = time.monotonic()

    yield print_line
