"""Probabilities from a finished run: for the test rows, and for new images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import UserError
from ..reporting.progress import progress
from ..training.device import choose_device
from ..training.own_model import ModelSource, OwnModel
from .member import Prediction
from .plan import MemberId
from .store import Run
from .workers import choose_jobs, run_tasks

_Source = tuple[Run, MemberId]


@dataclass(frozen=True)
class Predictor:
    run: Run
    models: tuple[ModelSource, ...] = ()  # the run's own networks, which its folder does not hold
    device: str = "auto"
    jobs: int | None = None

    def test_probabilities(self, *, tta: bool = False) -> np.ndarray:
        """All members' average. TTA is computed when first asked for, and kept in the run."""
        if not tta:
            return self._average({(r, m): r.members[m].test for r, m in self._members()})
        return self._test_with_tta

    @cached_property
    def _test_with_tta(self) -> np.ndarray:
        kept = {(run, member): run.kept_tta(member) for run, member in self._members()}
        found = {source: test for source, test in kept.items() if test is not None}
        missing = [source for source in self._members() if source not in found]
        for (run, member), test in self._predict(missing, None, True):
            run.keep_tta(member, test)
            found[run, member] = test
        return self._average(found)

    def probabilities(self, images: np.ndarray, *, tta: bool = False) -> np.ndarray:
        """All members' average for uint8 images of the run's shape."""
        return self._average(dict(self._predict(self._members(), images, tta)))

    def _members(self) -> list[_Source]:
        return [(run, member) for run, _ in self.run.sources for member in run.members]

    def _average(self, by_member: dict[_Source, np.ndarray]) -> np.ndarray:
        means = [
            share * np.mean([by_member[run, member] for member in run.members], 0)
            for run, share in self.run.sources
        ]
        return np.sum(means, 0)

    def _predict(
        self, sources: list[_Source], new_images: np.ndarray | None, tta: bool
    ) -> Iterator[tuple[_Source, np.ndarray]]:
        """Without new images, the test rows, whose plain pass each member has stored."""
        if not sources:
            return
        images = self.run.competition.test_images if new_images is None else new_images
        models = map(OwnModel.find, self.models or self.run.models)
        given = {model.identity.split("@")[-1]: model for model in models}
        device, classes = choose_device(self.device), len(self.run.competition.classes)
        tasks, work = [], 0
        for run, member in sources:
            recipe = run.plan.recipe
            model = given.get(recipe.model.split("@")[-1])
            if recipe.model and not model:
                cause = "its source has changed since" if given else "a run does not store code"
                raise UserError(
                    f"{self.run.folder} was trained with the model {recipe.model}, and {cause}. "
                    "New predictions need that same source again, as --model (or model=)."
                )
            trained = run.members[member]
            plain = trained.test if new_images is None else None
            task = Prediction(recipe, model, classes, trained.weights, device, images, tta, plain)
            tasks.append(((run, member), task.run))
            work += len(images) * ((recipe.tta_passes if tta else 1) - (plain is not None))
        jobs = choose_jobs(self.jobs, device, len(tasks), work, images.nbytes)
        with progress(f"Predicting{' with TTA' * tta}", work) as advance:
            yield from run_tasks(tasks, jobs, advance)
