"""What a budget trains next: the most useful step, sized to the time that is left."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import mean

from ..core.budget import PLAIN, Candidates
from ..core.errors import UserError
from ..core.plan import ALL_ROWS
from ..core.progress import note
from ..core.recipe import Recipe
from ..engine.estimating import WORKER_START, Timer
from ..engine.trainer import Trainer
from ..store.run import Run

SAFE = 0.93  # of the time left is planned, as estimates miss by a few percent
SAFER = 0.85  # where no refit follows, whose time would take up a miss
GROWN = 0.5  # of its usual dial: a run with less is not worth more members, while time allows
SIZE_STEP, MOST_SEEDS = 16, 20
FEWEST_SCREENED_STEPS = 600  # a shorter training prefers whatever augments least


@dataclass(frozen=True)
class Step:
    """A run, as far as it is to be trained. See Candidates.recipe."""

    base: str
    variant: str
    dial: int
    seeds: int = 1
    refit: float = 0


@dataclass
class Steps:
    whole: Trainer
    candidates: Candidates
    timer: Timer
    left: Callable[[], float]  # seconds
    done: dict[Step, Run] = field(default_factory=dict)  # in the order in which they began
    weights: dict[str, float] = field(default_factory=dict)  # by run, in the latest blend
    failed: set[str] = field(default_factory=set)  # bases
    variant: str = PLAIN

    def recipe(self, step: Step) -> Recipe:
        return self.candidates.recipe(step.base, step.variant, step.dial)

    def trainer(self, step: Step) -> Trainer:
        plan = self.candidates.plan(self.recipe(step), step.seeds, step.refit)
        return replace(self.whole, plans=[plan], name=None, is_a_step=True)

    def finish(self, step: Step, run: Run) -> None:
        """More seeds, or a refit, take the place of the step that began the run."""
        done = {step if own.name == run.name else s: own for s, own in self.done.items()}
        self.done = done | {step: run}

    @property
    def _rows(self) -> int:
        folds = self.candidates.asked.folds
        return len(self.whole.task.labels) * (folds - 1) // folds

    def usual_dial(self, base: str) -> int:
        recipe = self.candidates.recipe(base)
        return recipe.size if recipe.is_frozen else recipe.epochs_for(self._rows)

    def cost(self, step: Step) -> float:
        if not self.recipe(step).is_frozen:
            return self.timer.estimate(self.trainer(step)).seconds
        # A trial of each size would take seconds, and the cost goes with the pixels.
        usual = self.usual_dial(step.base)
        found = self.timer.estimate(self.trainer(replace(step, dial=usual, variant=PLAIN)))
        return found.seconds + found.encoding * ((step.dial / usual) ** 2 - 1 if usual else 0)

    def dials(self, base: str, low: float, high: float) -> list[int]:
        """Between these multiples of the usual one, unless the user has fixed it."""
        usual, is_frozen = self.usual_dial(base), self.candidates.recipe(base).is_frozen
        if not usual or ("size" if is_frozen else "epochs") in self.whole.settings:
            return [usual]
        unit, low = (SIZE_STEP, max(low, 0.4)) if is_frozen else (1, low)
        return [*range(unit * max(1, math.ceil(low * usual / unit)), int(high * usual) + 1, unit)]

    def sized(self, step: Step, seconds: float, low: float, high: float) -> Step | None:
        """With the highest dial that fits."""
        steps = [replace(step, dial=dial) for dial in self.dials(step.base, low, high)]
        return self._largest(steps, seconds)

    def _largest(self, steps: list[Step], seconds: float) -> Step | None:
        fitting = bisect.bisect(steps, seconds, key=self.cost)
        return steps[fitting - 1] if fitting else None

    def to_screen_on(self, seconds: float) -> Step | None:
        """The recipe that is most like the one to be trained, and that the time allows."""
        rung, cheap = self.candidates.ladder[0], self.candidates.cheap
        recipe, variants = self.candidates.recipe(cheap), self.candidates.variants(cheap)
        steps = self.usual_dial(cheap) * recipe.steps_an_epoch(self._rows)
        seconds *= self.candidates.asked.folds / len(variants)  # each has one fold at first
        for base, low in ((rung, 1), (cheap, min(1, FEWEST_SCREENED_STEPS / steps))):
            costliest = Step(base, variants[min(1, len(variants) - 1)], 0)
            if found := self.sized(costliest, seconds, low, 1):
                return found
        return None

    def fitting(self, base: str) -> Step | None:
        """As large as is useful, leaving the time for its refit; if it beats those before it."""
        step = Step(base, self.variant, 0, self.candidates.asked.seeds, 1)
        self.cost(replace(step, dial=self.usual_dial(base)))  # its timing takes time too
        seconds = SAFE * self.left()
        if self.recipe(step).is_frozen:
            found = self.sized(step, seconds, 0, 1.5 if base == self.candidates.cheap else 1)
        else:
            # What a shorter one leaves must be worth another run.
            is_roomy = self.sized(step, seconds, 3, 3)
            found = self.sized(step, seconds, 0.8, 2 if is_roomy else 3)
            found = found or self.sized(replace(step, seeds=1), seconds, GROWN, 2)
        if not found or any(found.dial <= 1.25 * dial for dial in self._tried(base)):
            return None
        return replace(found, refit=0)

    def _tried(self, base: str) -> list[int]:
        """The dials that it has had, also as another base that the user's settings make alike."""
        own = self.recipe(Step(base, self.variant, 1))
        return [step.dial for step in self.done if self.recipe(replace(step, dial=1)) == own]

    def _rung(self) -> Step | None:
        for base in self.candidates.ladder:
            if base not in self.failed and max([-1, *self._tried(base)]) < self.usual_dial(base):
                try:
                    return self.fitting(base)
                except UserError as error:  # such as weights that cannot be downloaded
                    note(f"{base} is passed over. {error}")
                    self.failed.add(base)
        return None

    def _more_cost(self, step: Step, members: int, refits: int) -> float:
        """By what the run's own members took. A refit has one fold more to train on."""
        run, folds = self.done[step], self.candidates.asked.folds
        each = mean(m.seconds for name, m in run.members.items() if name.fold != ALL_ROWS)
        jobs = self.whole.jobs_for(run.plan, members + refits)
        start_up = 0.5 if run.plan.recipe.is_frozen else WORKER_START * (jobs > 1)
        waves = math.ceil((members + refits) / jobs) + math.ceil(refits / jobs) / (folds - 1)
        return start_up + each * waves

    def _weight(self, step: Step) -> float:
        """Nothing more is trained for a step without one."""
        return 0 if step.base in self.failed else self.weights.get(self.done[step].name, 0)

    def _refit(self, steps: list[Step]) -> Step | None:
        """The last one is stretched or shortened, so as to end with the budget."""
        for step in (step for step in steps if not step.refit):
            share = 0.97 * self.left() / self._more_cost(step, 0, step.seeds)
            is_fixed = self.recipe(step).is_frozen or "epochs" in self.whole.settings
            if share >= (1 if is_fixed else 2.5):
                return replace(step, refit=1)
            if not is_fixed and (epochs := int(min(share, 1.5) * step.dial)) >= 0.6 * step.dial:
                return replace(step, refit=epochs / step.dial)
        return None

    def _seeds(self, steps: list[Step]) -> Step | None:
        """For the run with the most weight on each of its seeds, up to as many again."""
        for step in sorted(steps, key=lambda step: step.seeds / self._weight(step)):
            for more in range(min(step.seeds, MOST_SEEDS - step.seeds), 0, -1):
                members, refits = more * self.candidates.asked.folds, more * bool(step.refit)
                if self._more_cost(step, members, refits) * max(1, step.refit) < SAFE * self.left():
                    return replace(step, seeds=step.seeds + more)
        return None

    def _cheap(self) -> Step | None:
        """In place of a rung. Beside one, more seeds add more to a network, but not to a head."""
        cheap = self.candidates.cheap
        has_rung = any(step.base != cheap for step in self.done)
        if cheap in self.failed or (has_rung and not self.candidates.recipe(cheap).is_frozen):
            return None
        return self.fitting(cheap)

    def _filler(self, above: int = 0) -> Step | None:
        """One seed of the cheap recipe, where nothing larger fits."""
        cheap = self.candidates.cheap
        if cheap in self.failed:
            return None
        dials = set(self.dials(cheap, 0, 1.5 if self.candidates.recipe(cheap).is_frozen else 3))
        steps = [Step(cheap, self.variant, dial) for dial in sorted(dials - {*self._tried(cheap)})]
        return self._largest([step for step in steps if step.dial > above], SAFER * self.left())

    def next(self) -> Step | None:
        """A longer training comes before more members of one that was cut short."""
        weighty = sorted((s for s in self.done if self._weight(s) >= 0.1), key=self._weight)[::-1]
        grown = [step for step in weighty if step.dial >= GROWN * self.usual_dial(step.base)]
        first, longest = next(iter(self.done)), max(step.dial for step in self.done)
        options: list[Callable[[], Step | None]] = [
            partial(self._refit, [step for step in grown if step != first]),
            self._rung,
            self._cheap,
            partial(self._refit, grown),
            partial(self._seeds, grown),
            partial(self._filler, int(1.25 * longest)),
            partial(self._refit, weighty),
            partial(self._seeds, weighty),
            self._filler,
        ]
        return next(filter(None, (option() for option in options)), None)
