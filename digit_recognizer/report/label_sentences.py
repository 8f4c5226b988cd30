"""A review, in words and as the values that --json prints."""

from dataclasses import asdict

from ..analysis.review import Review
from ..core import describe
from ..datasets.review_file import RANDOM, SUSPECT
from ..stats import Interval
from .json_values import as_json
from .wording import counted


def _between(interval: Interval) -> str:
    return f"between {interval[0]:.3%} and {interval[1]:.3%}"


@describe.register
def _words(review: Review) -> str:
    return "\n".join(review_sentences(review))


def review_sentences(review: Review) -> list[str]:
    """The confirmed count leads: it is the one number that rests on no sample."""
    noise, suspects, rest = review.noise, review.strata[SUSPECT], review.strata[RANDOM]
    confirmed = len(review.confirmed)
    lines = [
        f"The review confirms {counted(confirmed, 'wrong label')}: {suspects.wrong:,} among "
        f"{counted(suspects.reviewed, 'suspect')} and {rest.wrong:,} among "
        f"{counted(rest.reviewed, 'random row')}."
    ]
    if noise.estimate is None:
        group = "random row" if suspects.reviewed else "suspect"
        rate = f"{_between(noise.interval)}, with no estimate until a {group} is reviewed"
    else:
        rate = f"about {noise.estimate:.3%}, and {_between(noise.interval)}"
    lines += [
        f"Noise rate: {rate} (95% interval).",
        f"Accuracy ceiling: a model that is never wrong would score {_between(noise.ceiling)} "
        "against these labels.",
    ]
    if not review.upper_limit_informs:
        lines.append(
            f"The rate's upper limit tells nothing here: the model already scores "
            f"{review.run.oof_accuracy.value:.3%}, and the sample is too small to say more. "
            "Rely on the confirmed count, which is a lower bound."
        )
    undecided = [
        f"{counted(count, 'image')} {cause}"
        for count, cause in (
            (review.unclear, "could not be told"),
            (review.seen_once, "disagreed but had no second look"),
        )
        if count
    ]
    if undecided:
        lines.append(f"Undecided: {' and '.join(undecided)}. The interval allows for either.")
    if review.unanswered or review.seen_once:
        left = counted(review.unanswered + review.seen_once, "image")
        lines.append(
            f"The review is unfinished, with {left} to go; finishing narrows the interval."
        )
    return lines


@as_json.register
def _json(review: Review) -> dict:
    found = {
        "reviewed": review.reviewed,
        "unanswered": review.unanswered,
        "confirmed": len(review.confirmed),
        "unclear": review.unclear,
        "seen_once": review.seen_once,
        "noise_rate": review.noise.estimate,
        "noise_interval": review.noise.interval,
        "ceiling_interval": review.noise.ceiling,
        "upper_limit_informs": review.upper_limit_informs,
        "strata": {group: asdict(stratum) for group, stratum in review.strata.items()},
        "corrections": [asdict(correction) for correction in review.confirmed],
    }
    return {"review": found}
