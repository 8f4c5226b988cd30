"""report.html: one run's results and its blind label review, in one file that opens offline."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageOps

from ..analysis.evaluation import Evaluation
from ..analysis.review import Review
from ..analysis.suspects import Suspect, find_suspects, review_queue
from ..core.progress import duration
from ..core.shell import command_line
from ..core.task import Task
from ..datasets import review_file
from ..datasets.text import spreadsheet_text
from ..stats.metrics import Scored
from ..store.run import Run
from . import page_charts, wording
from .findings import describe_recipe
from .label_sentences import review_sentences
from .sentences import describe_additions, describe_collapses, describe_groups, describe_weights
from .verdicts import verdicts

# Everything on the page has a limit, and together they keep it under 3 MB: some 380 pictures of
# this size make 1.9 MB as text.
MOST_PICTURE_BYTES = 3_700
PHOTO_SIDE = 176
MOST_IN_GALLERY = 24
MOST_FOR_A_CONFUSION = 6
MOST_LISTED = 21


def _data_uri(shown: Image.Image, kind: str) -> str:
    """If that does not fit, as a JPEG, shrunk until it does."""
    while True:
        content = io.BytesIO()
        shown.save(content, kind, optimize=True, quality=60)
        if content.tell() <= MOST_PICTURE_BYTES:
            return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
        if kind == "jpeg":
            shown = shown.resize((max(shown.width * 4 // 5, 1), max(shown.height * 4 // 5, 1)))
        kind = "jpeg"


def picture(task: Task, row: int, brightest: int = 255) -> str:
    if task.train_pictures:
        (photo,) = task.train_pictures[row : row + 1].opened()
        return _data_uri(ImageOps.pad(photo, (PHOTO_SIDE,) * 2, color="white"), "jpeg")
    image = (task.train_images[row] * (255 / max(brightest, 1))).round().astype(np.uint8)
    # Grey images are ink on paper, as in the figures.
    pixels = image.transpose(1, 2, 0) if len(image) == 3 else 255 - image.mean(0).astype(np.uint8)
    return _data_uri(Image.fromarray(pixels), "png")


def _blind_review(evaluation: Evaluation, brightest: int) -> dict[str, Any]:
    """What review.js needs. It holds the labels only to know which images come round again."""
    run = evaluation.run
    rows, is_suspect = review_queue(evaluation)
    names = review_file.answer_names(run.classes)
    return {
        "stamp": review_file.review_stamp(run.fingerprint, int(is_suspect.sum())),
        "fileName": f"review-{run.name}.csv",
        "columns": review_file.COLUMNS,
        "cannotTell": review_file.CANNOT_TELL,
        "classes": names,
        "formulas": [i for i, name in enumerate(names) if spreadsheet_text(name) != name],
        "items": [
            {
                "row": row + 1,
                "group": review_file.SUSPECT if suspect else review_file.RANDOM,
                "label": int(run.labels[row]),
                "picture": picture(run.task, row, brightest),
            }
            for row, suspect in zip(rows.tolist(), is_suspect, strict=True)
        ],
    }


def _worst_errors(evaluation: Evaluation, suspects: list[Suspect]) -> list[list[Suspect]]:
    """The errors of each of the commonest confusions."""
    classes = evaluation.run.classes
    return [
        [s for s in suspects if (s.label, s.suggested) == (classes[label], classes[predicted])]
        for label, predicted, _ in evaluation.confusions[:4]
    ]


def _evaluate_command(evaluation: Evaluation, tta: bool | None) -> str:
    words = ["digits", "evaluate-cv", "--run", evaluation.run.name]
    words += [] if tta is None else ["--tta" if tta else "--no-tta"]
    margin, metric = evaluation.margin, evaluation.run.metric
    words += ["--metric", metric.name] * (metric.name != evaluation.run.task.metric)
    return command_line(*words, *["--margin", f"{100 * margin:g}"] * (margin != metric.margin))


def report_html(
    evaluation: Evaluation,
    *,
    review: Review | None = None,
    test_score: Scored | None = None,
    tta: bool | None = None,
) -> bytes:
    """`test_score` is the submission's, and `tta` the choice that overruled the verdict."""
    run, suspects = evaluation.run, find_suspects(evaluation)
    (raw_bands, bands), brightest = evaluation.bands, int(run.task.train_images.max())
    comparisons, scale = evaluation.comparisons[:MOST_LISTED], wording.unit_of(run.metric_name)[0]
    environment = Environment(
        loader=PackageLoader("digit_recognizer.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    environment.filters |= {
        "counted": wording.counted,
        "difference": wording.difference,
        "amount": lambda value: wording.amount(run.metric_name, value, "g"),
        "duration": duration,
        "flips": wording.flips,
        "scaled": lambda value: scale * value,
        "score": lambda value: wording.value_in(run.metric, value, 2),
        "visible": wording.visible,
        "number": "{:,}".format,
        "p_value": wording.p_value,
        "percent": lambda share, digits=2: f"{share:.{digits}%}",
        "picture": lambda row: picture(run.task, row - 1, brightest),
        "quoted": command_line,
        "short": lambda text, most=24: text if len(text) <= most else f"{text[: most - 1]}…",
    }
    page = environment.get_template("report.html").render(
        run=run,
        evaluation=evaluation,
        test_score=test_score,
        verdicts=verdicts(evaluation, review),
        comparisons=comparisons,
        interval_axis=page_charts.interval_axis(comparisons, scale),
        curves=page_charts.curve_charts(run),
        collapses=describe_collapses(run),
        about_groups=describe_groups(run),
        about_training=[*describe_weights(run), *describe_additions(run)],
        confused=page_charts.most_confused_classes(evaluation.confusion),
        most_confused=max([n for *_, n in evaluation.confusions], default=1),
        bands=bands,
        calibration=page_charts.calibration_chart(raw_bands, bands),
        worst_errors=_worst_errors(evaluation, suspects),
        suspects=suspects,
        review=review,
        review_sentences=review_sentences(review) if review else [],
        blind=None if run.task.has_tags else _blind_review(evaluation, brightest),
        stamp=_stamp(run),
        recipe=describe_recipe(run.plan),
        evaluate_command=_evaluate_command(evaluation, tta),
        most={
            "gallery": MOST_IN_GALLERY,
            "confusion": MOST_FOR_A_CONFUSION,
            "listed": MOST_LISTED,
            "curves": page_charts.MOST_CURVES,
        },
    )
    return page.encode(errors="replace")


def _stamp(run: Run) -> str:
    return review_file.review_stamp(run.fingerprint, 0).removesuffix("0")


def is_report_on(run: Run, path: Path) -> bool:
    return _stamp(run).encode() in path.read_bytes()
