from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UserError
from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..datasets.competition import Competition
    from ..runs.evaluation import Evaluation
    from ..runs.inference import Predictor
    from ..runs.review import Review
    from ..stats.accuracy import Accuracy


def _write_pages(
    evaluation: Evaluation, review: Review | None, test_accuracy: Accuracy | None, tta: bool | None
) -> dict:
    from ..reporting.progress import note
    from ..reporting.report import write_report
    from ..runs.review import write_corrections
    from ..runs.suspects import write_suspects

    paths: dict[str, str | None] = {"suspects_file": None, "report": None}
    try:
        paths["suspects_file"] = str(write_suspects(evaluation))
        if review:
            paths["corrections_file"] = str(write_corrections(review))
        report = write_report(evaluation, review=review, test_accuracy=test_accuracy, tta=tta)
        paths["report"] = str(report)
    except UserError as error:  # a read-only run is still judged
        note(f"No report was written. {error}")
    if written := [path for path in paths.values() if path]:
        print(f"Wrote {', '.join(written)}")
    return paths


def judge(
    predictor: Predictor,
    data: Competition | None,
    *,
    margin: float,
    tta: bool | None,
    output: str | None,
    export: bool = False,
    review_file: str | None = None,
) -> dict:
    from ..reporting.drawing import save_figures
    from ..reporting.json_values import accuracy_json, evaluation_json, submission_json
    from ..reporting.label_sentences import describe_suspects, review_json
    from ..reporting.run_figures import evaluation_figures
    from ..reporting.sentences import describe_test_accuracy
    from ..runs.evaluation import evaluate
    from ..runs.export import export_probabilities
    from ..runs.review import judge_review
    from ..runs.submitting import key_accuracy, write_submission

    evaluation = evaluate(predictor.run, margin=margin)
    review = None if review_file is None else judge_review(predictor.run, review_file)
    print(evaluation)
    print(describe_suspects(evaluation.accuracy.errors, reviewed=review is not None))
    result = evaluation_json(evaluation)
    result["suspects"] = evaluation.accuracy.errors
    if review:
        print(review)
        result["review"] = review_json(review)
    use_tta, reason = evaluation.tta_choice(tta)
    if output:
        submission = write_submission(
            predictor, Path(output), tta=use_tta, reason=reason, data=data
        )
        print(submission)
        result |= submission_json(submission)
        accuracy = submission.test_accuracy
    elif accuracy := key_accuracy(predictor, tta=use_tta, data=data):
        print(describe_test_accuracy(accuracy))
        result |= accuracy_json("test", accuracy)
    if export:
        result["exports"] = [str(path) for path in export_probabilities(predictor, tta=bool(tta))]
        print(f"Exported {', '.join(result['exports'])}")
    result["figures"] = save_figures(evaluation_figures(evaluation))
    return result | _write_pages(evaluation, review, accuracy, tta)


@click.command("evaluate-cv", cls=Stage)
@click.option("--write-submission", is_flag=True, help="Average all members into a submission.")
@flags.output("submission_cv.csv")
@flags.judged_tta
@click.option("--export", is_flag=True, help="Write OOF and test probabilities as CSV.")
@click.option("--review", metavar="FILE", help="The CSV saved by the report's blind label review.")
@flags.margin
@flags.trained_run
def command(write_submission: bool, output: str, export: bool, **given: Any) -> dict:
    """Judge a cross-validation: accuracy, TTA, ensembling, errors, labels."""
    output_source = click.get_current_context().get_parameter_source("output")
    write_submission |= output_source is click.core.ParameterSource.COMMANDLINE
    return judge(
        flags.predictor_from(given, cross_validation=True),
        flags.competition_from(given) if given["data"] else None,
        margin=given["margin"],
        tta=given["tta"],
        output=output if write_submission else None,
        export=export,
        review_file=given["review"],
    )
