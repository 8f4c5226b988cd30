"""Writing all of a run but its members."""

import contextlib
import json
import platform
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import numpy as np

from ..core import ARTIFACTS
from ..core.errors import UserError
from ..core.files import (
    UNREADABLE,
    alone,
    remove_leftovers,
    share,
    write_arrays,
    write_atomically,
    write_json,
)
from ..core.plan import Plan
from ..core.split import Split
from ..core.task import Task
from .formats import FORMAT
from .run import Run, pictures_file


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Held while a command trains into a run."""
    busy = f"{folder}: another command is training this run. Wait for it, or give another --run."
    with alone(folder / ".lock", busy):
        remove_leftovers(folder.rglob(".*.partial"))
        write_atomically(folder / ".gitignore", b"*\n")  # a run holds the competition's data
        yield


def _store_images(folder: Path, images: np.ndarray, digest: str) -> str:
    """Runs on the same images share one file, and each folder still holds it."""
    name = f"images-{digest}.npz"
    others = [file for place in ("*", "*/parts/*") for file in ARTIFACTS.glob(f"{place}/{name}")]
    for stored in (folder / name, *others):
        with contextlib.suppress(*UNREADABLE):
            with zipfile.ZipFile(stored) as archive:
                if archive.testzip():
                    continue
            if stored != folder / name:  # once it is closed: Windows moves no link to an open file
                share(stored, folder / name)
            return name
    is_colour = images.shape[1] == 3  # photos hardly shrink
    write_arrays(folder / name, {"images": images}, compress=not is_colour)
    return name


def _carried_over(earlier: Run, task: Task, split: Split) -> dict:
    """What a run keeps when it is trained on."""
    kept = {key: earlier.record[key] for key in ("device", "versions", "created")}
    if earlier.is_earlier_format:
        is_same = earlier.fingerprint == task.fingerprint
        test = (task if is_same else earlier.task).test_digest
        kept["inherited"] = earlier.inherited | {"test": test}
    elif earlier.inherited and earlier.record["split"] == split.digest:
        kept["inherited"] = earlier.inherited
    return kept


def write_run(
    folder: Path,
    plan: Plan,
    task: Task,
    split: Split,
    device: str,
    blended: Sequence[str] = (),
    weights: dict | None = None,
) -> Run:
    """A blend's parts must be there already. `blended` names them, if it is made by hand."""
    earlier = Run(folder) if (folder / "run.json").exists() else None
    reading = json.loads(task.reading)
    if earlier and earlier.record["data"].get("metric_is_given") and not reading.get("metric"):
        reading["metric"] = earlier.metric_name
        task = replace(task, metric=earlier.metric_name, reading=json.dumps(reading))
    versions = {name: metadata.version(name) for name in ("digit-recognizer", "torch", "numpy")}
    fingerprint = earlier.fingerprint if earlier else task.fingerprint
    data: dict = {"source": task.source, "fingerprint": fingerprint, "group_by": task.group_by}
    data |= {"metric": task.metric, "photographic": task.is_photographic}
    if not (earlier and earlier.predates_adapting):
        data["drawn"] = task.is_drawn
    data["metric_is_given"] = bool(reading.get("metric"))  # and so kept when the run is resumed
    command = plan.command(
        task.source, task.reading, folder.name, on_photos=task.is_photographic, drawn=task.is_drawn
    )
    record = {
        "format": FORMAT,
        "plan": {key: value for key, value in asdict(plan).items() if key != "parts"},
        "data": data | {"digests": task.digests},
        "split": split.digest,
        "parts": list(blended) or [part.recipe.name for part in plan.parts],
        "weights": weights,
        "command": "" if blended else command,
        "device": device,
        "versions": versions | {"python": platform.python_version()},
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }
    images = {
        "train_images": _store_images(folder, task.train_images, task.images_digest),
        "test_images": _store_images(folder, task.test_images, task.test_digest),
    }
    files, indexes = set(images.values()), {}
    for name in ("train_pictures", "test_pictures"):
        if pictures := getattr(task, name):
            files.add(file := pictures_file(pictures.keys))
            if not (folder / file).exists() or not pictures.path.samefile(folder / file):
                share(pictures.path, folder / file)
            indexes[name] = pictures.index
    write_arrays(folder / "folds.npz", asdict(split))
    record |= _carried_over(earlier, task, split) if earlier else {}
    # Before data.npz, which is all that tells an earlier format's members' test images.
    write_json(folder / "run.json", record)
    arrays = {field.name: getattr(task, field.name) for field in fields(task)}
    write_arrays(folder / "data.npz", arrays | images | indexes)
    for stale in folder.glob("images-*"):
        if stale.name not in files:
            stale.unlink()
    return Run(folder)


def copy_run(run: Run, folder: Path) -> None:
    """A snapshot that shares the run's files, and so outlives it at no cost."""
    for index, part in enumerate(run.parts):
        copy_run(part, folder / "parts" / str(index))
    for stale in folder.glob("*/*.safetensors"):
        stale.unlink()
    members = "members/*.safetensors", "weights/*.safetensors"
    for pattern in ("*.npz", "*.jpegs", *members, "run.json"):
        for file in run.folder.glob(pattern):
            share(file, folder / file.relative_to(run.folder))


def require_no_orphans(folder: Path, within: str) -> None:
    if not (folder / "run.json").exists() and any(folder.glob(f"{within}/members/*.safetensors")):
        raise UserError(
            f"{folder}: it has models but no run.json to say how they were trained. "
            "Restore that file, or give another --run."
        )
