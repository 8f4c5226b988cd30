"""Pure functions of arrays: no torch, no files, no printing.

SciPy's modules are named where they are used, as each then loads only when it is needed.
"""

Interval = tuple[float, float]

ALPHA = 0.05
