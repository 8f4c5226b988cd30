"""Which file in a folder or zip is which."""

import contextlib
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from .columns import ID_NAMES, LABEL_NAMES, is_named
from .text import File, opened, size_and_version, text_table, value_of

_PACKED = r"(\.(gz|bz2|xz))?"
_CSV, _TEXT = rf".*\.(csv|tsv){_PACKED}", rf".*\.(txt|data|tra|tes|train|test){_PACKED}"
_NUMPY = r".*\.np[yz]"
_IMAGES, _LABELS = (rf".*idx{dimensions}.ubyte{_PACKED}" for dimensions in (3, 1))
TABLES, ARRAYS = f"{_CSV}|{_TEXT}", f"{_IMAGES}|{_NUMPY}"
TRAIN = r"(?:(?<![a-z])train(?:ing)?(?:set|data|images|labels?)?(?![a-z])|\.tra\b)"
TEST = r"(?:(?<![a-z])(?:test(?:ing)?(?:set|data|images|labels?)?|t10k)(?![a-z])|\.tes\b)"
_LABEL_FILE = r"labels?|targets?|(?<![a-z])y(?![a-z])"
_EXAMPLE, _SUBMISSION = "(sample|example|template|format|dummy)", "sub(mi[a-z]*)?"
SAMPLE = rf"{_EXAMPLE}.?{_SUBMISSION}(?![a-z])|{_SUBMISSION}.?{_EXAMPLE}|^sample(?=\.|$)"
SOLUTION = r"^solution\."
HIDDEN = (".", "__MACOSX", "~$")  # how the names of what systems and Office leave start
DEEPEST = 3  # folders or zips within each other


@dataclass(frozen=True)
class Files:
    train: File
    test: File | None = None
    train_labels: File | None = None  # where labels are in files of their own
    test_labels: File | None = None
    sample: File | None = None
    solution: File | None = None

    @property
    def inputs(self) -> list[File]:
        return [file for file in vars(self).values() if file]

    @property
    def stamp(self) -> str:
        """Changes when any of the files does."""
        return repr([(file.name, *size_and_version(file)) for file in self.inputs])


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def name_of(file: File) -> str:
    return snake_case(file.name)


def _stem(file: File) -> str:
    """The same for a file, its packed copies and the folder that one of them unpacks to."""
    return re.sub(r"(\.(csv|tsv|txt|np[yz]|gz|bz2|xz|zip))+$", "", name_of(file))


def _is_zip(file: File) -> bool:
    return name_of(file).endswith(".zip") and file.is_file()


def is_idx(file: File) -> bool:
    return bool(re.fullmatch(_IMAGES, name_of(file)))


def is_numpy(file: File) -> bool:
    return bool(re.fullmatch(_NUMPY, name_of(file)))


def _entries(place: File) -> list[File]:
    try:
        if _is_zip(place):
            archive = zipfile.ZipFile(place if isinstance(place, Path) else place.open("rb"))
            archive.filename = str(place)
            place = zipfile.Path(archive)
        entries = [e for e in place.iterdir() if not e.name.startswith(HIDDEN)]
    except (zipfile.BadZipFile, RuntimeError) as error:
        with opened(place):  # which names a web page, or the like
            pass
        raise UserError(f"{place}: not a whole, plain zip file. Download it again.") from error
    except OSError as error:
        raise UserError(f"{place}: cannot be read ({error.strerror}). Check the path.") from error
    return sorted(entries, key=lambda entry: entry.name)


def _matching(files: list[File], kind: str, word: str = "") -> list[File]:
    return [f for f in files if re.fullmatch(kind, name_of(f)) and re.search(word, name_of(f))]


def _data(files: list[File], kind: str, word: str = "") -> list[File]:
    return [
        f for f in _matching(files, kind, word) if not re.search("submission|solution", name_of(f))
    ]


