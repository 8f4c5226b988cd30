"""Downloading a competition and submitting to it, through Kaggle's official client."""

import re

from ..core import ARTIFACTS
from ..core.errors import UserError

DEFAULT_COMPETITION = "digit-recognizer"
RECORDS = ARTIFACTS / ".kaggle"


class KaggleError(Exception):
    """The service or the network failed, and no input is to blame. Commands exit with status 1."""


def checked_slug(slug: str | None) -> str:
    if slug and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", slug):
        raise UserError(
            f"--competition {slug}: give the name that follows kaggle.com/competitions/ in the "
            f"competition's address, such as {DEFAULT_COMPETITION}."
        )
    return slug or DEFAULT_COMPETITION
