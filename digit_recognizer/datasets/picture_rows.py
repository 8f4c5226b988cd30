"""A picture competition's rows: from its tables, its class folders or its files' names."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from .album import Album, Entry
from .columns import LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .decoding import Decoded, decode
from .labels import check_labels, one_spelling
from .layout import Expected
from .picture_file import SUFFIXES
from .picture_ids import Finder, listed
from .submissions import Answers
from .tables import ImageRows
from .targets import find_targets, tags_in
from .text import text_table

NAME = "file"  # the ids' column, where no table names one


@dataclass(frozen=True)
class _Listed:
    files: list[Entry]
    ids: np.ndarray
    labels: np.ndarray | None = None
    label_names: tuple[str, ...] = ()
    others: dict[str, np.ndarray] = field(default_factory=dict)
    id_name: str = NAME

    def some(self, kept: np.ndarray) -> _Listed:
        files = [self.files[row] for row in kept]
        labels = None if self.labels is None else self.labels[kept]
        others = {name: cells[kept] for name, cells in self.others.items()}
        return replace(self, files=files, ids=self.ids[kept], labels=labels, others=others)

    def with_images(self, found: Decoded) -> ImageRows:
        return ImageRows(
            found.images, self.labels, self.others, self.label_names, found.pictures, self.ids
        )


def _columns(file: Path, finder: Finder) -> tuple[dict[str, np.ndarray], str, list[int]]:
    """A table's columns, the one that names pictures (if any does), and its line numbers."""
    with text_table(file, fewest_columns=1) as table:
        first = table.head[0]
        has_header = not any(finder.candidates(cell, "") for cell in first if len(cell) > 1)
        names = first if has_header else [str(position) for position in range(table.width)]
        lines, cells = table.text_rows(0 if has_header else None)
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{file}: two columns are named {twice[0]}. Rename or remove one.")
    columns = {name: one_spelling(cells[:, i].tolist()) for i, name in enumerate(names)}
    return columns, _id_column(file, columns, finder), lines.tolist()


def _id_column(file: Path, columns: dict[str, np.ndarray], finder: Finder) -> str:
    """Where the files are numbered, a mere count of the rows names them too, and wrongly."""
    shares = {name: finder.share_found(cells.tolist()) for name, cells in columns.items()}
    found = [name for name, share in shares.items() if share > max(0.2, max(shares.values()) / 2)]
    for is_likelier in (
        lambda name: Path(columns[name][0]).suffix.lower() in SUFFIXES,
        lambda name: not is_named(ROW_NUMBER_NAMES, name),
        lambda name: re.search("id|file|im|name|path|pic|photo", name, re.I),
        lambda name: shares[name] > 0.9 * max(shares.values()),
    ):
        found = list(filter(is_likelier, found)) or found
    top_rows = zip(*(columns[name][:20] for name in found), strict=True)
    if any(len({tuple(finder.candidates(i, "train")[:1]) for i in row}) > 1 for row in top_rows):
        raise UserError(
            f"{file}: its columns {' and '.join(found)} name different pictures. Remove all "
            "but the one that names each row's own."
        )
    return next(iter(found), "")


def _from_table(file: Path, finder: Finder, expected: Expected, role: str) -> _Listed | None:
    columns, id_name, lines = _columns(file, finder)
    if not id_name or (role != "test" and len(columns) == 1):
        return None
    ids = columns.pop(id_name)
    names = find_targets(file, columns, expected)
    cells = [columns.pop(name) for name in names]
    labels = np.stack(cells, 1) if len(cells) > 1 else next(iter(cells), None)
    if len(cells) == 1 and role != "test" and not tags_in(cells[0], expected.sample_columns):
        check_labels(file, cells[0].tolist(), lines, (), expected.sample_labels)
    return _Listed(finder.files(file, ids.tolist(), role), ids, labels, names, columns, id_name)


def _folder_classes(files: list[Entry], finder: Finder | None) -> list[str]:
    """The first folder in which the pictures of one part differ; empty where one lies above it."""
    roots = [picture.parts[: finder.role(picture)[1] if finder else 0] for picture in files]
    folders: dict[tuple, set] = {root: set() for root in roots}
    for root, picture in zip(roots, files, strict=True):
        folders[root].add(picture.parts[:-1])
    depths = {}
    for root, found in folders.items():
        depth, deepest = len(root), max(map(len, found))
        while depth < deepest - 1 and len({f[depth] for f in found if len(f) > depth}) == 1:
            depth += 1
        depths[root] = depth
    return ["".join(p.parts[:-1][depths[r] :][:1]) for r, p in zip(roots, files, strict=True)]


