"""Which file in a folder or zip is which."""

import contextlib
import re
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path

from ..core.errors import UserError
from .columns import ID_NAMES, LABEL_NAMES, is_named
from .text import File, size_and_version, text_table

_PACKED = r"(\.(gz|bz2|xz))?"
_CSV, _TEXT = rf".*\.(csv|tsv){_PACKED}", rf".*\.txt{_PACKED}"
_IMAGES, _LABELS = (rf".*idx{dimensions}.ubyte{_PACKED}" for dimensions in (3, 1))
_TRAIN = r"(?<![a-z])train(ing)?(set|data)?(?![a-z])"
_TEST = r"(?<![a-z])(test(ing)?(set|data)?|t10k)(?![a-z])"
_EXAMPLE, _SUBMISSION = "(sample|example|template|format|dummy)", "sub(mi[a-z]*)?"
_SAMPLE = rf"{_EXAMPLE}.?{_SUBMISSION}(?![a-z])|{_SUBMISSION}.?{_EXAMPLE}|^sample(?=\.|$)"
_SOLUTION = r"^solution\."
DEEPEST = 3  # folders or zips within each other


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
        return repr([(file.name, *size_and_version(file)) for file in files if file])


def _name(file: File) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", file.name).lower()


def _stem(file: File) -> str:
    """The same for a file, its packed copies and the folder that one of them unpacks to."""
    return re.sub(r"(\.(csv|tsv|txt|gz|bz2|xz|zip))+$", "", _name(file))


def _is_zip(file: File) -> bool:
    return _name(file).endswith(".zip") and file.is_file()


def is_idx(file: File) -> bool:
    return bool(re.fullmatch(_IMAGES, _name(file)))


def _entries(place: File) -> list[File]:
    try:
        if _is_zip(place):
            archive = zipfile.ZipFile(place if isinstance(place, Path) else place.open("rb"))
            archive.filename = str(place)
            place = zipfile.Path(archive)
        entries = [e for e in place.iterdir() if not e.name.startswith((".", "__MACOSX", "~$"))]
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise UserError(f"{place}: not a whole, plain zip file. Download it again.") from error
    except OSError as error:
        raise UserError(f"{place}: cannot be read ({error.strerror}). Check the path.") from error
    return sorted(entries, key=lambda entry: entry.name)


def _matching(files: list[File], kind: str, word: str = "") -> list[File]:
    return [f for f in files if re.fullmatch(kind, _name(f)) and re.search(word, _name(f))]


def _data(files: list[File], kind: str, word: str = "") -> list[File]:
    return [
        f for f in _matching(files, kind, word) if not re.search("submission|solution", _name(f))
    ]


def _has_training(files: list[File]) -> bool:
    return bool(_data(files, f"{_CSV}|{_TEXT}|{_IMAGES}", _TRAIN))


def _listing(place: File, depth: int = DEEPEST) -> list[File]:
    """The files of a folder or zip, with those of the folder or zip in it that has the data."""
    entries = _entries(place)
    files = [entry for entry in entries if entry.is_file() and not _is_zip(entry)]
    unpacked = set(map(_stem, files))
    folders = [e for e in entries if e.is_dir() and _stem(e) not in unpacked]
    unpacked |= set(map(_stem, folders))
    inner = folders + [e for e in entries if _is_zip(e) and _stem(e) not in unpacked]
    if not depth:
        return files
    # train.csv.zip and test/ each hold one part of a data set; other names hold a whole one.
    part = rf"({_TRAIN}|{_TEST}|{_SAMPLE}|^solution)$|idx\d.ubyte$"
    parts = [entry for entry in inner if re.search(part, _stem(entry))]
    files += [file for entry in parts for file in _listing(entry, depth - 1)]
    if _has_training(files):
        return files
    listings = {str(e): _listing(e, depth - 1) for e in inner if e not in parts}
    whole = [name for name, listed in listings.items() if _has_training(listed)]
    if not _data(files, _CSV):
        whole = whole or [name for name, listed in listings.items() if _data(listed, _CSV)]
    if len(whole) > 1:
        raise UserError(f"{whole[0]} and {whole[1]} each hold data. Give --data one of them.")
    return listings[whole[0]] if whole else files


