"""The small JSON files that remember what was downloaded and what was sent."""

import json
from pathlib import Path

from ..errors import UserError


def read_record(path: Path) -> dict:
    """Empty if there is none. A damaged one is reported, as it may tell of a spent submission."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path}: damaged or unreadable. Delete it, and try again.") from error
