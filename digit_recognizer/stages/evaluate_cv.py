from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..datasets.competition import Competition
    from ..runs.inference import Predictor


def judge(
    predictor: Predictor,
    data: Competition | None,
    *,
    margin: float,
    tta: bool | None,
    output: str | None,
    export: bool = False,
) -> dict:
    from ..reporting.drawing import save_figures
    from ..reporting.json_values import accuracy_json, evaluation_json, submission_json
    from ..reporting.run_figures import evaluation_figures
    from ..reporting.sentences import describe_test_accuracy
    from ..runs.evaluation import evaluate
    from ..runs.export import export_probabilities
    from ..runs.submitting import key_accuracy, write_submission

    evaluation = evaluate(predictor.run, margin=margin)
    print(evaluation)
    result = evaluation_json(evaluation)
    use_tta, reason = evaluation.tta_choice(tta)
    if output:
        submission = write_submission(
            predictor, Path(output), tta=use_tta, reason=reason, data=data
        )
        print(submission)
        result |= submission_json(submission)
    elif accuracy := key_accuracy(predictor, tta=use_tta, data=data):
        print(describe_test_accuracy(accuracy))
        result |= accuracy_json("test", accuracy)
    if export:
        result["exports"] = [str(path) for path in export_probabilities(predictor, tta=bool(tta))]
        print(f"Exported {', '.join(result['exports'])}")
    result["figures"] = save_figures(evaluation_figures(evaluation))
    print(f"Drew {', '.join(result['figures'])}")
    return result


@click.command("evaluate-cv", cls=Stage)
@click.option("--write-submission", is_flag=True, help="Average all members into a submission.")
@flags.output("submission_cv.csv")
@flags.judged_tta
@click.option("--export", is_flag=True, help="Write OOF and test probabilities as CSV.")
@flags.margin
@flags.trained_run
def command(write_submission: bool, output: str, export: bool, **given: Any) -> dict:
    """Judge a cross-validation: accuracy, TTA, ensembling, errors."""
    return judge(
        flags.predictor_from(given, cross_validation=True),
        flags.competition_from(given) if given["data"] else None,
        margin=given["margin"],
        tta=given["tta"],
        output=output if write_submission else None,
        export=export,
    )
