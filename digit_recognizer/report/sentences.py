"""Runs, their evaluation and their submission, in words that a user can act on."""

from ..analysis.catalogue import Catalogue
from ..analysis.collapses import remedies, run_collapses
from ..analysis.evaluation import Evaluation, corrected_score, validation_score, validation_scores
from ..analysis.submitting import Submission, Written
from ..core import describe
from ..core.progress import duration
from ..datasets.grouping import STRAY_SAME
from ..engine.device import DeviceCheck
from ..engine.estimating import Estimate
from ..stats.accuracy import Accuracy
from ..stats.metrics import ACCURACY, Measured
from ..store.run import Run
from .findings import describe_recipe
from .wording import comparison_lines, counted, detail, score_in, table, title_of, value_in

MOST_COLLAPSES = 3


@describe.register
def _accuracy(accuracy: Accuracy) -> str:
    score = score_in(ACCURACY, accuracy.value, accuracy.interval)
    return f"{score}, {accuracy.errors:,} wrong of {accuracy.rows:,}"


@describe.register
def _measured(score: Measured) -> str:
    return f"{score_in(score.metric, score.value, score.interval)} on {counted(score.rows, 'row')}"


@describe.register
def _device(check: DeviceCheck) -> str:
    hardware, found = check.hardware, check.diagnosis
    build = f"built for CUDA {hardware.cuda_build}" if hardware.cuda_build else "without CUDA"
    lines = [f"torch {hardware.torch_version}, {build}. {found.reason}"]
    lines += [f"Fix: {found.fix}"] if found.fix else []
    if found.fix and not check.chosen:
        return "\n".join([*lines, "Until then, training stops unless given --device cpu."])
    return "\n".join([*lines, f"Training will use: {check.chosen or found.device}"])


def describe_collapses(run: Run) -> list[str]:
    if not (found := run_collapses(run)):
        return []
    line = "Training collapsed in {}, epoch {}: validation accuracy {:.2%} to {:.2%}, "
    line += "loss {:.3f} to {:.3f}."
    lines = [line.format(name, c.epoch, *c.accuracies, *c.losses) for name, _, c in found]
    if len(found) > MOST_COLLAPSES:
        lines[MOST_COLLAPSES:] = [f"It did so {len(found)} times in all."]
    return [*lines, f"Likely remedies: {'; '.join(remedies(found[0][1]))}."]


def describe_groups(run: Run) -> list[str]:
    """What a reader of the score must know about rows that belong together."""
    torn, lines = max(source.split.torn.sum() for source, _ in run.sources), []
    if run.group_by:
        lines.append(
            f"Rows with the same {run.group_by} are held out together, and count together."
        )
    if torn > 0.005 * len(run.labels):
        lines.append(
            f"This score flatters: {counted(torn, 'row')} have a near-copy in another "
            "fold, which the release that trained it did not notice. Train under another --run."
        )
    return lines


def describe_imports(run: Run, name: str) -> list[str]:
    """What cannot be verified of another tool's predictions, wherever they count."""
    imported = [own.plan.added.rows for own in run.leaves if own.plan.added.is_import]
    if not imported:
        return []
    folds = "nor which folds they used"
    if all("torn" in checks for checks in imported):
        is_same = not any(checks["in other folds"] for checks in imported)
        folds = "though its fold column matches ours" if is_same else "and its folds are not ours"
    lines = [
        f"{name} has imported predictions. It cannot be verified that their models never saw the "
        f"rows that they predict, not even to stop early, {folds}."
    ]
    if torn := max(checks.get("torn", 0) for checks in imported):
        lines.append(
            f"Its score flatters: its folds part {torn:,} rows from their copies or group."
        )
    if not run.oof_accuracy.errors:
        lines.append("It has no error at all, as predictions for training rows often have.")
    return lines


