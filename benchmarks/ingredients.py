"""What each ingredient of `standard` is worth: the recipe without it, judged out of fold.

python benchmarks/ingredients.py DATA

Runs go to artifacts/, and a second call trains only what is missing.
"""

import argparse

import digit_recognizer as dr
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.plan import Plan
from digit_recognizer.engine.placing import Placer
from digit_recognizer.engine.trainer import Trainer

WITHOUT: list[dict[str, object]] = [
    {},
    {"focus": 0},
    {"optimizer": "adamw"},
    {"bn_rows": 0},
    {"shear": 0, "elastic": 0},
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=2)
    given = parser.parse_args()
    # A base seed that played no part in choosing the recipe.
    plans = [Plan(RECIPES["standard"].changed(s), "cv", 2, 1, given.seeds) for s in WITHOUT]
    task = dr.load(given.data)
    print(dr.compare(*Trainer(task, plans, Placer(task, plans[0])).train()))
