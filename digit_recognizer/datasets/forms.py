"""The forms of a submission: which one a sample shows, and predictions to and from each.

label          one class
number         0 or 1, for two classes that only folders' or files' names spell
tags           a set, with spaces between
top            the K likeliest classes
probability    that of one of two classes
probabilities  a column for each class or tag
(nothing)      no sample: the metric chooses
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ..core.errors import UserError
from ..core.task import Task, label_names
from ..stats.decisions import LEAST_PROBABILITY, likeliest_of
from ..stats.metrics import Metric, metric_named
from .columns import plain_name
from .submissions import Answers
from .targets import ones, positive_class, shared_start, tag_marks
from .text import canonical, is_number, value_of


def columns_of(answers: Answers, classes: Sequence[str]) -> np.ndarray:
    """Each class's column, which may also be named like p_cat or class0."""
    names = answers.label_names
    start = shared_start(names)
    starts = sorted({0, len(start), len(re.sub(r"[^\W_]*$", "", start))})
    for spell in (str, canonical, plain_name):
        for skipped in starts:
            place = {spell(name[skipped:]): column for column, name in enumerate(names)}
            if len(place) == len(names) and all(spell(name) in place for name in classes):
                return np.array([place[spell(name)] for name in classes])
    known = {*names, *(name[starts[-1] :] for name in names)}
    lacking = [name for name in classes if name not in known] or classes
    raise UserError(
        f"{answers.file}: it has {len(names)} columns of answers ({', '.join(names[:3])} …), but "
        f"none for the class {lacking[0]!r}. Name the columns as the training labels are spelt."
    )


def numbers_in(cells: np.ndarray) -> np.ndarray:
    try:
        return cells.astype(float)
    except ValueError:  # decimal commas, or what is no number
        return np.vectorize(value_of)(cells)


def _are_shares(cells: np.ndarray, classes: Sequence[str]) -> bool:
    """Numbers from 0 to 1 that are not just the classes' names."""
    values = numbers_in(distinct := np.unique(cells))
    return bool(((values >= 0) & (values <= 1)).all() and not np.isin(distinct, classes).all())


def form_of(sample: Answers | None, classes: Sequence[str], are_tags: bool) -> tuple[str, str]:
    """The form that a sample shows, and the metric that usually goes with it."""
    if sample is None:
        return "", "f1" if are_tags else "accuracy"
    if sample.labels.ndim == 2:
        columns_of(sample, classes)
        return "probabilities", "auc" if are_tags else "log-loss"
    if are_tags:
        return "tags", "f1"
    are_fractions = (numbers_in(np.unique(sample.labels)) % 1 > 0).any()
    if len(classes) == 2 and are_fractions and _are_shares(sample.labels, classes):
        return "probability", "auc"
    first = str(sample.labels[0])
    guesses = [] if first in classes else first.split()
    if len(guesses) > 1 and np.isin(guesses, one_word(classes)).mean() >= 0.5:
        return "top", f"map@{len(guesses)}"
    return "label", "accuracy"


def one_word(classes: Sequence[str]) -> list[str]:
    return [name.replace(" ", "_") for name in classes]


def check_metric(metric: Metric, classes: Sequence[str]) -> None:
    are_ordered = len(classes) <= 2 or all(re.search(r"\d", name) for name in classes)
    if metric.name == "kappa" and not are_ordered:
        raise UserError(
            f"--metric kappa needs grades in an order, which {', '.join(classes[:4])} do not "
            "show. Write the labels as numbers, or start each with its number."
        )


def _guesses(metric: Metric) -> int:
    """The K of map@K; 0 for any other metric."""
    return int(metric.name.partition("@")[2] or 0)


def metric_of(task: Task) -> Metric:
    return metric_named(task.metric, len(task.classes), are_tags=task.has_tags)


def written_form(task: Task, metric: Metric) -> str:
    """The sample's, except where it cannot show what the metric needs: 0 is a probability too."""
    if task.form in ("probability", "probabilities"):
        return task.form
    if _guesses(metric):
        return "top"
    if metric.takes_probabilities and len(task.classes) == 2 and not task.has_tags:
        return "probability"
    if metric.takes_probabilities and not task.form:
        return "probabilities"
    return "tags" if task.has_tags else "number" if task.form == "number" else "label"


def form_note(task: Task, metric: Metric) -> str:
    """What was made up for the submission, or where its form and the metric disagree."""
    has_probabilities = written_form(task, metric).startswith("probab")
    is_marked = task.has_tags and has_probabilities
    if has_probabilities == metric.takes_probabilities or is_marked or metric.name == "accuracy":
        return task.form_note
    held, scored = ("probabilities", "labels") if has_probabilities else ("labels", "probabilities")
    return (
        f"The sample submission asks for {held}, and {metric.title} scores {scored}. The file "
        f"follows the sample, so these scores are not the file's. Check --metric."
    )


