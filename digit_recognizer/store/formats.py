"""What runs of formats 1 and 2 lack, worked out from what they have.

They are read as they are. One that is trained on takes the present format, and keeps its members.
"""

import hashlib
import json

import numpy as np

from ..core.plan import MemberId, Plan
from ..core.split import deal_images
from ..core.task import Task

FORMAT = 5
FIRST_WITH_A_SPLIT = 3  # later ones only add to it
LATER_SETTINGS = frozenset({"focus_tries"})


def earlier_stamps(plan: Plan, fingerprint: str, member: MemberId) -> set[str | None]:
    """Format 2's, which leaves out the split. Format 1 has none."""
    run = [json.loads(plan.recipe.identity), plan.kind, plan.folds, plan.seed, fingerprint]
    return {hashlib.sha256(json.dumps([*run, *member]).encode()).hexdigest()[:16], None}


def earlier_folds(plan: Plan, task: Task) -> np.ndarray:
    """To mend a damaged folds.npz. Only identical images were kept together."""
    return plan.holding_out(deal_images(task.train_keys, task.labels, plan.dealt))
