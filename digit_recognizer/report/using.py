"""A loaded or exported model, in words and as JSON."""

from ..core import describe
from ..using.exporting import TOLERANCE, Exported
from ..using.model import Model
from .json_values import as_json, comparison_json
from .wording import comparison_lines, counted, title_of


@describe.register
def _model(model: Model) -> str:
    members = counted(len(model.predictor.shares), "model")
    return f"Run {model.run.name}, ready to predict: {members}, {len(model.classes_)} classes."


@describe.register
def _exported(file: Exported) -> str:
    shape = "×".join(map(str, file.shape)) if file.shape else "3×H×W, at any size"
    lines = [
        f"Wrote {file.path} ({file.size / 1e6:.1f} MB): {counted(file.members, 'model')}, with "
        "preprocessing and calibration, without TTA.",
        f"On {file.checked_rows} images it is within {file.gap:.1g} of the run's probabilities."
        + (" The run rounded more coarsely than the file does." if file.gap > TOLERANCE else ""),
    ]
    for cost in file.costs or ():
        lines += [
            f"What it costs in {title_of(cost.one)}, on the {cost.rows} rows:",
            f"  one model  {cost.one}\n  the run    {cost.whole}",
            *comparison_lines(cost.comparison),
        ]
    if file.costs == []:
        lines.append("Its cost is not known: that takes two seeds, or test rows with labels.")
    usage = f"Give it `image` (uint8, N×{shape}, upright), and it returns `probabilities`."
    return "\n".join([*lines, f"{usage} The metadata `classes` names their columns."])


@as_json.register
def _exported_json(file: Exported) -> dict:
    costs = [
        {"rows": cost.rows, "run_score": cost.whole.value, "small_score": cost.one.value}
        | {"comparison": comparison_json(cost.comparison)}
        for cost in file.costs or ()
    ]
    found = {"file": str(file.path), "bytes": file.size, "members": file.members}
    return found | {"checked_rows": file.checked_rows, "gap": file.gap, "costs": costs}
