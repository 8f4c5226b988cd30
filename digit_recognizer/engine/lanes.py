"""Members side by side on GPUs, in this one process: each has a lane, and they take turns.

In its turn a member queues a few steps in its lane's stream. While the card works them off, the
others have their turns. A member's numbers do not depend on which others run beside it.
"""

import gc
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ..core import is_fast_gpu
from ..core.errors import UserError, is_out_of_memory
from ..core.progress import Advance, note
from ..core.turns import Turns
from ..learners.isolation import RandomStates, isolated

Task = tuple[Any, Callable[[Advance], Turns]]  # a key, and the work
MOST_A_CARD = 32  # torch has so many streams, and then hands out the same ones again


def cards_of(device: str) -> list[str]:
    """Plain `cuda` means all of them."""
    if ":" in device or not is_fast_gpu(device):
        return [device]
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def free_memory(card: str) -> int:
    held = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + held


class Lane:
    def __init__(self, card: str) -> None:
        self.card, self.stream = card, torch.cuda.Stream(card)

    def is_idle(self) -> bool:
        return self.stream.query()

    def entered(self) -> Any:
        """Within it, `cuda` is this lane's card."""
        return torch.cuda.stream(self.stream)


def lanes_on(device: str, count: int) -> list[Lane]:
    return [Lane(card) for card in (cards_of(device) * MOST_A_CARD)[:count]]


class _Member:
    """A task under way. Between its turns it keeps its own random generators."""

    def __init__(self, task: Task, lane: Lane, advance: Advance) -> None:
        self.task, self.lane, self.states = task, lane, RandomStates(lane.card)
        self.done = done = [0]

        def counted(amount: int) -> None:
            done[0] += amount
            advance(amount)

        self.turns = task[1](counted)

    @contextmanager
    def turn(self) -> Iterator[Turns]:
        callers = RandomStates(self.lane.card)
        self.states.restore()
        try:
            with self.lane.entered():
                yield self.turns
        finally:
            self.states = RandomStates(self.lane.card)
            callers.restore()

    def go_on(self) -> tuple[str, Any]:
        with self.turn() as turns:
            try:
                return "paused", next(turns)
            except StopIteration as end:
                return "ended", end.value
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                return "out of memory", None


class _Road:
    """The lanes, of which there are fewer each time that a card runs out of memory."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.free, self.running = deque(lanes), list[_Member]()
        self.down_to_one = set[str]()

    def narrow(self, lane: Lane) -> None:
        """Its card keeps the lanes that are in use; or else one, for a last try; or else none."""
        card = lane.card
        self.free = deque(other for other in self.free if other.card != card)
        kept = sum(member.lane.card == card for member in self.running)
        if not kept and card not in self.down_to_one:
            self.down_to_one.add(card)
            self.free.append(lane)
            kept = 1
        if not (self.free or self.running):
            raise UserError(
                f"{card} has too little free memory for even one model. Close what else uses it, "
                "--set a smaller batch_size or size, or give --device cpu. "
                "Finished models are kept."
            )
        note(f"{card} ran out of memory, so it goes on with {kept} at a time.")
        gc.collect()
        torch.cuda.empty_cache()


def run_in_lanes(
    tasks: Iterable[Task], lanes: Sequence[Lane], advance: Advance
) -> Generator[tuple[Any, Any]]:
    """Yields each result as it ends. A task that runs out of memory starts again, beside fewer."""
    waiting, again, road = iter(tasks), deque[Task](), _Road(lanes)
    # Each member's own `isolated` then finds, and leaves, the same settings in any order.
    with isolated(0, lanes[0].card):
        try:
            while True:
                # One at a time, so that those under way get more steps in between.
                if road.free and (task := again.popleft() if again else next(waiting, None)):
                    road.running.append(_Member(task, road.free.popleft(), advance))
                if not road.running:
                    return
                if not (ready := [member for member in road.running if member.lane.is_idle()]):
                    time.sleep(0.0002)
                for member in ready:
                    state, result = member.go_on()
                    if state == "ended":
                        road.running.remove(member)
                        road.free.append(member.lane)
                        yield member.task[0], result
                    elif state == "out of memory":
                        road.running.remove(member)
                        again.append(member.task)
                        advance(-member.done[0])
                        road.narrow(member.lane)
        finally:
            for member in road.running:
                with member.turn() as turns:
                    turns.close()
