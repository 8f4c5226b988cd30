"""Uploading an entry at most once, and waiting for its score."""

import contextlib
import re
import tempfile
import time
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from ..core.errors import UserError
from ..core.files import alone, read_json, write_atomically, write_json
from ..core.progress import duration, note
from . import RECORDS, KaggleError
from .checking import Entry
from .client import Client, NotAcceptedError, Scoring
from .score import Score

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0
_NO_SECOND = "without spending another submission"


class _Ledger:
    """Every submission of one set of answers to one competition, oldest first.

    Each is written down before Kaggle is asked for it, with no `ref`. If it still has none
    later, Kaggle's answer was lost, and the submission may or may not exist.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sent: list[dict] = read_json(path).get("submissions", [])

    def update(self, **fields: object) -> None:
        self.save([*self.sent[:-1], self.sent[-1] | fields])

    def save(self, sent: list[dict]) -> None:
        write_json(self.path, {"submissions": sent})
        self.sent = sent


def _pending(ref: int | None, message: str | None = None) -> dict:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"ref": ref, "status": "pending", "message": message, "recorded": now}


def submit(
    entry: Entry,
    message: str | None = None,
    *,
    timeout: float = 600,
    again: bool = False,
    public_share: float | None = None,
) -> Score:
    path = RECORDS / "sent" / entry.slug.lower() / f"{entry.digest}.json"
    busy = f"Another command is submitting {entry.file}. Wait for it to end."
    with alone(path.with_suffix(".lock"), busy):
        ledger, uploaded = _Ledger(path), False
        if again or not ledger.sent or ledger.sent[-1]["status"] == "pending":
            client = Client(entry.slug)
            uploaded = again or not _was_sent(client, entry, ledger)
            if uploaded:
                name = entry.run.name if entry.run else entry.file.name
                _upload(client, entry, ledger, message or name)
            ledger.update(**asdict(_wait(client, ledger.sent[-1]["ref"], timeout)))
        last = ledger.sent[-1]
        score = Score(entry, last["ref"], last["public_score"], uploaded, public_share)
        _record_in_run(score, last)
    if last["status"] == "error":
        raise KaggleError(
            f"Kaggle could not score {entry.file} (submission {score.ref}): "
            f"{last['error'] or 'it gave no reason'}. Mend the file, or add --again to send "
            "it as it is."
        )
    return score


def _name_ending(entry: Entry) -> str:
    """Ends the uploaded file's name, by which Kaggle's own list tells what it has been sent."""
    return f"-{entry.digest}.csv"


def _was_sent(client: Client, entry: Entry, ledger: _Ledger) -> bool:
    if not ledger.sent:
        # They may have gone from another folder. A real fault shows in the upload just as well.
        with contextlib.suppress(KaggleError, UserError):
            if refs := client.listed(_name_ending(entry)):
                ledger.save([_pending(refs[0])])
    elif ledger.sent[-1]["ref"] is None:
        problem = "Kaggle does not list it, so it was probably never made"
        try:
            listed = client.listed(_name_ending(entry))
        except (KaggleError, UserError) as error:
            listed, problem = [], f"Kaggle's list cannot be read: {str(error).rstrip('.')}"
        known = {earlier["ref"] for earlier in ledger.sent}
        if not (refs := [ref for ref in listed if ref not in known]):
            raise KaggleError(
                f"An earlier submission of {entry.file} was never confirmed. {problem}. "
                f"Look at {client.page}/submissions, and add --again if it is not there."
            )
        ledger.update(ref=refs[0])
    return bool(ledger.sent)


def _upload(client: Client, entry: Entry, ledger: _Ledger, message: str) -> None:
    note(f"Uploading {entry.file} ({entry.rows:,} rows) to {entry.slug}")
    earlier = ledger.sent
    name = re.sub(r"[^A-Za-z0-9_-]", "_", entry.file.stem)[:60] + _name_ending(entry)
    with tempfile.TemporaryDirectory() as folder:
        file = write_atomically(Path(folder, name), entry.content)
        try:
            ref = client.upload(
                file, message, lambda: ledger.save([*earlier, _pending(None, message)])
            )
        except UserError, NotAcceptedError:
            ledger.save(earlier)
            raise
        except KaggleError as error:
            if ledger.sent == earlier:
                raise KaggleError(f"The upload failed; no submission was spent. {error}") from None
            raise KaggleError(
                f"{error} The submission may have been made: without --again, "
                f"the same command looks for it, {_NO_SECOND}."
            ) from None
    ledger.save([*earlier, _pending(ref, message)])


def _wait(client: Client, ref: int, timeout: float) -> Scoring:
    note(f"Waiting for the score of submission {ref}")
    deadline, pause = time.monotonic() + timeout, FIRST_PAUSE
    while True:
        trouble = ""
        try:
            if (scoring := client.scoring(ref)).status != "pending":
                return scoring
        except KaggleError as error:  # the submission is made, so a hiccup is worth sitting out
            trouble = f" {error}"
        if (left := deadline - time.monotonic()) <= 0:
            raise KaggleError(
                f"Submission {ref} is made, but has no score after {duration(timeout)}.{trouble} "
                f"Without --again, the same command waits on, {_NO_SECOND}."
            )
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, LONGEST_PAUSE)


def _record_in_run(score: Score, sent: dict) -> None:
    if not score.entry.kept:
        return
    path, slug = score.entry.kept.with_suffix(".json"), score.entry.slug
    result = sent | {"competition": slug} | score.public_json()
    try:
        record = read_json(path)
        others = [earlier for earlier in record.get("kaggle", []) if earlier["ref"] != score.ref]
        write_json(path, record | {"kaggle": [*others, result]})
    except UserError as error:
        note(f"The score is not recorded in the run. {error}")
