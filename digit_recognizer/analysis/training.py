"""What a training command gave: a sweep's best, and the verdict on what was added."""

from dataclasses import dataclass, replace

from ..core import Result
from ..core.progress import note
from ..engine.additions import Additions
from ..engine.trainer import Trainer
from ..store.run import Run
from ..store.workspace import remember
from .blending import weighed
from .comparison import Judgement, compare, judge_against, winner_of


@dataclass(frozen=True, repr=False)
class Trained(Result):
    """What one training command gave: a run, or a sweep's runs and their comparison."""

    best: Run
    runs: list[Run]
    diverged: list[str]
    judgement: Judgement | None
    against_plain: Judgement | None = None  # of the best, if it has --extra, --pseudo or --relabel


def _without_additions(trainer: Trainer, run: Run) -> list[Run]:
    """The same run without them, trained if there is none; and the teacher, if it is another."""
    additions, task = trainer.additions.plain or Additions(), replace(trainer.task, corrected=None)
    plan = run.plan.changed(added=additions.added, refit=0)
    trainer = replace(trainer, placer=trainer.placer.for_comparing())
    if not (plain := trainer.placer.finished(plan)):
        note("Now the same run without the additions, to judge them against.")
        own = replace(trainer, task=task, plans=[plan], name=None, additions=additions)
        plain = weighed(replace(own, is_a_step=True).train()[0])
    teacher = trainer.additions.teacher
    is_other = teacher and teacher.folder.resolve() != plain.folder.resolve()
    return [plain, teacher] if teacher and is_other else [plain]


def train_and_judge(trainer: Trainer, margin: float | None) -> Trained:
    """Later stages then take the best of a sweep."""
    trained = list(map(weighed, trainer.train()))
    runs = [run for run in trained if not run.missing()]
    best, judgement, against_plain = runs[0], None, None
    if len(runs) > 1:
        judgement = compare(runs, margin)
        winner = winner_of(judgement.sides, judgement.rows)
        judgement, best = replace(judgement, winner=winner), winner.side.run or best
    if len(trained) > 1:
        remember(best, "the best of the last sweep")
    if best.plan.added.flags:
        others = _without_additions(trainer, best)
        seeds = {best.plan.seeds, others[0].plan.seeds}  # a larger ensemble would win by its size
        against_plain = judge_against(best, others, margin, min(seeds) if len(seeds) > 1 else None)
    diverged = [run.name for run in trained if run not in runs]
    return Trained(best, runs, diverged, judgement, against_plain)
