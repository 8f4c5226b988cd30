from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from . import flags
from .command import Stage

if TYPE_CHECKING:
    from ..datasets.competition import Competition


def explore(competition: Competition) -> dict:
    from ..datasets.audit import audit
    from ..reporting.data_figures import audit_figures
    from ..reporting.drawing import save_figures
    from ..reporting.findings import findings

    found = audit(competition)
    lines = findings(competition, found)
    print("\n".join(lines))
    figures = save_figures(audit_figures(competition, found))
    return {
        "findings": lines,
        "class_counts": dict(zip(competition.classes, found.counts.tolist(), strict=True)),
        "balance_ratio": float(found.counts.max() / found.counts.min()),
        "pixel_mean": found.mean,
        "pixel_deviation": found.deviation,
        "constant_pixels": int(found.constant_pixels.sum()),
        "blank_rows": (found.blank_rows + 1).tolist(),
        "duplicate_rows": (found.repeated_rows + 1).tolist(),
        "conflicting_rows": [[row + 1 for row in rows] for rows in found.conflicting_rows],
        "least_typical_rows": (found.least_typical + 1).tolist(),
        "overlap": competition.overlap,
        "shift": [asdict(shift) for shift in found.shifts],
        "figures": figures,
    }


@click.command("eda", cls=Stage)
@flags.data
def command(**given: Any) -> dict:
    """Explore the data: balance, pixel statistics, anomalies."""
    competition = flags.competition_from(given)
    print(competition)
    return explore(competition)
