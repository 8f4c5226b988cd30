"""Which file a run's report tells its reader to upload."""

import contextlib
import filecmp
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from ..core.files import read_json
from ..store.run import Run
from .outputs import kept_copy
from .submitting import Submission


@dataclass(frozen=True)
class Upload:
    path: Path
    tta: bool
    copy: Path  # in the run, where no other run replaces it


def file_to_upload(run: Run, submission: Submission | None) -> Upload | None:
    """The one just written, or else the run's latest, unless models have been added since.

    Another run may have replaced that file, and then the run's own copy is named.
    """
    if submission and submission.path:
        kept = kept_copy(run, submission.path.read_bytes())
        return Upload(submission.path, submission.tta, kept if kept.exists() else submission.path)
    with contextlib.suppress(OSError, KeyError, UserError):
        copies = run.folder.glob("submissions/*.csv")
        if copy := max(copies, key=lambda path: path.stat().st_mtime_ns, default=None):
            record = read_json(copy.with_suffix(".json"))
            if record["members"] == len(run.averaged()):
                same = (p for p in Path().glob("*.csv") if filecmp.cmp(p, copy, shallow=False))
                return Upload(min(same, default=copy), record["tta"], copy)
    return None
