"""Where a submission may go. Unasked, it replaces only one that was written for the same data."""

import contextlib
import hashlib
import itertools
import os
from pathlib import Path

from ..core import ARTIFACTS
from ..core.errors import UserError
from ..core.files import CLOSE_IT, is_held, read_json, write_atomically, write_json
from ..core.progress import note
from ..core.task import Task, digest
from ..datasets.loading import find_data
from ..datasets.practice import PRACTICE
from ..store.run import Run
from ..store.workspace import all_runs

_WRITTEN = ARTIFACTS / ".written.json"  # it outlasts the runs


def kept_copy(run: Run, content: bytes) -> Path:
    """Where a run keeps a submission: under its digest, so that a file can be traced to its run."""
    return run.folder / "submissions" / f"{_digest(content)}.csv"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _marks(task: Task) -> list[str]:
    marks = [digest(task.classes, images) for images in (task.images_digest, task.test_digest)]
    return ["practice"] if task.source in PRACTICE else marks


def _is_ours(content: bytes, task: Task, run: Run | None) -> bool:
    """Real data may take the place of the demo's answers, but never the other way round."""
    marks = []
    with contextlib.suppress(UserError):
        marks = read_json(_WRITTEN).get(_digest(content), [])
        makers = (r for r in [run, *all_runs()] if r and kept_copy(r, content).exists())
        marks = marks or [mark for maker in makers for mark in _marks(maker.task)]
    return bool({"practice", *_marks(task)} & set(marks))


def _is_input(path: Path, task: Task) -> bool:
    try:
        files = find_data(Path(task.source)).inputs
    except UserError:  # practice data, files that have gone, or a folder with only new rows
        files = list(Path(task.source).glob("*.csv")) if Path(task.source).is_absolute() else []
    # A file inside a zip has the zip's path before its own.
    target = path.resolve()
    return any(Path(str(file)).resolve().is_relative_to(target) for file in files)


def choose_output(
    asked: str | Path | None,
    default: str,
    task: Task,
    *,
    overwrite: bool,
    run: Run | None = None,
    content: bytes = b"",
) -> Path:
    """A path that was asked for is refused if it is taken. The default gives way to another."""

    def is_free(path: Path) -> bool:
        if not os.path.lexists(path):
            return True
        with contextlib.suppress(OSError):
            if path.is_file() and not is_held(path):
                there = path.read_bytes()
                is_spare = overwrite or there in (b"", content) or _is_ours(there, task, run)
                return is_spare and not _is_input(path, task)
        return False

    path = Path(default if asked is None else asked).expanduser()
    if is_free(path):
        return path
    taken = f"{path} is there already, and is no submission that was written here for this data"
    fix = "--overwrite would replace it"
    if held := is_held(path):
        taken, fix = f"{path} is open in another program, or read-only", "upload that one"
    if asked is None:
        others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        path = next(filter(is_free, others))
        note(f"{taken}. It is left as it is, and this one is {path}; {fix}.")
        return path
    if not path.is_file() or _is_input(path, task):
        raise UserError(f"{path} is part of the data, or a folder. Give another --output.")
    if held:
        raise UserError(f"{path}: cannot be written. {CLOSE_IT} Or give another --output.")
    raise UserError(f"{taken}. Give another --output, or add --overwrite to replace it.")


def write_output(
    content: bytes, asked: str | Path | None, default: str, task: Task, run: Run, *, overwrite: bool
) -> Path:
    path = choose_output(asked, default, task, overwrite=overwrite, run=run, content=content)
    write_atomically(path, content)
    try:
        write_json(_WRITTEN, read_json(_WRITTEN) | {_digest(content): _marks(task)})
    except UserError as error:
        note(f"No record is kept of which data {path} is for. {error}")
    return path
