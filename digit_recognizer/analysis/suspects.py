"""The labels that a cross-validation doubts, and the sample that a person reviews."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from ..core.files import write_atomically
from ..core.task import label_names
from ..datasets.review_file import (
    RANDOM,
    REVIEWED_AT_RANDOM,
    REVIEWED_SUSPECTS,
    SUSPECT,
    ReviewedRow,
    ReviewFile,
)
from ..datasets.text import csv_bytes, spreadsheet_text
from ..stats.decisions import likeliest_of
from ..stats.labels import rank_labels
from ..stats.scores import accuracy
from .evaluation import Evaluation


@dataclass(frozen=True)
class Suspect:
    row: int  # from 1, as in every file and message
    label: str
    suggested: str
    label_probability: float
    suggested_probability: float
    seeds_agreeing: int  # with the suggestion


def suspect_rows(evaluation: Evaluation) -> np.ndarray:
    """Every row whose out-of-fold prediction is not its label, the most doubtful first."""
    run = evaluation.run
    ranked = rank_labels(run.labels, evaluation.calibrated)
    is_doubted = ~accuracy(run.labels, evaluation.predicted)
    if run.corrected is not None:
        is_doubted &= ~accuracy(run.corrected, evaluation.predicted)
    return ranked[is_doubted[ranked]]


def probability_of(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of each row's class, or of its having exactly these tags."""
    if labels.ndim == 2:
        return np.where(labels, probabilities, 1 - probabilities).prod(1)
    return probabilities[np.arange(len(labels)), labels]


def find_suspects(evaluation: Evaluation) -> list[Suspect]:
    run, rows = evaluation.run, suspect_rows(evaluation)
    both = run.labels[rows], evaluation.predicted[rows]
    seeds = [likeliest_of(run.labels, seed)[rows] for seed in run.oof_by_seed()]
    agreeing = np.sum([accuracy(both[1], seed) for seed in seeds], 0)
    names = (label_names(run.classes, labels) for labels in both)
    chances = (probability_of(labels, evaluation.calibrated[rows]) for labels in both)
    columns = [column.tolist() for column in (rows + 1, *names, *chances, agreeing)]
    return [Suspect(*row) for row in zip(*columns, strict=True)]


def write_suspects(evaluation: Evaluation) -> Path:
    """For a person's spreadsheet, so labels are marked as text."""
    suspects = find_suspects(evaluation)
    columns = {f.name: [vars(s)[f.name] for s in suspects] for f in fields(Suspect)}
    columns |= {name: list(map(spreadsheet_text, columns[name])) for name in ("label", "suggested")}
    columns |= {n: [f"{p:.6g}" for p in columns[n]] for n in columns if n.endswith("probability")}
    if evaluation.run.task.has_own_ids:
        ids = evaluation.run.task.ids
        columns["id"] = [spreadsheet_text(str(ids[suspect.row - 1])) for suspect in suspects]
    content = csv_bytes({"rank": range(1, len(suspects) + 1)} | columns)
    return write_atomically(evaluation.run.folder / "suspects.csv", content)


def review_queue(evaluation: Evaluation, begun: ReviewFile | None = None) -> list[ReviewedRow]:
    """The rows to review. A review that has begun keeps its own, whatever this run doubts.

    They are shuffled together, so that the order tells the reviewer nothing, and a review that
    stops early is still a random sample of each group.
    """
    run, suspects = evaluation.run, suspect_rows(evaluation)[:REVIEWED_SUSPECTS]
    # RandomState's stream is frozen: a report that is written again asks the same questions.
    random = np.random.RandomState(int(run.fingerprint[:8], 16))
    if begun and not begun.missing_lines:
        left = [entry for entry in begun.entries if entry.first is None]
        # A spreadsheet may have sorted them.
        return begun.answered + [left[i] for i in random.permutation(len(left))]
    shuffled = random.permutation(len(run.labels))
    sample = shuffled[~np.isin(shuffled, suspects)][:REVIEWED_AT_RANDOM]
    rows = random.permutation(np.hstack([np.sort(suspects), sample])).tolist()
    return [ReviewedRow(row, SUSPECT if row in suspects else RANDOM, None, None) for row in rows]