def _only(files: list[File], role: str, plain_stem: str = "") -> File | None:
    """The one file for a role. A plain name such as `train.csv`, and an unpacked copy, win."""
    files = [file for file in files if _stem(file) == (plain_stem or role)] or files
    paths = set(map(str, files))
    files = [file for file in files if str(file).rpartition(".")[0] not in paths]
    if len(files) > 1:
        raise UserError(
            f"{files[0]} and {files[1].name} could each be the {role} file. "
            "Give --data the training file itself, or keep one data set in a folder."
        )
    return next(iter(files), None)


def _is_sample(file: File) -> bool:
    """sample.csv may as well hold a few of the images, or anything else."""
    if _stem(file) != "sample":
        return True
    with contextlib.suppress(UserError), text_table(file) as table:
        names = [name for row in table.head[:3] for name in row]
        return table.width < 4 and any(
            is_named(k, n) for k in (ID_NAMES, LABEL_NAMES) for n in names
        )
    return False


def _labels_of(images: File | None, files: list[File]) -> File | None:
    if images is None or not is_idx(images):
        return None
    words = re.split(r"[\W_]", _stem(images).replace("images", "labels").replace("idx3", "idx1"))
    return _only(_matching(files, r"[\W_]".join(words) + _PACKED), "labels")


def _twin_stem(train: File) -> str:
    return _stem(train).replace("training", "train").replace("train", "test")


def _from_file(train: Path) -> Files:
    """A file stands alone, unless its folder has many data sets and so cannot be given."""
    try:
        beside = [entry for entry in _entries(train.parent) if entry.is_file()]
    except UserError:
        beside = []
    kind = _IMAGES if is_idx(train) else _CSV
    sets = set(map(_stem, _data(beside, kind, _TRAIN)))
    test = None
    if len(sets) > 1 and "train" not in sets and _stem(train) in sets:
        test = _only([f for f in _data(beside, kind) if _stem(f) == _twin_stem(train)], "test")
    return Files(train, test, _labels_of(train, beside), _labels_of(test, beside))


def find_files(path: Path) -> Files:
    try:
        path.stat()
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise UserError(
            f"{path}: {'no such folder or file' if missing else error.strerror}. Unpack Kaggle's "
            "train.csv and test.csv into data/, or give --data a folder, file or zip, or `demo`, "
            "`mnist` or `kaggle`."
        ) from error
    if path.is_file() and not _is_zip(path):
        return _from_file(path)
    files = _listing(path)
    for kind in (_CSV, _IMAGES, _TEXT):
        if train := _only(_data(files, kind, _TRAIN), "training", "train"):
            tests = [file for file in _data(files, kind, _TEST) if file != train]
            test = _only(tests, "test", _twin_stem(train))
            tables = _matching(files, f"{_CSV}|{_TEXT}")
            samples = [file for file in _matching(tables, ".*", _SAMPLE) if _is_sample(file)]
            sample = _only(samples, "sample_submission")
            solution = _only(_matching(tables, ".*", _SOLUTION), "solution")
            labels = _labels_of(train, files), _labels_of(test, files)
            return Files(train, test, *labels, sample, solution)
    tables = _data(files, _CSV)
    if len(set(map(_stem, tables))) == 1 and not _matching(tables, _CSV, _TEST):
        return Files(min(tables, key=lambda file: len(file.name)))
    found = ", ".join(entry.name for entry in (files or _entries(path))[:6]) or "nothing"
    raise UserError(
        f"{path}: no training file (it holds {found}). Put train.csv there, "
        "or give --data the training file itself."
    )