def _name_classes(files: list[Entry]) -> list[str]:
    """cat.12.jpg and great_dane_12.jpg, or else 3_a8f0.png."""
    for pattern in (r"(.*?\S)[._ -]+\(?\d+\)?\.\w+", r"(\D+)\d+\.\w+", r"([^._ -]+)[._ -].*\.\w+"):
        found = [re.fullmatch(pattern, picture.parts[-1]) for picture in files]
        names = [match[1] if match else "" for match in found]
        if 2 <= len(set(names) - {""}) <= len(files) / 2 and names.count("") < len(files) / 10:
            return names
    return [""] * len(files)


def _ids(files: list[Entry]) -> np.ndarray:
    names = [picture.parts[-1] for picture in files]
    return np.array(names if len(set(names)) == len(names) else list(map(str, files)), str)


def _from_places(album: Album, finder: Finder, test: set[Entry], known: frozenset[str]) -> _Listed:
    """Where classes are `known` already, one folder that is named after one will do."""
    roles = {picture: finder.role(picture)[0] for picture in album.pictures if picture not in test}
    counts = Counter(roles.values())
    files = [picture for picture, role in roles.items() if role in ("train", "val")]
    labels = _folder_classes(files, finder)
    if not counts["train"] or (counts[""] and not any(labels) and not any(_name_classes(files))):
        files = [picture for picture, role in roles.items() if role != "test"]
        labels = _folder_classes(files, None)
    elif any(name and roles[p] == "val" for name, p in zip(labels, files, strict=True)):
        note(f"{album.place}: the validation pictures train too, as the folds take their place.")
    lone = max(labels, default="") or album.place.resolve().name
    if len(set(labels)) == 1 and lone.casefold() in map(str.casefold, known):
        return _Listed(files, _ids(files), np.full(len(files), lone))
    if len({n for n, p in zip(labels, files, strict=True) if n and roles[p] != "val"}) < 2:
        labels = _name_classes(files)
    if len(set(labels) - {""}) < 2:
        raise UserError(
            f"{album.place}: nothing gives the labels of its {len(album.pictures):,} pictures, "
            f"such as {album.pictures[0]}. Add a train.csv of file names and labels, put each "
            "class in a folder, or start each name with its class (cat.12.jpg)."
        )
    if bare := [picture for picture, label in zip(files, labels, strict=True) if not label]:
        note(f"{album.place}: left out, as no folder or name gives their class: {listed(bare)}")
    files = [picture for picture, label in zip(files, labels, strict=True) if label]
    return _Listed(files, _ids(files), np.array(list(filter(None, labels))))


def _has_class_folders(album: Album, finder: Finder) -> bool:
    files = [picture for picture in album.pictures if finder.role(picture)[0] in ("train", "")]
    return len(set(_folder_classes(files, finder)) - {""}) > 1


def _main_table(album: Album, finder: Finder, expected: Expected) -> _Listed | None:
    """Beside class folders, a table of another name may hold anything: cameras, boxes, names."""
    for table in album.labelled:
        is_aside = not re.search("train|label", table.name, re.I)
        has_folders = is_aside and _has_class_folders(album, finder)
        try:
            train = _from_table(table, finder, expected, "train")
        except UserError:
            if has_folders or (is_aside and table.suffix.lower() == ".txt"):
                continue
            raise
        if train and has_folders and not expected.label_column:
            name = plain_name(train.label_names[0])
            if not is_named(LABEL_NAMES, name) and name != plain_name(expected.label_name):
                note(f"{table} is not used: the folders give the labels, unless --label-column.")
                return None
        if train:
            return train
    return None


