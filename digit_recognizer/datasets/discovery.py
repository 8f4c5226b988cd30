"""Which file in a folder or zip is which."""

import re
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

from ..errors import UserError
from .text import File

_TABLE = r".*\.(csv|tsv|txt)(\.gz|\.zip)?"
_IDX = r".*idx{}.ubyte(\.gz)?"
_TRAIN, _TEST = r"(?<![a-z])train(ing)?(?![a-z])", r"(?<![a-z])(test(ing)?|t10k)(?![a-z])"


@dataclass(frozen=True)
class Files:
    train: File
    test: File | None = None
    train_labels: File | None = None  # IDX keeps labels in files of their own
    test_labels: File | None = None
    sample: File | None = None
    solution: File | None = None

    @property
    def stamp(self) -> str:
        """Changes when any of the files does."""
        files = [getattr(self, field.name) for field in fields(self)]
        on_disk = [Path(getattr(getattr(f, "root", f), "filename", f)) for f in files if f]
        return repr([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in on_disk])


def is_idx(file: File) -> bool:
    return bool(re.fullmatch(_IDX.format(3), file.name.lower()))


def _listing(place: File) -> list[File]:
    """The files of a folder or zip, or of the only folder or zip in it."""
    if isinstance(place, Path) and place.is_file():
        try:
            place = zipfile.Path(place)
        except zipfile.BadZipFile as error:
            raise UserError(f"{place}: not a whole zip file. Download it again.") from error
    entries = [e for e in place.iterdir() if not e.name.startswith((".", "__MACOSX", "~$"))]
    files = [entry for entry in entries if entry.is_file()]
    if any(re.fullmatch(_TABLE, f.name.lower()) or is_idx(f) for f in files):
        return sorted(files, key=lambda file: file.name)
    inner = [e for e in entries if e.is_dir() or (isinstance(e, Path) and e.suffix == ".zip")]
    return _listing(inner[0]) if len(inner) == 1 else files


def _only(files: list[File], role: str) -> File | None:
    """The one file for a role. Its unpacked copy, and the plain name `train.csv`, win."""
    names = {file.name.lower() for file in files}
    files = [f for f in files if re.sub(r"\.(gz|zip)$", "?", f.name.lower())[:-1] not in names]
    files = [f for f in files if f.name.lower().split(".")[0] == role] or files
    if len(files) > 1:
        raise UserError(
            f"{files[0]} and {files[1].name} could each be the {role} file. "
            "Keep one data set in a folder."
        )
    if files and isinstance(files[0], Path) and files[0].suffix.lower() == ".zip":
        return _only(_listing(files[0]), role)
    return next(iter(files), None)


def find_files(path: Path) -> Files:
    if not path.exists():
        raise UserError(
            f"{path}: no such folder or file. Unpack Kaggle's train.csv and test.csv into data/, "
            "or give --data a folder, file or zip, or `demo`, `mnist` or `kaggle`."
        )
    if path.is_file() and path.suffix.lower() != ".zip":
        labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        return Files(path, train_labels=labels if is_idx(path) else None)
    listing = _listing(path)

    def matching(kind: str, word: str = "") -> list[File]:
        named = [(file, file.name.lower()) for file in listing]
        return [f for f, name in named if re.fullmatch(kind, name) and re.search(word, name)]

    answers = {
        "sample": _only(matching(_TABLE, r"sample.?submission"), "sample_submission"),
        "solution": _only(matching(_TABLE, r"^solution\."), "solution"),
    }
    tables = [f for f in matching(_TABLE) if not re.search("submission|solution", f.name.lower())]
    if train := _only([f for f in matching(_TABLE, _TRAIN) if f in tables], "train"):
        test = _only([f for f in matching(_TABLE, _TEST) if f in tables], "test")
        return Files(train, test, **answers)
    if train := _only(matching(_IDX.format(3), _TRAIN), "train"):
        return Files(
            train,
            test=_only(matching(_IDX.format(3), _TEST), "test"),
            train_labels=_only(matching(_IDX.format(1), _TRAIN), "training labels"),
            test_labels=_only(matching(_IDX.format(1), _TEST), "test labels"),
            **answers,
        )
    tables = [f for f in tables if ".txt" not in f.name.lower()]
    if len(tables) == 1 and not matching(_TABLE, _TEST) and (train := _only(tables, "train")):
        return Files(train)
    found = ", ".join(file.name for file in listing[:6]) or "nothing"
    raise UserError(
        f"{path}: no training file (it holds {found}). Put train.csv there, "
        "or give --data the training file itself."
    )