def describe_additions(run: Run) -> list[str]:
    rows, sources = run.plan.added.rows, dict(run.plan.added.flags)
    kinds = {
        "extra": "extra rows",
        "pseudo": f"test rows, as that fold's models in {sources.get('pseudo')} label them",
        "unscored": "rows that are also test images",
    }
    lines = [
        f"Each fold also trains on {rows[kind]:,} {what}. They are never scored."
        for kind, what in kinds.items()
        if kind in rows
    ]
    if corrected := corrected_score(run):
        lines.append(
            f"It trains on {counted(rows['relabel'], 'corrected label')}, and is scored by the "
            f"data's own. By the corrected ones it has {value_in(run.metric, corrected.value)}."
        )
    if run.has_refits:
        lines.append(
            "Its submission also uses models that trained on all rows. No rows are left to score "
            "those, so the score is that of the other models."
        )
    return lines + describe_imports(run, "It")


def describe_weights(run: Run) -> list[str]:
    if not run.parts:
        return []
    parts = zip(run.record["parts"], run.shares[-1], strict=True)
    listed = ", ".join(f"{name} {share:.0%}" for name, share in parts)
    how = " Each fold is scored with weights fitted on the others." * (run.weighting == "fitted")
    return [f"Weights, {run.weighting}: {listed}.{how}"]


@describe.register
def describe_run(run: Run) -> str:
    plan = run.plan
    if missing := run.missing():
        return f"Run {run.name}: unfinished, with {counted(len(missing), 'model')} to train."
    what = f"a blend of {len(run.parts)}" if run.parts else f"recipe {plan.recipe.name}"
    what += f" with {plan.recipe.model}" if plan.recipe.model and not run.parts else ""
    cost = "" if plan.added.is_import else f"; its models took {duration(run.seconds)} in all"
    lines = [*describe_collapses(run), f"Run {run.name} ({what}{cost})"]
    if plan.trained[0].recipe.backbone:
        lines.append(describe_recipe(plan))
    if plan.recipe.average:
        lines.append(f"Weights are averaged over the last {plan.recipe.average:.0%} of the epochs.")
    lines += describe_weights(run) + describe_groups(run) + describe_additions(run)
    lines += _out_of_fold(run) if plan.kind == "cv" else _one_model(run)
    return "\n".join(lines)


def _out_of_fold(run: Run) -> list[str]:
    lines = [
        f"{run.plan.folds} folds × {counted(run.plan.seeds, 'seed')}: each training row is scored "
        '"out of fold" (OOF), by models that never saw it.'
    ]
    if run.metric_name != "accuracy" and run.labels.ndim == 1:
        lines.append(f"The likeliest class is right in {run.oof_accuracy}")
    return [*lines, f"OOF {run.metric.title}: {run.oof_score}"]


def _one_model(run: Run) -> list[str]:
    (member,) = run.members.values()
    recipe, last = run.plan.recipe, member.history[-1].number
    if run.plan.kind == "all-rows":
        return [f"Kept the last epoch, {last}. No rows were held out to score it."]
    kept, final = validation_scores(run)
    scores = [[f"kept epoch {member.kept_epoch}", str(kept), ""]]
    if recipe.keep != "last":
        scores[0][2] = "a little flattering: these rows chose the epoch"
        scores.append([f"last epoch {last}", str(final), ""])
    elif recipe.needs_validation:
        scores[0][2] = "a little flattering: these rows steered the training"
    lines = []
    if last < (planned := recipe.epochs_for(len(run.folds) - kept.rows)):
        lines.append(f"It no longer improved, and so stopped after {last} of {planned} epochs.")
    if run.metric_name != "accuracy":
        lines.append(f"Validation {run.metric.title}: {validation_score(run)}")
    return [*lines, "Validation accuracy, on rows that it did not train on:", table(scores)]


