"""Writing a run's submission, and keeping a copy in the run."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..datasets.competition import Competition
from ..datasets.discovery import find_files
from ..datasets.loading import reloaded
from ..datasets.submissions import submission_bytes
from ..errors import UserError
from ..files import write_atomically, write_json
from ..reporting.progress import note
from ..stats.accuracy import Accuracy
from .inference import Predictor
from .store import Run


@dataclass(frozen=True, repr=False)
class Submission:
    path: Path
    run: str
    rows: int
    members: int
    tta: bool
    reason: str  # why with TTA, or why without
    test_accuracy: Accuracy | None

    def __repr__(self) -> str:
        from ..reporting.sentences import describe_submission

        return describe_submission(self)


def current_data(run: Run, given: Competition | None = None) -> Competition:
    """The run's data with today's sample submission and answer key, if its images are unchanged."""
    competition = given or reloaded(run.competition)
    if competition is not run.competition and competition.fingerprint != run.fingerprint:
        run.competition.require_honest_test()  # a test file that came later is the likelier cause
        raise UserError(
            f"{competition.source} does not hold the data that {run.name} was trained on, so its "
            "predictions would be for other images. Train again, or give --data the original files."
        )
    return competition


def key_accuracy(
    predictor: Predictor, *, tta: bool, data: Competition | None = None
) -> Accuracy | None:
    """The submission's accuracy, where there is an answer key and the test rows are unseen."""
    try:
        competition = current_data(predictor.run, data)
    except UserError:
        if data:
            raise
        competition = predictor.run.competition  # its folder holds other data by now
    if competition.answers is None or competition.trains_on_test:
        return None
    try:
        predicted = predictor.test_probabilities(tta=tta).argmax(1)
    except UserError as error:  # TTA needs a device, and perhaps a model that was not given
        note(f"The test accuracy is left out. {error}")
        return None
    return Accuracy.of(competition.names(predicted) == competition.answers)


def kept_copy(run: Run, content: bytes) -> Path:
    """Where a run keeps a submission: under its digest, so that a file can be traced to its run."""
    return run.folder / "submissions" / f"{hashlib.sha256(content).hexdigest()[:12]}.csv"


def _is_input(path: Path, competition: Competition) -> bool:
    try:
        files = vars(find_files(Path(competition.source))).values()
    except UserError:  # practice data, or files that have gone
        return False
    # A file inside a zip has the zip's path before its own.
    return any(Path(str(file)).resolve().is_relative_to(path.resolve()) for file in files if file)


def write_submission(
    predictor: Predictor, path: Path, *, tta: bool, reason: str, data: Competition | None = None
) -> Submission:
    run = predictor.run.require_finished()
    competition = current_data(run, data)
    competition.require_honest_test()
    if path.is_dir() or (path.exists() and _is_input(path, competition)):
        raise UserError(f"{path} is part of the data, or a folder. Give another --output.")
    predicted = predictor.test_probabilities(tta=tta).argmax(1)
    content = submission_bytes(competition, predicted)
    write_atomically(path, content)
    try:
        copy = write_atomically(kept_copy(run, content), content)
        if not copy.with_suffix(".json").exists():
            write_json(copy.with_suffix(".json"), {"members": run.member_count, "tta": tta})
    except UserError as error:
        note(f"No copy is kept in the run. {error}")
    accuracy = key_accuracy(predictor, tta=tta, data=competition)
    return Submission(path, run.name, len(predicted), run.member_count, tta, reason, accuracy)
