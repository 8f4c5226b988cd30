"""Reading a run: members' predictions, or a weighted blend of the runs inside it."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core import Result
from ..core.errors import UserError
from ..core.files import UNREADABLE, read_arrays
from ..core.history import Member
from ..core.named_recipes import BLENDS
from ..core.pictures import Pictures
from ..core.plan import ALL_ROWS, Added, MemberId, Plan
from ..core.recipe import Recipe
from ..core.shell import command_line
from ..core.split import Split
from ..core.task import Task, digest
from ..datasets.forms import check_metric
from ..datasets.grouping import groups_of
from ..stats.accuracy import Accuracy
from ..stats.metrics import ACCURACY, Metric, Scored, metric_named
from .formats import FIRST_WITH_A_SPLIT, FORMAT, earlier_stamps
from .members import Arrays, Sealed

DIVERGED = "diverged.txt"


def pictures_file(keys: np.ndarray) -> str:
    return f"images-{digest(keys)}.jpegs"


class Run(Result):
    def __init__(self, folder: Path, whole: Run | None = None) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self._whole = whole  # the blend that this is a part of
        with self._reading("run.json") as path:
            self.record: dict[str, Any] = json.loads(path.read_bytes())
            if self.record["format"] > FORMAT:
                raise UserError(
                    f"{path}: written in run format {self.record['format']}, and this version "
                    f"reads up to format {FORMAT}. Upgrade digit-recognizer."
                )
            plan = self.record["plan"]
            if unknown := sorted(set(plan["recipe"]) - set(vars(Recipe()))):
                raise UserError(
                    f"{path}: written by a newer version, with the setting {unknown[0]!r}. "
                    "Upgrade digit-recognizer."
                )
            recipe, added = Recipe(**plan["recipe"]), Added(**plan.get("added", {}))
            self.plan = Plan(**plan | {"recipe": recipe, "added": added})
            self.fingerprint: str = self.record["data"]["fingerprint"]
            self.group_by: str = self.record["data"].get("group_by", "")
            self.is_earlier_format: bool = self.record["format"] < FIRST_WITH_A_SPLIT
            self.metric_name: str = self.record["data"].get("metric", "accuracy")
            parts = range(len(self.record["parts"]))
            weights = self.record.get("weights") or {"kind": "equal", "shares": [1] * len(parts)}
            self.weighting: str = weights["kind"]
            # The parts' shares in each fold's out-of-fold rows, and last in the submission.
            self.shares = np.ones((self.plan.folds + 1, len(parts))) * weights["shares"]
            self.shares /= self.shares.sum(1, keepdims=True)
        self.parts = [Run(folder / "parts" / str(part), self) for part in parts]
        if self.parts:  # a kill can come between the parts' run.json and the blend's
            plans = tuple(part.plan for part in self.parts)
            self.plan = replace(self.plan, parts=plans, seeds=min(plan.seeds for plan in plans))
        self._members: dict[MemberId, Member] = {}
        self.models: tuple = ()  # own networks that trained it in this process: it stores no code

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except UNREADABLE as error:
            mend = "Copy the run again, or train under another --run."
            if name != "run.json":
                mend = f"This command writes it again: {self.command}"
            raise UserError(f"{self.folder / name}: missing or damaged. {mend}") from error

    @property
    def is_blended_by_hand(self) -> bool:
        return bool(self.parts) and self.plan.recipe.name not in BLENDS

    @property
    def command(self) -> str:
        """What trains it in this version, where a recipe's name may have another meaning."""
        return self._whole.command if self._whole else self._command_for(self.name)

    def _command_for(self, name: str) -> str:
        if self.is_blended_by_hand:
            names = self.record["parts"]
            given = ",".join(f"{share:g}" for share in self.shares[-1])
            weights = given if self.weighting == "given" else self.weighting
            blending = command_line("digits", "blend", *names, "--weights", weights, "--run", name)
            if len(names) == 1:  # a budget's, where no other run earned a weight
                return self.parts[0]._command_for(names[0])
            # A line each, as Windows PowerShell has no &&.
            return "\n".join([*map(Run._command_for, self.parts, names, strict=True), blending])
        on_photos = self.record["data"].get("photographic", False)
        drawn = self.record["data"].get("drawn", False)
        with contextlib.suppress(*UNREADABLE):
            data = read_arrays(self.folder / "data.npz", "source", "reading")
            return self.plan.command(
                str(data["source"]), str(data["reading"]), name, on_photos=on_photos, drawn=drawn
            )
        return self.record.get("command", "")

    @cached_property
    def task(self) -> Task:
        """The run's own copy of its data."""
        with self._reading("data.npz") as path:
            arrays = read_arrays(path).items()
            stored: dict[str, Any] = {name: a if a.ndim else a.item() for name, a in arrays}
            stored |= {name: tuple(stored[name].tolist()) for name in ("classes", "header")}
            for name in ("train_images", "test_images"):
                if isinstance(stored[name], str):
                    with self._reading(Path(stored[name]).name) as images:
                        stored[name] = read_arrays(images)["images"]
            for name in {"train_pictures", "test_pictures"} & set(stored):
                file = self.folder / pictures_file(stored[name][:, 2])
                stored[name] = Pictures(file.resolve(), stored[name])
            return Task(**stored)

    @cached_property
    def _targets(self) -> tuple[tuple[str, ...], np.ndarray]:
        with self._reading("data.npz") as path:
            classes, labels = read_arrays(path, "classes", "labels").values()
            found = tuple(classes.tolist()), labels.astype("<i8")
            if not self.is_earlier_format and digest(*found) != self.digests["labels"]:
                raise ValueError("another run's labels")
            return found[0], labels if labels.ndim == 2 else found[1]

    @property
    def classes(self) -> tuple[str, ...]:
        return self._targets[0]

    @property
    def labels(self) -> np.ndarray:
        return self._targets[1]

    @property
    def corrected(self) -> np.ndarray | None:
        """The labels that it was trained on, if they are not those that score it."""
        return self.task.corrected if "relabel" in self.plan.added.rows else None

    @property
    def digests(self) -> dict[str, str]:
        return self.record["data"].get("digests") or self.task.digests

    @cached_property
    def folds(self) -> np.ndarray:
        """Each training row's fold, or -1 for rows that no member holds out."""
        with self._reading("folds.npz") as path:
            return read_arrays(path)["folds"] if self.is_earlier_format else self.split.folds

    @cached_property
    def split(self) -> Split:
        if self.is_earlier_format:
            return Split(self.folds, groups_of(self.task), self.task.train_keys)
        with self._reading("folds.npz") as path:
            if (split := Split(**read_arrays(path))).digest != self.record["split"]:
                raise ValueError("not the split that its members were trained on")
            return split

    @property
    def inherited(self) -> dict[str, Any]:
        """For members from an earlier format: how many `seeds`, and which `test` they predict."""
        if self.is_earlier_format:
            return {"seeds": self.plan.seeds}
        return self.record.get("inherited") or {}

    @property
    def predates_adapting(self) -> bool:
        return "drawn" not in self.record["data"]

    def file(self, member: MemberId, suffix: str = "", folder: str = "members") -> Sealed:
        """Another fold's, split's or run's file has seen the rows that would score it."""
        path, stamp = self.folder / folder / f"{member}{suffix}.safetensors", ""
        if not self.is_earlier_format:
            stamp = self.plan.identity(self.digests, self.record["split"], *member)
        if member.repeat < self.inherited.get("seeds", 0):
            return Sealed(path, stamp, earlier_stamps(self.plan, self.fingerprint, member))
        return Sealed(path, stamp)

    def save(self, member: MemberId, trained: Member, weights: Arrays) -> None:
        for predicted in self.folder.glob(f"members/{member}.*"):
            predicted.unlink()
        self.file(member, folder="weights").write(weights)
        self.file(member).write_member(trained)

    def weights(self, member: MemberId) -> Arrays | None:
        """None if they are damaged. Earlier formats have them in the member's one file."""
        if apart := self.file(member, folder="weights").read():
            return apart[0]
        arrays, _ = self.file(member).read() or ({}, {})
        return {n[8:]: a for n, a in arrays.items() if n.startswith("weights.")} or None

    def missing(self, plan: Plan | None = None) -> list[MemberId]:
        """The members, of the run's plan or a larger one, that are not on disk or are damaged."""
        if self.parts:
            return [member for part in self.parts for member in part.missing()]
        wanted = (plan or self.plan).members
        for member in set(wanted) - set(self._members):
            if found := self.file(member).read_member():
                self._members[member] = found
        return [member for member in wanted if member not in self._members]

    def unfinished(self, missing: list[MemberId]) -> UserError:
        if any(self.folder.rglob(DIVERGED)):
            return UserError(
                f"{self.folder}: its loss turned NaN, so it cannot be finished. "
                "Train with a lower rate, or give --run another run."
            )
        return UserError(
            f"{self.folder}: {len(missing)} of its models, such as {missing[0]}, are not "
            f"trained yet or are damaged. This command finishes it: {self.command}"
        )

    def require_finished(self) -> Run:
        if missing := self.missing():
            raise self.unfinished(missing)
        return self

    def require_cross_validation(self) -> Run:
        if self.plan.kind != "cv":
            raise UserError(
                f"{self.folder}: a single model has no out-of-fold predictions to judge. "
                "Run train_cv.py (or `digits train-cv`), and use that run."
            )
        return self.require_finished()

    @property
    def members(self) -> dict[MemberId, Member]:
        """The run's own members; a blend's are in `sources`."""
        self.require_finished()
        return {} if self.parts else {m: self._members[m] for m in self.plan.members}

    def _leaf_shares(self, fold: int | None = None) -> Iterator[tuple[Run, float]]:
        """Each trained run behind this one, and its share in a fold or else in the submission."""
        if not self.parts:
            yield self, 1.0
        for part, share in zip(self.parts, self.shares[-1 if fold is None else fold], strict=True):
            yield from ((leaf, share * within) for leaf, within in part._leaf_shares(fold))

    @property
    def leaves(self) -> list[Run]:
        """The trained runs behind this one, also those that count in no fold."""
        return [leaf for leaf, _ in self._leaf_shares()]

    @property
    def sources(self) -> list[tuple[Run, float]]:
        """Those that count in the submission, each with its share."""
        return [(leaf, share) for leaf, share in self._leaf_shares() if share]

    def averaged(self, fold: int | None = None) -> dict[tuple[Run, MemberId], float]:
        """Each member's share in the submission, or among those that never saw a fold.

        Refits make half of it: they have seen the most, but the folds' members are many more.
        """
        found: dict[tuple[Run, MemberId], float] = {}
        for leaf, share in self._leaf_shares(fold):
            members = [m for m in leaf.members if fold in (None, m.fold)] if share else []
            kinds = Counter(member.fold == ALL_ROWS for member in members)
            found |= {(leaf, m): share / len(kinds) / kinds[m.fold == ALL_ROWS] for m in members}
        return found

    @property
    def has_refits(self) -> bool:
        return any(run.plan.refit for run, _ in self.sources)

    @property
    def all_members(self) -> list[Member]:
        return [member for run, _ in self.sources for member in run.members.values()]

    @property
    def trained_by_steps(self) -> list[Member]:
        """Those that have training curves, which a head on frozen features has not."""
        runs = (run for run, _ in self.sources if not run.plan.recipe.is_frozen)
        return [member for run in runs for member in run.members.values() if member.history]

    @property
    def seconds(self) -> float:
        """The cost of all members added up, however many ran side by side."""
        return sum(own.seconds for own in self.parts or self.members.values())

    def oof_by_seed(self, *, tta: bool = False) -> np.ndarray:
        """Seeds × rows × classes: each row as seen by the members that never trained on it."""
        seeds = self.plan.seeds
        if self.parts:
            # Seeds that only some parts have are shared out, which keeps the mean exact.
            stacks = [part.oof_by_seed(tta=tta) for part in self.parts]
            stacks = [(seeds * s[:seeds] + s[seeds:].sum(0)) / len(s) for s in stacks]
            return np.einsum("rp,psrc->src", self.shares[self.folds].astype(np.float32), stacks)
        stack = np.empty((seeds, len(self.folds), len(self.classes)), np.float32)
        for (fold, repeat), member in self.require_cross_validation().members.items():
            if fold != ALL_ROWS:
                stack[repeat, self.folds == fold] = member.oof_tta if tta else member.oof
        return stack

    def held_out(self, *, tta: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The labels and probabilities that rules are fitted on. Training on all rows has none."""
        if self.plan.kind == "cv":
            return self.labels, self.oof_by_seed(tta=tta).mean(0)
        (member,) = self.all_members
        return self.labels[self.folds == 0], member.oof_tta if tta else member.oof

    @cached_property
    def oof(self) -> np.ndarray:
        """Rows × classes: the seeds' average, without TTA."""
        return self.oof_by_seed().mean(0)

    @cached_property
    def oof_accuracy(self) -> Accuracy:
        """Of tags, the share of rows that have all of theirs right."""
        return Accuracy.of(ACCURACY.by_row(self.labels, self.oof, self.folds), self.split.groups)

    @property
    def metric(self) -> Metric:
        return metric_named(self.metric_name, len(self.classes), are_tags=self.labels.ndim == 2)

    def judged_by(self, metric: str | None) -> Run:
        """Training does not depend on the metric, so any run can be judged by any."""
        if metric in (None, self.metric_name):
            return self
        run = Run(self.folder, self._whole)
        run.models, run.parts = self.models, [part.judged_by(metric) for part in self.parts]
        run.metric_name = metric_named(str(metric)).name
        check_metric(run.metric, run.classes)
        return run

    @cached_property
    def oof_decisions(self) -> np.ndarray:
        """What would be submitted for each row, by rules that are fitted on the other folds."""
        return self.metric.decide(self.labels, self.oof, self.folds)

    @cached_property
    def oof_score(self) -> Scored:
        by_row = self.metric.score(self.labels, self.oof_decisions)
        return self.metric.measure(self.labels, by_row, self.split.groups)
