"""The words and tables that all results share."""

import math
import shutil
import sys
from collections.abc import Iterable, Sequence

from ..stats import ALPHA
from ..stats.paired import Comparison


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns. On a terminal that is too narrow, rows break between cells."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    lines = []
    for row in rows:
        lines.append(" ")
        for cell, width in zip(row, widths, strict=True):
            if lines[-1].strip() and len(lines[-1]) + width >= room:
                lines.append("     ")
            lines[-1] += f" {cell.ljust(width)}  " if width else ""
    return "\n".join(line.rstrip() for line in lines if line.strip())


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}" if abs(p - 0.05) > 0.005 else f"p = {p:.4f}"


def difference(comparison: Comparison) -> str:
    low, high = comparison.interval
    return f"{100 * comparison.difference:+.3f} pp [{100 * low:+.3f}, {100 * high:+.3f}]"


def verdict(comparison: Comparison) -> str:
    if comparison.verdict == "equivalent":
        return f"equivalent within ±{100 * comparison.margin:g} pp"
    if comparison.verdict == "inconclusive":
        caveat = "unadjusted" if comparison.unadjusted_p < ALPHA else "or more"
        return f"inconclusive: could see {100 * comparison.smallest_visible:.2f} pp {caveat}"
    return comparison.verdict


def comparison_cells(comparison: Comparison) -> list[str]:
    flips = f"fixed {comparison.fixed:,}, broke {comparison.broken:,}"
    return [
        comparison.name,
        flips,
        difference(comparison),
        p_value(comparison.p),
        verdict(comparison),
    ]
