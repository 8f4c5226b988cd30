"""A review, in words and as the values that --json prints."""

from dataclasses import asdict

from ..analysis.review import Review
from ..core import describe
from ..datasets.review_file import RANDOM, SUSPECT
from ..stats import Interval
from .json_values import as_json
from .wording import counted


def _between(interval: Interval) -> str:
    return f"between {interval[0]:.2%} and {interval[1]:.2%}"


@describe.register
def _words(review: Review) -> str:
    return "\n".join(review_sentences(review))


def review_headline(review: Review) -> str:
    confirmed = f"{counted(len(review.confirmed), 'label')} confirmed wrong"
    if review.confirmed or not (review.seen_once or review.unclear == review.reviewed):
        return confirmed if review.is_finished else f"{confirmed} so far"
    return "The review has not settled how many labels are wrong"


def rate_sentence(review: Review) -> str:
    noise = review.noise
    if review.file.missing_lines:
        return (
            f"The file lacks {counted(review.file.missing_lines, 'line')} of the review, so it "
            "cannot tell what share of all labels is wrong. Save it again from report.html, and "
            "give it with no line filtered out."
        )
    if review.seen_once:
        return (
            f"The second look is still to come for {counted(review.seen_once, 'image')}, so the "
            "share of wrong labels is not known yet. Continue the review in report.html, and save "
            "it again."
        )
    if noise.estimate is None:
        return (
            "Too few images are decided to tell what share of all labels is wrong: that takes "
            "clear answers on both suspects and random rows."
        )
    return (
        f"Of all labels, {_between(noise.interval)} are wrong (95% interval); the best estimate "
        f"is {noise.estimate:.2%}."
    )


def review_sentences(review: Review) -> list[str]:
    """The confirmed count leads: it is the one number that rests on no sample."""
    suspects, rest = review.strata[SUSPECT], review.strata[RANDOM]
    lines = [
        f"{review_headline(review)}. You reviewed {counted(suspects.reviewed, 'suspect')} (labels "
        f"that the model doubts) and {counted(rest.reviewed, 'random row')}"
        + (f": {suspects.wrong:,} and {rest.wrong:,} were wrong." if review.confirmed else "."),
        rate_sentence(review),
    ]
    if review.noise.estimate is not None:
        lines.append(
            f"So a perfect model would score {_between(review.noise.ceiling)} by these labels."
            if review.upper_limit_informs
            else "That upper limit tells nothing new, as the model disagrees with only "
            f"{1 - review.run.oof_accuracy.value:.2%} of the labels. Rely on the confirmed count: "
            "at least that many are wrong."
        )
    if review.unclear:
        lines.append(
            f"{counted(review.unclear, 'image')} got `cannot tell` or two different answers. An "
            "estimate takes such labels as right; its interval allows for their being wrong."
        )
    if review.unanswered:
        left = counted(review.unanswered, "image")
        lines.append(f"The review in report.html has {left} to go; finishing makes it more exact.")
    return lines


@as_json.register
def _json(review: Review) -> dict:
    found = {
        "reviewed": review.reviewed,
        "unanswered": review.unanswered,
        "missing_lines": review.file.missing_lines,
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
