"""`digits run --budget` at twice `standard`'s time, against `standard`. Use an idle machine.

python benchmarks/budget.py DATA [--metric NAME] [--times 2]

Each starts from the files, with nothing kept but the downloaded weights, in its own folder under
artifacts/.timing/. DATA needs an answer key. `standard`'s result is kept for later calls.
"""

import argparse
import shutil
from pathlib import Path

from pictures import scores, timed
from pipeline import FOLDERS, absolute

import digit_recognizer as dr

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--metric")
    parser.add_argument("--times", type=float, default=2)
    given = parser.parse_args()
    source = absolute(given.data)
    flags = ["--data", source] + (["--metric", given.metric] if given.metric else [])
    plain, budgeted = (FOLDERS / f"{Path(source).name}-{name}" for name in ("standard", "budget"))
    for folder in [budgeted] + [plain] * (not (plain / "first.json").exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    print(f"standard: {scores(standard := timed(plain, 'first', *flags))}", flush=True)
    seconds = round(given.times * standard["seconds"])
    found = timed(budgeted, "first", *flags, "--budget", f"{seconds}s")
    print(f"budget of {seconds} s: {scores(found)}")
    low, high = found["budget"]["expected_interval"]
    covers = "covers" if low <= found["test_score"] <= high else "MISSES"
    print(
        f"It used {found['seconds'] / seconds:.1%}; its {low:.4f} to {high:.4f} {covers} the test."
    )
    task = dr.load(source, metric=given.metric)
    assert task.answers is not None
    key = budgeted / "key.csv"
    rows = zip(task.test_ids, task.answers, strict=True)
    key.write_text("id,label\n" + "".join(f"{name},{label}\n" for name, label in rows))
    files = [folder / "submission_cv.csv" for folder in (plain, budgeted)]
    print(dr.compare(*files, truth=key, data=task, metric=given.metric))
