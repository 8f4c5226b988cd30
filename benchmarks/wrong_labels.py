"""What wrong labels cost `standard`, beside the same recipe without `focus`.

python benchmarks/wrong_labels.py DATA

A share of the labels is flipped to another class at random. The verdict is `digits compare`'s, on
the flipped labels that a user would have; the accuracies are out of fold, by the true ones.
Runs go to artifacts/, and a second call trains only what is missing.
"""

import argparse
from dataclasses import replace

import numpy as np

import digit_recognizer as dr
from digit_recognizer.report.wording import difference

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    full = dr.load(parser.parse_args().data)
    untested = replace(full, test_images=full.test_images[:0], test_ids=full.test_ids[:0])
    print("| Rows | Flipped | `standard` | `focus=0` | Difference | Verdict |")
    for rows in (3_000, len(full.labels)):
        for share in (0.03, 0.1, 0.2):
            random, truth, classes = np.random.RandomState(1), full.labels[:rows], len(full.classes)
            labels = (
                truth + (random.rand(rows) < share) * random.randint(1, classes, rows)
            ) % classes
            task = replace(untested, train_images=full.train_images[:rows], labels=labels)
            runs = [dr.cross_validate(task, "standard", folds=2, seed=1, focus=f) for f in (0.8, 0)]
            (found,) = dr.compare(*runs[::-1]).comparisons
            scores = " | ".join(f"{np.mean(run.oof.argmax(1) == truth):.2%}" for run in runs)
            print(
                f"| {rows:,} | {share:.0%} | {scores} | {difference(found)} | {found.verdict} |",
                flush=True,
            )