def _training_rows(album: Album, finder: Finder, expected: Expected) -> _Listed | None:
    if train := _main_table(album, finder, expected):
        more = album.validation and _from_table(album.validation, finder, expected, "val")
        if not more or (more.label_names, [*more.others]) != (train.label_names, [*train.others]):
            return train
        note(f"{album.validation}: its rows train too, as the folds take their place.")
        assert train.labels is not None and more.labels is not None
        ids, labels = np.hstack([train.ids, more.ids]), np.concatenate([train.labels, more.labels])
        others = {name: np.hstack([own, more.others[name]]) for name, own in train.others.items()}
        return replace(train, files=train.files + more.files, ids=ids, labels=labels, others=others)
    if any(re.search(r"train.*\.csv", table.name, re.I) for table in album.labelled):
        raise UserError(
            f"{album.labelled[0]}: it needs a column of labels, and one that names the pictures, "
            f"such as {album.pictures[0]}. Use the files of one competition."
        )
    return None


def _test_rows(album: Album, finder: Finder, expected: Expected, sample: Answers | None) -> _Listed:
    table = _from_table(album.test, finder, expected.of_test(), "test") if album.test else None
    if sample and sample.has_ids:
        wanted = set(sample.ids)
        # The sample's ids may be those that name the table's files, or stand in another column.
        for ids in (table.ids, *table.others.values()) if table else ():
            if table and set(ids) >= wanted:
                return replace(table, ids=ids).some(np.flatnonzero(np.isin(ids, sample.ids)))
        return _Listed(finder.files(sample.file, sample.ids.tolist(), "test"), sample.ids)
    if table:
        return table
    files = [picture for picture in album.pictures if finder.role(picture)[0] == "test"]
    files.sort(key=lambda p: re.sub(r"\d+", lambda number: number[0].zfill(20), str(p)))
    return _Listed(files, _ids(files))


def _apart(
    table: object, train: _Listed, test: _Listed, shared: set[Entry]
) -> tuple[_Listed, _Listed]:
    """One table may list both parts. Its labels for the test pictures are then the answer key."""
    if len(shared) == len(train.files):
        raise UserError(f"{table}: all its pictures are test pictures. Give the training table.")
    note(f"{table}: {len(shared):,} of its rows are test pictures, and are not trained on.")
    row_of = {file: row for row, file in enumerate(train.files)}
    if test.labels is None and len(shared) == len(test.files):
        key = train.some(np.array([row_of[file] for file in test.files]))
        test = replace(test, labels=key.labels, label_names=key.label_names)
    return train.some(np.flatnonzero([file not in shared for file in train.files])), test


def read_album(
    album: Album, expected: Expected, sample: Answers | None
) -> tuple[object, ImageRows, ImageRows]:
    """What gave the labels, the training rows and the test rows."""
    finder = Finder(album.pictures)
    train = _training_rows(album, finder, expected)
    source = album.labelled[0] if train else album.place
    known = replace(expected, label_name=train.label_names[0]) if train else expected
    test = _test_rows(album, finder, known, sample)
    if train and (shared := set(train.files) & set(test.files)):
        train, test = _apart(source, train, test, shared)
    if train is None:
        classes = frozenset() if sample else expected.sample_labels
        train = _from_places(album, finder, set(test.files), classes)
        for found in (_folder_classes(test.files, finder), _name_classes(test.files)):
            are_classes = found and np.isin(found, np.asarray(train.labels)).mean() > 0.5
            if test.labels is None and are_classes:
                test = replace(test, labels=np.array(found))
    if test.labels is not None and len(np.unique(test.labels, axis=0)) == 1:  # a placeholder
        test = replace(test, labels=None)

    decoded = decode(train.files)
    if 2 * len(decoded.problems) > len(train.files):
        raise UserError(f"Most training pictures are unreadable. {min(decoded.problems.values())}")
    train = train.some(np.setdiff1d(np.arange(len(train.files)), list(decoded.problems)))
    of_test = decode(test.files, like=decoded)
    for problems, fate in (
        (decoded.problems, "Left out of the training"),
        (of_test.problems, "Answered as if it were blank"),
    ):
        for problem in list(problems.values())[:20]:
            note(f"{fate}: {problem}")
        if len(problems) > 20:
            note(f"{fate}: {len(problems) - 20:,} more unreadable pictures.")
    id_name = sample.header[0] if sample and sample.has_ids else test.id_name
    others = {n: cells for n, cells in test.others.items() if plain_name(n) != plain_name(id_name)}
    test = replace(test, others={id_name: test.ids} | others)
    return source, train.with_images(decoded), test.with_images(of_test)
