"""report.html: one run's results and its blind label review, in one file that opens offline."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageOps

from ..analysis.evaluation import Evaluation, tta_choice
from ..analysis.review import Review, data_name
from ..analysis.submitting import Submission
from ..analysis.suspects import Suspect, find_suspects, review_queue
from ..analysis.uploads import Upload, file_to_upload
from ..core import ARTIFACTS
from ..core.progress import duration
from ..core.shell import command_line
from ..core.task import Task
from ..datasets import review_file
from ..datasets.text import spreadsheet_text
from ..store.run import Run
from . import page_charts, wording
from .cards import VERDICT_WORDS, cards
from .findings import describe_recipe
from .label_sentences import review_sentences
from .sentences import describe_additions, describe_collapses, describe_groups, describe_weights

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


def _blind_review(evaluation: Evaluation, review: Review | None, brightest: int) -> dict[str, Any]:
    """What review.js needs. It holds the labels only to know which images come round again."""
    run, queue = evaluation.run, review_queue(evaluation, review.file if review else None)
    suspects = sum(entry.group == review_file.SUSPECT for entry in queue)
    names, rows = review_file.answer_names(run.classes), ",".join(str(e.row + 1) for e in queue)
    return {
        "stamp": review_file.review_stamp(data_name(run), suspects),
        "storageKey": f"review-{data_name(run)}",
        "earlierKey": f"{review_file.review_stamp(run.fingerprint, suspects)}:{rows}",
        "fileName": f"review-{run.name}.csv",
        "columns": review_file.COLUMNS,
        "cannotTell": review_file.CANNOT_TELL,
        "classes": names,
        "formulas": [i for i, name in enumerate(names) if spreadsheet_text(name) != name],
        "items": [
            {
                "row": entry.row + 1,
                "group": entry.group,
                "label": int(run.labels[entry.row]),
                "picture": picture(run.task, entry.row, brightest),
            }
            for entry in queue
        ],
        "judged": [
            {"round": look, "row": entry.row + 1, "answer": answer}
            for entry in queue
            for look, answer in ((1, entry.first), (2, entry.second))
            if answer is not None
        ],
    }


def _worst_errors(evaluation: Evaluation, suspects: list[Suspect]) -> list[list[Suspect]]:
    """The errors of each of the commonest confusions."""
    classes = evaluation.run.classes
    return [
        [s for s in suspects if (s.label, s.suggested) == (classes[label], classes[predicted])]
        for label, predicted, _ in evaluation.confusions[:4]
    ]


def _evaluate_words(evaluation: Evaluation, tta: bool | None) -> list[str]:
    run = evaluation.run
    is_known_by_name = (ARTIFACTS / run.name).resolve() == run.folder.resolve()
    words = ["digits", "evaluate-cv", "--run", run.name if is_known_by_name else str(run.folder)]
    words += [] if tta is None else ["--tta" if tta else "--no-tta"]
    margin, metric = evaluation.margin, evaluation.run.metric
    words += ["--metric", metric.name] * (metric.name != evaluation.run.task.metric)
    return words + ["--margin", f"{100 * margin:g}"] * (margin != metric.margin)


def _submit_words(evaluation: Evaluation, tta: bool | None, upload: Upload | None) -> list[str]:
    """They write that file again, even if an earlier command overruled the verdict on TTA."""
    if not (upload or len(evaluation.run.task.test_ids)):
        return _evaluate_words(evaluation, tta)
    if upload and upload.tta != tta_choice(evaluation.run, tta, evaluation)[0]:
        tta = upload.tta
    return [*_evaluate_words(evaluation, tta), "--write-submission"]


def report_html(
    evaluation: Evaluation,
    *,
    review: Review | None = None,
    submission: Submission | None = None,
    tta: bool | None = None,
) -> bytes:
    """`tta` is the choice that overruled the verdict."""
    run, suspects = evaluation.run, find_suspects(evaluation)
    (raw_bands, bands), brightest = evaluation.bands, int(run.task.train_images.max())
    comparisons, scale = evaluation.comparisons[:MOST_LISTED], wording.unit_of(run.metric_name)[0]
    upload = file_to_upload(run, submission)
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
        "points": lambda value, form=".2g": wording.amount(run.metric_name, value, form),
        "duration": duration,
        "scaled": lambda value: scale * value,
        "score": lambda value: wording.value_in(run.metric, value, 2),
        "plainly": VERDICT_WORDS.get,
        "number": "{:,}".format,
        "p_value": wording.p_value,
        "percent": lambda share, digits=2: f"{share:.{digits}%}",
        "picture": lambda row: picture(run.task, row - 1, brightest),
        "command": lambda words: command_line(*words),
        "short": lambda text, most=24: wording.shortened(text, most),
    }
    page = environment.get_template("report.html").render(
        run=run,
        evaluation=evaluation,
        submission=submission,
        upload=upload,
        folder=Path.cwd(),
        cards=cards(evaluation, len(suspects), review),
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
        blind=None if run.task.has_tags else _blind_review(evaluation, review, brightest),
        stamp=_stamp(run),
        recipe=describe_recipe(run.plan),
        evaluate_words=_evaluate_words(evaluation, tta),
        submit_words=_submit_words(evaluation, tta, upload),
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
