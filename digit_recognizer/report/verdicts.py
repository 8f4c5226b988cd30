"""The top of the report: each result in plain words."""

from collections import Counter
from dataclasses import dataclass

from ..analysis.evaluation import Evaluation
from ..analysis.review import Review
from ..stats.paired import Comparison
from .label_sentences import review_sentences
from .wording import amount, counted, visible

_SURE = 0.99
_EFFECTS = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "makes no difference that matters",
    "inconclusive": "may or may not help",
}


@dataclass(frozen=True)
class Verdict:
    section: str  # the id of the part of the page that has the evidence
    tag: str
    headline: str
    detail: str


def _tta(comparison: Comparison) -> Verdict:
    reading = {
        "better": "That gain is more than chance explains: use it.",
        "worse": "That loss is more than chance explains: leave it off.",
        "equivalent": f"Any effect is within ±{amount(comparison.metric, comparison.margin, 'g')}.",
        "inconclusive": "That could be chance: these rows reliably show only a change of "
        f"{visible(comparison)} or more.",
    }[comparison.verdict]
    effect = f"gained {amount(comparison.metric, comparison.difference, '+.2g')}"
    if comparison.fixed is not None:
        effect = f"fixed {counted(comparison.fixed, 'row')} and broke {comparison.broken:,}"
    return Verdict(
        "intervals",
        comparison.verdict,
        f"Test-time augmentation {_EFFECTS[comparison.verdict]}",
        f"Averaging over moved or mirrored copies of each image {effect}. {reading}",
    )


def _ensemble(comparisons: list[Comparison]) -> Verdict:
    if not comparisons:
        detail = "Train again with --seeds 2: that adds the second, and keeps the first."
        return Verdict("intervals", "not judged", "One seed makes no ensemble of seeds", detail)
    counts = Counter(comparison.verdict for comparison in comparisons)
    # Beating only its unluckiest seed does not show that an ensemble helps.
    verdict = comparisons[0].verdict if len(counts) == 1 else "inconclusive"
    first, gains = comparisons[0], sorted(comparison.difference for comparison in comparisons)
    effect, ends = "gains", [amount(first.metric, gain, "+.2g") for gain in (gains[0], gains[-1])]
    if first.fixed is not None:
        effect = "changes the number of correct rows by"
        ends = [f"{round(gain * first.rows):+,}" for gain in (gains[0], gains[-1])]
    span = " to ".join(dict.fromkeys(ends))
    tally = ", ".join(f"{name} against {counted(n, 'seed')}" for name, n in counts.items())
    return Verdict(
        "intervals",
        verdict,
        f"Averaging {len(comparisons)} seeds {_EFFECTS[verdict]}",
        f"Against each seed alone, it {effect} {span}. The test says "
        + (f"{verdict} each time." if len(counts) == 1 else f"{tally}."),
    )


def _confidence(evaluation: Evaluation) -> Verdict:
    bands = [band for band in evaluation.bands[1] if band.low >= _SURE]
    sure, wrong = sum(b.rows for b in bands), sum(b.rows - b.correct for b in bands)
    if not sure:
        detail = f"After calibration, its highest confidence is {evaluation.calibrated.max():.1%}."
        return Verdict("calibration", "confidence", f"It is never {_SURE:.0%} sure", detail)
    return Verdict(
        "calibration",
        "confidence",
        f"Its surest answers are {1 - wrong / sure:.2%} right",
        f"After calibration it is at least {_SURE:.0%} sure of {counted(sure, 'row')} "
        f"({sure / evaluation.accuracy.rows:.1%} of all), and gets {wrong:,} of them wrong.",
    )


def _labels(suspects: int, review: Review | None) -> Verdict:
    if review:
        headline = f"{counted(len(review.confirmed), 'label')} confirmed wrong"
        detail = review_sentences(review)[1]
        detail += " Its upper limit tells nothing here." * (not review.upper_limit_informs)
        return Verdict("labels", "reviewed", headline, detail)
    return Verdict(
        "labels",
        "not reviewed",
        "How many labels are wrong is not known yet",
        f"The model contradicts {counted(suspects, 'label')}, but that is no noise rate: "
        "only a person's blind review gives one.",
    )


def verdicts(evaluation: Evaluation, review: Review | None) -> list[Verdict]:
    run, found = evaluation.run, [_tta(evaluation.tta)] if evaluation.tta else []
    if evaluation.against_seeds or not (run.is_blended_by_hand or run.plan.added.is_import):
        found.append(_ensemble(evaluation.against_seeds))
    if evaluation.by_tag:
        return found
    return [*found, _confidence(evaluation), _labels(evaluation.accuracy.errors, review)]
