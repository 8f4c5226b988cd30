"""The top of the report: each result in plain words."""

from dataclasses import dataclass

from ..analysis.evaluation import Evaluation
from ..analysis.review import Review
from ..stats.paired import Comparison
from .label_sentences import rate_sentence, review_headline
from .wording import amount, counted

_SURE = 0.99
VERDICT_WORDS = {
    "better": "better",
    "worse": "worse",
    "equivalent": "as good",
    "inconclusive": "can't tell",
}
_EFFECTS = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "makes no difference that matters",
    "inconclusive": "may or may not help",
}
_AGAINST_SEEDS = {
    "better": "clearly better than",
    "worse": "clearly worse than",
    "equivalent": "as good as",
    "inconclusive": "too close to call against",
}


@dataclass(frozen=True)
class Card:
    section: str  # the id of the part of the page that has the evidence
    kind: str
    headline: str
    detail: str


def _tta(comparison: Comparison) -> Card:
    metric = comparison.metric
    reading = {
        "better": "That gain is more than luck explains: use it.",
        "worse": "That loss is more than luck explains: leave it off.",
        "equivalent": f"Any effect is under {amount(metric, comparison.margin, 'g')}.",
        "inconclusive": "That could be luck: a change under "
        f"{amount(metric, comparison.smallest_visible)} would often not show on this many images.",
    }[comparison.verdict]
    effect = f"gained {amount(metric, comparison.difference, '+.2g')}"
    if comparison.fixed is not None:
        effect = f"fixed {counted(comparison.fixed, 'error')} and made {comparison.broken:,} new"
    return Card(
        "intervals",
        comparison.verdict,
        f"Test-time augmentation {_EFFECTS[comparison.verdict]}",
        f"TTA averages the answers for slightly changed copies of each image. Here that {effect}. "
        f"{reading}",
    )


def _seeds_named(seeds: list[int]) -> str:
    *others, last = map(str, seeds)
    return f"seeds {', '.join(others)} and {last}" if others else f"seed {last}"


def _ensemble(comparisons: list[Comparison]) -> Card:
    if not comparisons:
        detail = (
            "A seed is one random start of the training. Train again with --seeds 2 to add one."
        )
        return Card("intervals", "not judged", "With one seed there is nothing to average", detail)
    seeds_by_verdict: dict[str, list[int]] = {}
    for seed, comparison in enumerate(comparisons):
        seeds_by_verdict.setdefault(comparison.verdict, []).append(seed)
    seeds, is_unanimous = len(comparisons), len(seeds_by_verdict) == 1
    kind = comparisons[0].verdict if is_unanimous else "inconclusive"
    headline = f"Averaging {seeds} seeds {_EFFECTS[kind]}"
    # Beating only its unluckiest seed does not show that an ensemble helps, nor is it nothing.
    side = "better" if "better" in seeds_by_verdict else "worse"
    if not is_unanimous and (clear := seeds_by_verdict.get(side)):
        kind = "mixed"
        headline = f"The average of {seeds} seeds is {side} than {len(clear)} of them alone"
    tally = [
        f"{_AGAINST_SEEDS[verdict]} {'each seed alone' if is_unanimous else _seeds_named(own)}"
        for verdict, own in seeds_by_verdict.items()
    ]
    first, gains = comparisons[0], sorted(comparison.difference for comparison in comparisons)
    effect, ends = "The gain is", [amount(first.metric, g, "+.2g") for g in (gains[0], gains[-1])]
    if first.fixed is not None:
        effect = "The count of images read correctly changes by"
        ends = [f"{round(gain * first.rows):+,}" for gain in (gains[0], gains[-1])]
    detail = f"A seed is one random start of the training. Their average is {', and '.join(tally)}."
    return Card(
        "intervals", kind, headline, f"{detail} {effect} {' to '.join(dict.fromkeys(ends))}."
    )


def _confidence(evaluation: Evaluation) -> Card:
    bands = [band for band in evaluation.bands[1] if band.low >= _SURE]
    sure, wrong = sum(b.rows for b in bands), sum(b.rows - b.correct for b in bands)
    if not sure:
        detail = f"Its highest confidence is {evaluation.calibrated.max():.1%}."
        return Card("calibration", "confidence", f"It is never {_SURE:.0%} sure", detail)
    return Card(
        "calibration",
        "confidence",
        f"Its surest answers are {1 - wrong / sure:.2%} right",
        f"It is at least {_SURE:.0%} sure of {counted(sure, 'image')} "
        f"({sure / evaluation.accuracy.rows:.1%} of all), and gets {wrong:,} of them wrong.",
    )


def _labels(suspects: int, review: Review | None) -> Card:
    if review:
        kind = "reviewed" if review.is_finished else "partly reviewed"
        return Card("labels", kind, review_headline(review), rate_sentence(review))
    return Card(
        "labels",
        "labels",
        "How many labels are wrong is not known yet",
        f"The model doubts {counted(suspects, 'label')}; such images may be mislabelled or just "
        "hard. To find out, say what you see in some images without being told their labels.",
    )


def cards(evaluation: Evaluation, suspects: int, review: Review | None) -> list[Card]:
    run, found = evaluation.run, [_tta(evaluation.tta)] if evaluation.tta else []
    if evaluation.against_seeds or not (run.is_blended_by_hand or run.plan.added.is_import):
        found.append(_ensemble(evaluation.against_seeds))
    if evaluation.by_tag:
        return found
    return [*found, _confidence(evaluation), _labels(suspects, review)]