def answers_of(
    task: Task, metric: Metric, decided: np.ndarray, calibrated: Callable[[], np.ndarray]
) -> Answers:
    """The submission. Ids and labels go out as they came in: Kaggle matches their spelling."""
    form, header, classes = written_form(task, metric), task.header, task.classes
    if form == "probability":
        cells = np.char.mod("%.12g", calibrated()[:, positive_class(header[-1], classes)])
    elif form == "probabilities":
        header = header if task.form else (header[0], *classes)
        is_marked = task.has_tags and not metric.takes_probabilities
        values = np.full((len(decided), len(header) - 1), 0 if is_marked else LEAST_PROBABILITY)
        columns = columns_of(Answers(task.source, header, task.test_ids, values), classes)
        values[:, columns] = decided if is_marked else calibrated()
        cells = np.char.mod("%.9g", values)
    elif form == "top":
        cells = np.array([" ".join(row) for row in np.array(one_word(classes))[decided]])
    else:
        if metric.takes_probabilities:
            decided = likeliest_of(task.labels, decided)
        names = one_word(classes) if task.has_tags else "01" if form == "number" else classes
        cells = label_names(list(names), decided)
    return Answers("The submission", header, task.test_ids, cells)


def probabilities_in(answers: Answers, classes: Sequence[str]) -> np.ndarray:
    values = numbers_in(answers.labels)
    for row, *column in np.argwhere(~((values >= 0) & (values <= 1)))[:1]:
        raise UserError(
            f"{answers.file}, id {answers.ids[row]}: {str(answers.labels[row, *column])!r} is no "
            "probability. Write numbers from 0 to 1."
        )
    if values.ndim == 2:
        return values[:, columns_of(answers, classes)]
    is_second = positive_class(answers.header[-1], classes)
    return np.stack([1 - values, values] if is_second else [values, 1 - values], 1)


def key_of(key: Answers, classes: Sequence[str], are_tags: bool) -> np.ndarray:
    """An answer key, in any form, as the rows' labels in text, or as rows × tags."""
    if key.labels.ndim == 2:
        marks = ones(key.labels)[:, columns_of(key, classes)]
        return marks if are_tags else np.array(classes)[marks.argmax(1)]
    if are_tags:
        return tag_marks(key.labels, one_word(classes))
    if len(classes) == 2 and _are_shares(key.labels, classes) and not {*classes} & {*key.labels}:
        return np.array(classes)[probabilities_in(key, classes).argmax(1)]
    return key.checked(classes).labels


def decisions_of(
    answers: Answers, classes: Sequence[str], are_tags: bool, metric: Metric
) -> np.ndarray:
    """A submission from any tool, as the metric scores it. A label that is no class is -1."""
    labels, count = answers.labels, _guesses(metric)
    is_binary = len(classes) == 2 and not are_tags
    are_numbers = is_binary and _are_shares(labels, () if metric.takes_probabilities else classes)
    if labels.ndim == 2 or are_numbers:
        given = probabilities_in(answers, classes)
        if metric.takes_probabilities or are_tags:
            return given if metric.takes_probabilities else given > 0.5
        ranked = np.argsort(-given, axis=1, kind="stable")
        return ranked[:, :count] if count else ranked[:, 0]
    if metric.takes_probabilities:
        raise UserError(
            f"{answers.file}: it holds labels, and {metric.title} needs probabilities. "
            "Give another file, or another --metric."
        )
    if are_tags:
        return tag_marks(labels, one_word(classes))
    if count:
        guesses = [[*cell.split(), *[""] * count][:count] for cell in labels.tolist()]
        return positions(np.ravel(guesses), one_word(classes)).reshape(-1, count)
    found = positions(answers.checked(classes).labels, classes)
    if np.mean(found < 0) > 0.5 or (found.min() < 0 and metric.name == "kappa"):
        raise UserError(
            f"{answers.file}: {'most' if np.mean(found < 0) > 0.5 else 'some'} of its labels do "
            "not occur in the answer key. Write class labels, spelt as they are there."
        )
    return found


def positions(labels: np.ndarray, classes: Sequence[str], unknown: int = -1) -> np.ndarray:
    place = {name: position for position, name in enumerate(classes)}
    return np.array([place.get(label, unknown) for label in labels.tolist()], int)


def class_positions(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """By name, or else by all of it but case, punctuation and leading zeros; -1 for no class."""

    def loosely(name: str) -> str:
        return repr(value_of(name)) if is_number(name) else plain_name(name) or name

    found, loose = positions(labels, classes), list(map(loosely, classes))
    if len(set(loose)) == len(loose):
        rest = list(map(loosely, labels[found < 0].tolist()))
        found[found < 0] = positions(np.array(rest, str), loose)
    return found


def check_submission(submission: Answers, task: Task, metric: Metric | None) -> None:
    """Raises unless it has the sample's header and ids and, given the metric, fitting answers."""
    form = written_form(task, metric) if metric else ""
    # Without a sample, columns of probabilities are named after the classes.
    is_free = not task.form and submission.labels.ndim == 2 and form not in ("label", "tags", "top")
    if submission.header != task.header and not is_free:
        raise UserError(
            f"{submission.file}: the header is {','.join(submission.header)}; "
            f"change it to the sample submission's {','.join(task.header)}."
        )
    labels = submission.labels_for(task.test_ids, f"the test rows in {task.source}")
    if form.startswith("probab") or form == "number":
        probabilities_in(submission, task.classes)
    elif form:
        if form == "label":
            unknown = {*submission.checked(task.classes).labels.tolist()} - {*task.classes}
        else:
            unknown = {*" ".join(labels.tolist()).split()} - {*one_word(task.classes)}
        if unknown:
            raise UserError(
                f"{submission.file}: the label {min(unknown)!r} is none of the training file's. "
                "Write class labels, not probabilities or positions."
            )
