"""A run's probabilities as CSV, for stacking in other tools."""

from pathlib import Path

import numpy as np

from ..files import csv_bytes, spreadsheet_text, write_atomically
from .inference import Predictor


def export_probabilities(predictor: Predictor, *, tta: bool) -> list[Path]:
    """Both files are with TTA or both without: a stacker must meet in the test what it learnt."""
    run, competition = predictor.run, predictor.run.competition
    columns = [f"p_{name}" for name in competition.classes]

    def write(name: str, fields: dict[str, np.ndarray], probabilities: np.ndarray) -> Path:
        cells = ([spreadsheet_text(str(cell)) for cell in field] for field in fields.values())
        numbers = ([f"{p:.6g}" for p in column] for column in probabilities.T.tolist())
        rows = [[*fields, *columns], *zip(*cells, *numbers, strict=True)]
        return write_atomically(run.folder / f"{name}_probabilities.csv", csv_bytes(rows))

    train = {
        "id": np.arange(1, len(run.labels) + 1),
        "fold": run.folds,
        "label": competition.names(run.labels),
    }
    paths = [write("oof", train, run.oof_by_seed(tta=tta).mean(0))]
    if len(competition.test_ids):
        test = predictor.test_probabilities(tta=tta)
        paths.append(write("test", {"id": competition.test_ids}, test))
    return paths
