"""From what `--data` names to a checked Task."""

import contextlib
import json
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import DEFAULT_HEADER, Task
from .columns import GROUP_NAMES, ID_NAMES, PERSON_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .discovery import Files, find_files, is_idx
from .idx import read_idx
from .labels import GAP, number_classes
from .layout import Expected
from .practice import PRACTICE
from .submissions import Answers, read_answers
from .tables import ImageRows, read_table

FEWEST_GROUPS = 5


def load(
    data: str | Path = "data",
    *,
    shape: str | None = None,
    transpose: bool = False,
    label_column: str | None = None,
    group: str | None = None,
) -> Task:
    """Reads a folder, file or zip, or the practice data `"demo"` or `"mnist"`."""
    if isinstance(data, str) and data in PRACTICE:
        if shape or transpose or label_column or group not in (None, "none"):
            raise UserError(f"--data {data} is ready to use: drop the flags on how to read it.")
        return PRACTICE[data]()
    path = Path(data).expanduser()
    files = find_files(path)
    stamp = files.stamp
    key = read_answers(files.solution) if files.solution and files.test else None
    sample = None
    with contextlib.nullcontext() if files.test else contextlib.suppress(UserError):
        sample = read_answers(files.sample) if files.sample else None
    allowed = frozenset(sample.labels.tolist() if sample else ())
    sample = (sample or key) if files.test else None
    name = sample.header[1] if sample else ""
    expected = Expected(_parse_shape(shape), label_column, group, allowed, name)
    train, test = _read_idx(files, expected) if is_idx(files.train) else _read_csv(files, expected)
    if transpose:
        train, test = (replace(r, images=r.images.swapaxes(2, 3).copy()) for r in (train, test))
    elif files.train.name.lower().startswith("emnist"):
        note(f"{files.train}: EMNIST stores its images transposed. Add --transpose.")

    assert train.labels is not None
    classes, labels = number_classes(files.train, train.labels)
    test = _in_first_order(files, test, sample)
    header, ids = _submission_format(files, test, sample)
    answers = key.checked(classes).labels_for(ids, files.test) if key else test.labels
    if answers is not None:
        _check_answers(files, answers, classes)
    reading = {"shape": shape, "transpose": transpose, "label_column": label_column, "group": group}
    task = Task(train.images, labels, classes, test.images, ids, header, answers)
    task = replace(task, source=str(path.resolve()), stamp=stamp, reading=json.dumps(reading))
    if column := _group_column(files, train, expected):
        named = (_without_gaps(rows.others.get(column)) for rows in (train, test))
        task = replace(task, group_by=column, train_groups=next(named), test_groups=next(named))
    if len(ids) and not sample:
        made_up = "" if header[0] in test.others else ", and the ids count the test rows from 1"
        form = f"No sample submission was found, so the header is {','.join(header)}{made_up}."
        task = replace(task, form_note=form)
    return task


def _without_gaps(cells: np.ndarray | None) -> np.ndarray | None:
    """Rows whose writer is not known are not by one writer."""
    return (
        None
        if cells is None
        else np.array(["" if GAP.fullmatch(c) else c for c in cells.tolist()], str)
    )


def _group_column(files: Files, train: ImageRows, expected: Expected) -> str:
    """The column asked for, or one that evidently names who or what several images come from."""
    if (expected.group or "").casefold() == "none":
        return ""
    if expected.group:
        for name in filter(expected.is_group, train.others):
            return name
        raise UserError(
            f"{files.train}: --group {expected.group} is none of its columns beside the label and "
            f"the pixels ({', '.join(train.others) or 'it has none'}). Give one, or `none`."
        )
    assert train.labels is not None
    ranks = {}
    for name, cells in train.others.items():
        count, pairs = (
            len(set(cells.tolist()) - {""}),
            Counter(zip(train.labels, cells, strict=True)),
        )
        # Holding out a class's other name, or its superclass, would leave nothing to learn from.
        in_one_group = {label: rows for (label, _), rows in reversed(pairs.most_common())}
        is_class = sum(in_one_group.values()) > 0.8 * len(cells)
        if (
            not is_class
            and not is_named(ROW_NUMBER_NAMES, name)
            and 1 < count < np.sum(cells != "")
        ):
            is_id = re.search(r"(^|[\W_])(id|ID)$|[a-z]I[dD]$", name)
            signs = [is_named(PERSON_NAMES, name), is_named(GROUP_NAMES, name), bool(is_id)]
            ranks[name] = [*signs, True].index(True) if count >= FEWEST_GROUPS else 3, count
    chosen = min((name for name in ranks if ranks[name][0] < 3), key=ranks.__getitem__, default="")
    for name in [name for name in ranks if name != chosen][:3]:
        note(
            f"{files.train}: its column {name} is not used. If it names a writer or a patient, "
            "give it as --group, or the score will flatter."
        )
    return chosen


