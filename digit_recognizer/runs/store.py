"""The run folder. docs/run-folder.md describes its format."""

import contextlib
import hashlib
import io
import json
import platform
import shlex
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.competition import Competition
from ..errors import UserError
from ..files import alone, write_atomically, write_json
from ..stats.accuracy import Accuracy
from ..training.named_recipes import BLENDS
from ..training.own_model import ModelSource
from ..training.recipe import Recipe
from .member_file import DamagedFileError, Member, read_arrays, save_arrays
from .plan import MemberId, Plan

FORMAT = 2
DIVERGED = "diverged.txt"
_UNREADABLE = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Held while a command trains into a run."""
    busy = f"{folder}: another command is training this run. Wait for it, or give another --run."
    with alone(folder / ".lock", busy):
        for pattern in ("members/.*", ".*.npz.*", ".run.json.*", "..gitignore.*"):
            for leftover in folder.glob(f"{pattern}.partial"):  # of a command that was killed
                leftover.unlink(missing_ok=True)
        write_atomically(folder / ".gitignore", b"*\n")  # a run holds the competition's data
        yield


class Run:
    def __init__(self, folder: Path, whole: "Run | None" = None) -> None:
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
            self.plan = Plan(**plan | {"recipe": Recipe(**plan["recipe"])})
            self.fingerprint: str = self.record["data"]["fingerprint"]
            self._stored_command: str = self.record["command"]
            # A blend has no members of its own: it holds each run that it averages.
            parts = range(len(self.record["parts"]))
        self.parts = [Run(folder / "parts" / str(part), self) for part in parts]
        if self.parts:  # a kill can come between the parts' run.json and the blend's
            self.plan = replace(self.plan, seeds=min(part.plan.seeds for part in self.parts))
        self._members: dict[MemberId, Member] = {}
        # Own networks that trained it in this process. The folder holds no code.
        self.models: tuple[ModelSource, ...] = ()

    @classmethod
    def write(
        cls,
        folder: Path,
        plan: Plan,
        competition: Competition,
        folds: np.ndarray,
        *,
        device: str,
        parts: Sequence["Run"] = (),
    ) -> "Run":
        """Writes all but the members. run.json comes last: with it, the folder is a run."""
        write_atomically(folder / "data.npz", competition.to_bytes())
        content = io.BytesIO()
        np.savez_compressed(content, folds=folds)
        write_atomically(folder / "folds.npz", content.getvalue())
        versions = {name: metadata.version(name) for name in ("digit-recognizer", "torch", "numpy")}
        by_hand = bool(parts) and plan.recipe.name not in BLENDS
        recipes = [] if by_hand else [part.plan.recipe for part in parts]
        command = plan.command(competition.source, competition.reading, folder.name, recipes)
        record = {
            "format": FORMAT,
            "plan": asdict(plan),
            "data": {"source": competition.source, "fingerprint": competition.fingerprint},
            "parts": [part.name if by_hand else part.plan.recipe.name for part in parts],
            "command": "" if by_hand else command,
            "device": device,
            "versions": versions | {"python": platform.python_version()},
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        if (folder / "run.json").exists():
            earlier = cls(folder).record
            record |= {key: earlier[key] for key in ("device", "versions", "created")}
        write_json(folder / "run.json", record)
        return cls(folder)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except _UNREADABLE as error:
            mend = "Copy the run again, or train under another --run."
            if name != "run.json" and self._stored_command:
                mend = f"This command writes it again: {self.command}"
            raise UserError(f"{self.folder / name}: missing or damaged. {mend}") from error

    @property
    def is_named_blend(self) -> bool:
        return bool(self.parts) and self.plan.recipe.name in BLENDS

    @property
    def command(self) -> str:
        """What trains it in this version, where a recipe's name may have another meaning."""
        return self._whole.command if self._whole else self._command_for(self.name)

    def _command_for(self, name: str) -> str:
        if self.parts and not self.is_named_blend:
            names = self.record["parts"]
            blending = shlex.join(["digits", "blend", *names, "--run", name])
            return " && ".join([*map(Run._command_for, self.parts, names), blending])
        parts = [part.plan.recipe for part in self.parts]
        try:
            with np.load(self.folder / "data.npz", allow_pickle=False) as data:
                return self.plan.command(str(data["source"]), str(data["reading"]), name, parts)
        except _UNREADABLE:
            return self._stored_command

    @cached_property
    def competition(self) -> Competition:
        """The run's own copy of its data."""
        with self._reading("data.npz") as path:
            return Competition.from_file(path)

    @cached_property
    def labels(self) -> np.ndarray:
        with self._reading("data.npz") as path, np.load(path, allow_pickle=False) as archive:
            return archive["labels"]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each training row's fold, or -1 for rows that no member holds out."""
        with self._reading("folds.npz") as path, np.load(path, allow_pickle=False) as archive:
            return archive["folds"]

    def member_path(self, member: MemberId, suffix: str = "") -> Path:
        return self.folder / "members" / f"{member}{suffix}.safetensors"

    def _stamp(self, member: MemberId) -> str:
        """Another fold's or run's file in a member's place has seen the rows that score it."""
        settings = self.plan.recipe.settings().items()
        recipe = {key: value if isinstance(value, str) else float(value) for key, value in settings}
        identity = [recipe, self.plan.kind, self.plan.folds, self.plan.seed, self.fingerprint]
        text = json.dumps([*identity, *member], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def save(self, member: MemberId, trained: Member) -> None:
        self.member_path(member, ".tta").unlink(missing_ok=True)
        trained.save(self.member_path(member), self._stamp(member))

    def kept_tta(self, member: MemberId) -> np.ndarray | None:
        with contextlib.suppress(DamagedFileError):
            return read_arrays(self.member_path(member, ".tta"), self._stamp(member))[0]["test"]
        return None

    def keep_tta(self, member: MemberId, test: np.ndarray) -> None:
        with contextlib.suppress(UserError):  # a read-only run still predicts
            save_arrays(self.member_path(member, ".tta"), {"test": test}, {}, self._stamp(member))

    def missing(self, plan: Plan | None = None) -> list[MemberId]:
        """The members, of the run's plan or a larger one, that are not on disk or are damaged."""
        if self.parts:
            return [member for part in self.parts for member in part.missing()]
        wanted = (plan or self.plan).members
        for member in set(wanted) - set(self._members):
            with contextlib.suppress(DamagedFileError):
                self._members[member] = Member.read(self.member_path(member), self._stamp(member))
        return [member for member in wanted if member not in self._members]

    def require_finished(self) -> "Run":
        if missing := self.missing():
            if any((run.folder / DIVERGED).exists() for run, _ in self.sources):
                raise UserError(
                    f"{self.folder}: its loss turned NaN, so it cannot be finished. "
                    "Train with a lower rate, or give --run another run."
                )
            raise UserError(
                f"{self.folder}: {len(missing)} of its members, such as {missing[0]}, are not "
                f"trained yet or are damaged. This command finishes it: {self.command}"
            )
        return self

    def require_cross_validation(self) -> "Run":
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

    @property
    def sources(self) -> list[tuple["Run", float]]:
        """The trained runs behind this one, each with its share of the average."""
        shares = [(run, w / len(self.parts)) for part in self.parts for run, w in part.sources]
        return shares or [(self, 1.0)]

    @property
    def member_count(self) -> int:
        return sum(len(run.plan.members) for run, _ in self.sources)

    @property
    def seconds(self) -> float:
        """The cost of all members added up, however many ran side by side."""
        return sum(m.seconds for run, _ in self.sources for m in run.members.values())

    def oof_by_seed(self, *, tta: bool = False) -> np.ndarray:
        """Seeds × rows × classes: each row as seen by the members that never trained on it."""
        seeds = self.plan.seeds
        if self.parts:
            # Seeds that only some parts have are shared out, which keeps the mean exact.
            stacks = [part.oof_by_seed(tta=tta) for part in self.parts]
            return np.mean([(seeds * s[:seeds] + s[seeds:].sum(0)) / len(s) for s in stacks], 0)
        members = self.require_cross_validation().members
        classes = members[MemberId(0, 0)].oof.shape[1]
        stack = np.empty((seeds, len(self.folds), classes), np.float32)
        for (fold, repeat), member in members.items():
            stack[repeat, self.folds == fold] = member.oof_tta if tta else member.oof
        return stack

    @cached_property
    def oof(self) -> np.ndarray:
        """Rows × classes: the seeds' average, without TTA."""
        return self.oof_by_seed().mean(0)

    @property
    def oof_accuracy(self) -> Accuracy:
        return Accuracy.of(self.oof.argmax(1) == self.labels)

    def __repr__(self) -> str:
        from ..reporting.sentences import describe_run

        return describe_run(self)
