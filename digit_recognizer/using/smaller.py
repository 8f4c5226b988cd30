"""One network, trained on all rows, in the place of a run's many; and what that costs."""

from dataclasses import dataclass, replace

import numpy as np

from ..analysis.submitting import Submitter
from ..core.errors import UserError
from ..core.plan import ALL_ROWS, MemberId, Plan
from ..engine.inference import Predictor
from ..engine.placing import Placer
from ..engine.trainer import Trainer
from ..stats.calibration import fit_temperature
from ..stats.metrics import Scored
from ..stats.paired import Comparison
from ..stats.recipes import compare_scores
from ..store.run import Run


@dataclass(frozen=True)
class Cost:
    """Of one network against the whole run, on rows that neither was trained on."""

    rows: str
    whole: Scored
    one: Scored
    comparison: Comparison


@dataclass(frozen=True)
class Smaller:
    member: tuple[Run, MemberId]
    temperature: float
    costs: list[Cost]


def _refit(predictor: Predictor, part: Run) -> tuple[Run, MemberId]:
    recipe = part.plan.recipe
    own = predictor.learner(part, "cpu").own
    if part.plan.refit:
        return part, MemberId(ALL_ROWS, 0)
    if part.plan.added.flags or recipe.code or recipe.needs_validation:
        raise UserError(
            f"--small needs a network that was trained on all rows, and {predictor.run.name} has "
            "none. Repeat its training command with --refit, and export again."
        )
    plan = Plan(recipe, "all-rows", 1, part.plan.seed, 1)
    placer = Placer(part.task, plan, {recipe.model: own} if own else {})
    trainer = Trainer(part.task, [plan], placer, requested_device=predictor.device, is_a_step=True)
    return replace(trainer, requested_jobs=predictor.jobs).train()[0], MemberId(0, 0)


def smaller(predictor: Predictor) -> Smaller:
    """Of a blend, it is of the part that has the most weight."""
    run = predictor.run
    if run.plan.kind != "cv":
        raise UserError(f"{run.name} is one network already. Drop --small.")
    part = max(run.sources, key=lambda source: source[1])[0]
    (refit, member), alone, metric = _refit(predictor, part), part.oof_by_seed()[0], run.metric

    def cost(rows: str, targets: np.ndarray, scores: list, groups: np.ndarray) -> Cost:
        whole, one = (metric.measure(targets, by_row, groups) for by_row in scores)
        found = compare_scores(metric, scores[0], scores[1], groups, "one model vs the run")
        return Cost(rows, whole, one, found)

    costs = []
    if not np.allclose(alone, run.oof):  # with one seed, each row has met only one network
        scores = [metric.by_row(run.labels, given, run.folds) for given in (run.oof, alone)]
        costs.append(cost("out-of-fold", run.labels, scores, run.split.groups))
    submitter, temperature = Submitter(predictor, run.task), fit_temperature(run.labels, alone)
    if (groups := submitter.scored_groups) is not None:
        tests = (predictor.test_probabilities(shares=own) for own in (None, {(refit, member): 1.0}))
        (key, whole), (_, one) = (submitter.by_row(False, given) for given in tests)
        costs.append(cost("test", key, [whole, one], groups))
    return Smaller((refit, member), temperature, costs)