def _parse_shape(shape: str | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if re.fullmatch(r"[1-9]\d{0,8}( *[x×,] *[1-9]\d{0,8}){1,2}", shape.lower()):
        sizes = tuple(map(int, re.findall(r"\d+", shape)))
        if math.prod(sizes) >= 4 and (len(sizes) == 2 or min(sizes[0], sizes[2]) <= 4):
            return sizes
    raise UserError(
        f"--shape {shape}: write HEIGHTxWIDTH, as 32x24. For colour, write 3x32x32 if a row "
        "holds one channel after another, or 32x32x3 if it holds one pixel after another."
    )


def _read_csv(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    train, of_test = read_table(files.train, expected)
    return train, read_table(files.test, of_test)[0] if files.test else ImageRows(train.images[:0])


def _read_idx(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    if files.train_labels is None:
        raise UserError(f"{files.train}: its labels-idx1 file is missing. Put it beside it.")
    train = read_idx(files.train, files.train_labels)
    shape = train.images.shape[1:]
    if expected.label_column or expected.shape not in (None, shape, shape[1:]):
        raise UserError(
            f"{files.train}: IDX files give their own shape, here {shape[1]}x{shape[2]}, and "
            "labels. Drop --shape and --label-column."
        )
    test = read_idx(files.test, files.test_labels) if files.test else ImageRows(train.images[:0])
    if test.images.shape[1:] != shape:
        raise UserError(
            f"{files.test}: images of {test.images.shape[2:]}, but {shape[1:]} in "
            f"{files.train.name}. Use the files of one data set."
        )
    return train, test


def _check_answers(files: Files, answers: np.ndarray, classes: tuple[str, ...]) -> None:
    unknown = answers[~np.isin(answers, classes)]
    if not len(unknown):
        return
    problem = (
        f"{files.solution or files.test}: {len(unknown):,} of its {len(answers):,} labels (such "
        f"as {str(unknown[0])!r}) never occur in {files.train.name}. Spell the labels alike in "
        "both, and check that the training file is not cut short."
    )
    if 2 * len(unknown) > len(answers):
        raise UserError(problem)
    note(f"{problem} Those rows count as errors.")


def _in_first_order(files: Files, test: ImageRows, sample: Answers | None) -> ImageRows:
    """Rows without ids are known by their place, which pandas' index keeps through a sort."""
    id_name = plain_name(sample.header[0]) if sample else None
    if any(is_named(ID_NAMES, name) or plain_name(name) == id_name for name in test.others):
        return test
    for name, cells in reversed(test.others.items()):  # each saving puts its index in front
        if all(re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in cells):
            order = (places := cells.astype(int)).argsort()
            if (np.diff(places[order]) == 1).all() and (np.diff(order) != 1).any():
                note(
                    f"{files.test}: its rows are out of the order of its column {name or 1}, and "
                    "are put back. If the file was published like this, remove that column."
                )
                labels = None if test.labels is None else test.labels[order]
                others = {other: values[order] for other, values in test.others.items()}
                return ImageRows(test.images[order], labels, others)
    return test


def _submission_format(
    files: Files, test: ImageRows, sample: Answers | None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The header, and an id for each test row: its own, or the sample's, or its number from 1."""
    rows = len(test.images)
    named = [name for name in test.others if is_named(ID_NAMES, name)]
    if sample is None:
        if not named:
            return DEFAULT_HEADER, np.array([str(row + 1) for row in range(rows)], str)
        ids = test.others[named[0]]
        if len(set(ids) - {""}) < rows:
            raise UserError(
                f"{files.test}: the column {named[0]} lacks or repeats an id. Make them differ."
            )
        return (named[0], "Label" if named[0] == "ImageId" else "label"), ids
    if len(sample.ids) != rows:
        raise UserError(
            f"{files.test}: {rows:,} rows, but {sample.file} has {len(sample.ids):,}. "
            "One of them may be cut short; download both again."
        )
    # By name before by values: an index that pandas added may hold the same numbers.
    named = [n for n in test.others if plain_name(n) == plain_name(sample.header[0])] + named
    for name in [*named, *test.others]:
        if set(test.others[name]) == set(sample.ids):
            return sample.header, test.others[name]
    if named:
        raise UserError(
            f"{files.test}: its column {named[0]} lacks the id "
            f"{min(set(sample.ids) - set(test.others[named[0]]))} of {sample.file}. "
            "Use the files of one competition."
        )
    # Ids that count the test rows do so however someone may have sorted the sample since.
    if all(map(str.isdecimal, sample.ids)):
        in_turn = sorted(sample.ids, key=int)
        if int(in_turn[-1]) - int(in_turn[0]) == rows - 1:
            return sample.header, np.array(in_turn)
    return sample.header, sample.ids
