"""A public score beside the run's own estimate, in words and as JSON."""

from ..core import describe
from ..kaggle import DEFAULT_COMPETITION
from ..kaggle.score import Score
from ..stats.metrics import ACCURACY
from .json_values import as_json, score_json
from .wording import score_in, table


@as_json.register
def _json(score: Score) -> dict:
    entry = score.entry
    sent = {"submission": str(entry.file), "competition": entry.slug, "ref": score.ref}
    sent |= {"uploaded": score.uploaded, "run": entry.run.name if entry.run else None}
    return sent | score.public_json() | score_json("oof", entry.oof)


@describe.register
def _words(score: Score) -> str:
    entry, run = score.entry, score.entry.run
    head = f"Submitted {entry.file} to {entry.slug} as submission {score.ref}."
    if not score.uploaded:
        head = (
            f"{entry.file} went to {entry.slug} before, as submission {score.ref}. "
            "Nothing was uploaded; --again would spend another."
        )
    public = ["Public score", score.text or "not published", "Kaggle's, and not an accuracy"]
    if entry.metric != "accuracy":
        public[2] = f"Kaggle's; the estimate below is of {entry.metric}"
    caveats = []
    if score.value is None:
        public[2] = ""
    elif score.interval:
        public[1:] = score_in(ACCURACY, score.value, score.interval), "Kaggle's, on test images"
        caveats.append(_interval_caveat(score))
    if run and entry.oof:
        estimate = [str(entry.oof), f"run {run.name}'s, on held-out training images"]
    else:
        why = f"run {run.name} is no finished cross-validation" if run else ""
        estimate = ["none", why or "no run here wrote this file"]
    return "\n".join([head, table([public, ["OOF estimate", *estimate]]), *caveats])


def _interval_caveat(score: Score) -> str:
    metric = "" if score.entry.slug == DEFAULT_COMPETITION else "the metric is accuracy and "
    start = f"The public 95% interval assumes that {metric}"
    if score.public_share:
        return f"{start}{score.rows:,} of the {score.entry.rows:,} test rows are public."
    return (
        f"{start}all {score.rows:,} test rows are public; with fewer it is wider. "
        "The leaderboard page gives the share, for --public-share."
    )