def _has_training(files: list[File]) -> bool:
    return bool(_data(files, f"{TABLES}|{ARRAYS}", TRAIN))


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
    part = rf"({TRAIN}|{TEST}|{SAMPLE}|^solution)$|idx\d.ubyte$"
    parts = [entry for entry in inner if re.search(part, _stem(entry))]
    files += [file for entry in parts for file in _listing(entry, depth - 1)]
    if _has_training(files):
        return files
    listings = {str(e): _listing(e, depth - 1) for e in inner if e not in parts}
    whole = [name for name, listed in listings.items() if _has_training(listed)]
    if not _data(files, lone := f"{_CSV}|{_NUMPY}"):
        whole = whole or [name for name, listed in listings.items() if _data(listed, lone)]
    if len(whole) > 1:
        raise UserError(f"{whole[0]} and {whole[1]} each hold data. Give --data one of them.")
    return listings[whole[0]] if whole else files


def only[AnyFile: File](files: list[AnyFile], role: str, plain_stem: str = "") -> AnyFile | None:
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
        cells = [cell for row in table.head[:3] for cell in row]
        has_names = any(is_named(ID_NAMES, cell) or is_named(LABEL_NAMES, cell) for cell in cells)
        return table.width < 4 and has_names
    return False


def _is_labels(file: File) -> bool:
    """train_with_labels.csv holds pixels too."""
    if not re.search(_LABEL_FILE, _stem(file)) or is_idx(file):
        return False
    with contextlib.suppress(UserError), text_table(file, fewest_columns=1) as table:
        row = table.head[-1]
        return table.width < 4 or sum(value_of(cell) != 0 for cell in row) <= 2
    return is_numpy(file)


def _has_labels(images: File) -> bool:
    with contextlib.suppress(UserError), text_table(images) as table:
        return any(is_named(LABEL_NAMES, name) for name in table.head[0])
    return False


def _labels_of(images: File | None, files: list[File]) -> File | None:
    if images is None:
        return None
    if not is_idx(images):
        part = [word for word in (TRAIN, TEST) if re.search(word, name_of(images))]
        beside = _data(files, f"{TABLES}|{_NUMPY}", _LABEL_FILE)
        own = [f for f in beside if part == [w for w in (TRAIN, TEST) if re.search(w, name_of(f))]]
        own = [file for file in own if file != images and _is_labels(file)]
        return only(own, "labels") if own and not _has_labels(images) else None
    words = re.split(r"[\W_]", _stem(images).replace("images", "labels").replace("idx3", "idx1"))
    return only(_matching(files, r"[\W_]".join(words) + _PACKED), "labels")


def _twin_stem(train: File) -> str:
    return _stem(train).replace("training", "train").replace("train", "test")


def _from_file(train: Path) -> Files:
    """A file stands alone, unless its folder has many data sets and so cannot be given."""
    try:
        beside = [entry for entry in _entries(train.parent) if entry.is_file()]
    except UserError:
        beside = []
    kind = _IMAGES if is_idx(train) else _CSV
    sets = set(map(_stem, _data(beside, kind, TRAIN)))
    test = None
    if len(sets) > 1 and "train" not in sets and _stem(train) in sets:
        test = only([f for f in _data(beside, kind) if _stem(f) == _twin_stem(train)], "test")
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
    data = [file for file in _data(files, f"{TABLES}|{ARRAYS}") if not _is_labels(file)]
    tables = _matching(files, TABLES)

    def with_the_rest(train: File, test: File | None) -> Files:
        samples = [file for file in _matching(tables, ".*", SAMPLE) if _is_sample(file)]
        sample = only(samples, "sample_submission")
        solution = only(_matching(tables, ".*", SOLUTION), "solution")
        return Files(
            train, test, _labels_of(train, files), _labels_of(test, files), sample, solution
        )

    for kind in (_CSV, _IMAGES, _NUMPY, _TEXT):
        if train := only(_matching(data, kind, TRAIN), "training", "train"):
            tests = [file for file in _matching(data, kind, TEST) if file != train]
            return with_the_rest(train, only(tests, "test", _twin_stem(train)))
    for kind in (_CSV, _NUMPY, rf".*\.data{_PACKED}"):
        alone = _matching(data, kind)
        if len(set(map(_stem, alone))) == 1 and not _matching(alone, kind, TEST):
            train = min(alone, key=lambda file: len(file.name))
            if is_numpy(train):
                return with_the_rest(train, None)
            return Files(train, None, _labels_of(train, files))
    found = ", ".join(entry.name for entry in (files or _entries(path))[:6]) or "nothing"
    raise UserError(
        f"{path}: no training file (it holds {found}). Put train.csv or the pictures there, "
        "or give --data the training file itself."
    )
