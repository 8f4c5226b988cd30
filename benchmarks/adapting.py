"""What adapting is worth on images that are not strokes, also with wrong labels and rare classes.

python benchmarks/adapting.py DATA [--rows N] [--recipe NAME]

The scores are out of fold: accuracy by the true labels or, with rare classes, balanced accuracy.
The verdict is `digits compare`'s, by the labels that a user would have. Runs go to artifacts/.
"""

import argparse
from dataclasses import replace

import numpy as np

import digit_recognizer as dr
from digit_recognizer.report.wording import difference

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--recipe", default="quick")
    given = parser.parse_args()
    full, random = dr.load(given.data), np.random.RandomState(1)
    clean = full.with_rows(np.arange(len(full.labels))[-given.rows :])
    clean = replace(clean, test_images=full.test_images[:0], test_ids=full.test_ids[:0])
    truth, classes = clean.labels, len(clean.classes)
    flips = (random.rand(len(truth)) < 0.2) * random.randint(1, classes, len(truth))
    kept = np.flatnonzero((truth % 3 > 0) | (random.rand(len(truth)) < 0.1))
    cases = {
        "as they are": (clean, truth),
        "a fifth flipped": (replace(clean, labels=(truth + flips) % classes), truth),
        "every third class cut to a tenth": (
            replace(clean.with_rows(kept), metric="balanced-accuracy"),
            truth[kept],
        ),
    }
    print("| Labels | `adapt=false` | Adapted | Difference | Verdict |")
    for case, (task, true) in cases.items():
        runs = [dr.cross_validate(task, given.recipe, folds=2, seed=1, adapt=a) for a in (0, 1)]
        (found,) = dr.compare(*runs).comparisons
        weights = 1 / np.bincount(true)[true] if "balanced" in task.metric else None
        scores = [np.average(run.oof.argmax(1) == true, weights=weights) for run in runs]
        cells = [case, *(f"{score:.2%}" for score in scores), difference(found), found.verdict]
        print(f"| {' | '.join(cells)} |", flush=True)