@describe.register
def _evaluation(evaluation: Evaluation) -> str:
    run, classes = evaluation.run, evaluation.run.classes
    parts = [part.judged_by(run.metric_name).oof_score for part in run.parts]
    breakdown = {"by seed": evaluation.by_seed, "by fold": evaluation.by_fold, "by part": parts}
    rows = [
        [n, "  ".join(value_in(run.metric, s.value) for s in own)]
        for n, own in breakdown.items()
        if own
    ]
    lines = [describe_run(run), *detail(table(rows))]
    if evaluation.tta:
        lines.append("Does it help to average over slightly changed copies of each image (TTA)?")
        lines += comparison_lines(evaluation.tta)
    if evaluation.against_seeds:
        lines.append("Does it help to average the seeds (an ensemble)?")
        lines += [line for own in evaluation.against_seeds for line in comparison_lines(own)]
        lines += detail("Each p is Holm-adjusted over the seeds.")
    if tags := [
        f"{n} (missed {missed:,}, wrongly given {extra:,})"
        for n, _, missed, extra in evaluation.by_tag
    ]:
        lines.append(f"The tags with the most errors: {', '.join(tags[:3])}.")
    if len(run.parts) > 1:
        lines += detail("Here a seed is an ensemble already: it has a model from each part.")
    largest = evaluation.confusion.sum(1).max(initial=0) / evaluation.accuracy.rows
    if largest and evaluation.accuracy.interval[0] <= largest:
        lines.append(f"Always answering the largest class would score {largest:.3%} in accuracy.")
    if confusions := evaluation.confusions:
        listed = ", ".join(
            f"{classes[i]} as {classes[j]} ({counted(count, 'row')})"
            for i, j, count in confusions[:3]
        )
        lines.append(f"Its commonest mistakes: {listed}.")
    if evaluation.consensus_errors is None:
        if not (run.is_blended_by_hand or run.plan.added.is_import):
            lines.append(
                "With one seed there is no ensemble of seeds to judge; --seeds 2 adds the second."
            )
    else:
        agreed = counted(len(evaluation.consensus_errors), "row")
        lines += detail(f"All seeds give the same wrong answer on {agreed}.")
    return "\n".join(lines)


@describe.register
def _submission(submission: Submission) -> str:
    score, members, overlap = submission.test_score, submission.members, submission.overlap
    title = title_of(score) if score else ""
    refit = "\n".join(comparison_lines(submission.refit)) if submission.refit else ""
    if not submission.path:
        return f"Test {title} by the true labels, all models averaged: {score}\n{refit}".rstrip()
    source = "1 model" if members == 1 else f"{members} models averaged"
    lines = [
        submission.form_note,
        f"Wrote {submission.path}: {submission.rows:,} rows from {source}.",
        f"It is {'with' if submission.tta else 'without'} TTA (test-time augmentation), "
        f"{submission.reason}.",
        f"Its {title} by the true labels: {score}" if score else "",
        refit,
    ]
    if submission.test_accuracy and title != "accuracy":
        lines.append(f"The likeliest class is right in {submission.test_accuracy}")
    if overlap and overlap.are_pictures and overlap.same > STRAY_SAME * overlap.rows:
        lines.append(f"The competition's score flatters, as {overlap}.")
    return "\n".join(filter(None, lines))


@describe.register
def _written(written: Written) -> str:
    found = [
        paths if isinstance(paths, list) else [paths] for paths in written.files.values() if paths
    ]
    return f"Wrote {', '.join(str(path) for paths in found for path in paths)}" if found else ""


@describe.register
def _estimate(estimate: Estimate) -> str:
    if not estimate.members:
        return "Every model is trained already."
    return (
        f"About {duration(estimate.seconds)} for {counted(estimate.members, 'model')}, "
        f"{estimate.jobs} at a time on {estimate.device}. Drop --estimate-only to train."
    )


@describe.register
def _catalogue(catalogue: Catalogue) -> str:
    rows = [
        [r["name"], f"{r['parameters']:10,}", f"{r['settings'].get('epochs', ''):>6}", r["purpose"]]
        if r["parameters"]
        else [r["name"], "pretrained", "", r["purpose"]]
        for r in catalogue.recipes
    ]
    listed = table([["recipe", "parameters", "epochs", "for"], *rows])
    return f"{listed}\n--recipe NAME picks one, and --json shows all its settings."
