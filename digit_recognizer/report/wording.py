"""The words and tables that all results share."""

import math
import shutil
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from ..core import VERBOSE
from ..stats import ALPHA, Interval
from ..stats.metrics import Measured, Metric, Scored, metric_named
from ..stats.paired import Comparison


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, most: int = 22) -> str:
    """By its middle: long class names often differ only at one end."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


def detail(*lines: str) -> list[str]:
    """What only --verbose prints."""
    return list(lines) if VERBOSE.get() else []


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


def title_of(score: Scored) -> str:
    return score.metric.title if isinstance(score, Measured) else "accuracy"


def value_in(metric: Metric, value: float, digits: int = 3) -> str:
    return f"{value:.{digits}%}" if metric.is_percent else f"{value:.{digits + 1}f}"


def unit_of(metric: str) -> tuple[int, str]:
    """Differences in an accuracy are shown in percentage points, and others as they are."""
    return (100, " points") if metric_named(metric).is_percent else (1, "")


def amount(metric: str, value: float, form: str = ".2g") -> str:
    scale, unit = unit_of(metric)
    rounded = float(f"{scale * value:{form}}")
    text = np.format_float_positional(rounded, trim="-", sign=form.startswith("+"))  # no 1e-05
    return f"{text}{unit}"


def with_interval(value: str, low: str, high: str) -> str:
    return f"{value} (95% interval {low.rstrip('%')} to {high.rstrip('%')})"


def score_in(metric: Metric, value: float, interval: Interval, digits: int = 3) -> str:
    return with_interval(*(value_in(metric, end, digits) for end in (value, *interval)))


def difference(comparison: Comparison) -> str:
    scale, unit = unit_of(comparison.metric)
    ends = (comparison.difference, *comparison.interval)
    found, low, high = (f"{scale * end:+.{3 if unit else 4}f}" for end in ends)
    return with_interval(f"gain {found}{unit}", low, high)


def visible(comparison: Comparison) -> str:
    form = ".2f" if unit_of(comparison.metric)[1] else ".2g"
    return amount(comparison.metric, comparison.smallest_visible, form)


def verdict_word(comparison: Comparison) -> str:
    return comparison.verdict.replace("inconclusive", "can't tell")


def verdict(comparison: Comparison) -> str:
    if comparison.verdict == "equivalent":
        margin = amount(comparison.metric, comparison.margin, "g")
        return f"equivalent. Any difference is under {margin}, too small to matter."
    if comparison.verdict != "inconclusive":
        return f"{comparison.verdict}, by more than chance explains."
    if comparison.unadjusted_p < ALPHA:
        return "can't tell. It looks real, but one of several comparisons often does so by luck."
    unseen = f"can't tell. A difference under {visible(comparison)} would often not show"
    if comparison.test == "seed-aware":
        return f"{unseen} with these rows and seeds."
    return f"{unseen} on this many rows."


def comparison_lines(comparison: Comparison) -> list[str]:
    evidence = difference(comparison)
    if comparison.fixed is not None:
        evidence += f"; fixed {counted(comparison.fixed, 'row')}, broke {comparison.broken:,}"
    test = detail(f"{p_value(comparison.p)} by the {comparison.test} test")
    return [f"  {comparison.name}: {verdict(comparison)}", f"      {'; '.join([evidence, *test])}"]
