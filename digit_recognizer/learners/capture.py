"""A step as a CUDA graph: recorded once, and then launched as a whole, with no Python in between.

A graph repeats the kernels and nothing else. So a step is first watched, and stays as it is if it
reads a number back from the card, draws one on the host or changes a Python value.
"""

import contextlib
import gc
import pickle
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.errors import first_line, is_out_of_memory
from ..core.progress import note
from .isolation import RandomStates, generator_of
from .source_hash import source_hash

_BOOKKEEPING = set(vars(nn.Module()))
_broken: list[torch.cuda.CUDAGraph] = []  # torch's allocator may still refer to these


@cache
def _say_once(obstacle: str) -> None:
    note(f"The network or loss {obstacle}, so it trains step by step, which is slower on a GPU.")


def _host_draws() -> list[bytes]:
    python, numpy, own = RandomStates("cpu").on_host
    return list(map(pickle.dumps, [python, numpy, own.numpy()]))


def python_state(own: Sequence[object]) -> object:
    """All that a user's network and loss could remember outside the card's memory."""
    modules = [m for thing in own if isinstance(thing, nn.Module) for m in thing.modules()]
    theirs = [m for m in modules if not type(m).__module__.startswith("torch.")]
    values = [{k: v for k, v in vars(m).items() if k not in _BOOKKEEPING} for m in theirs]
    others = [thing for thing in own if not isinstance(thing, nn.Module)]
    tensors = [t for m in modules for t in (*m.buffers(False), *m.parameters(False))]
    try:
        digests = list(map(source_hash, [*dict.fromkeys(map(type, theirs)), *others, values]))
    except Exception:  # what cannot be read may have changed
        return object()
    return digests, repr(own), [(t.data_ptr(), t.requires_grad) for t in tensors]


class Captured:
    """Called as `step` is, with tensors of unchanging shapes. `own` is the user's code in it."""

    def __init__(self, step: Callable[..., Sequence[Tensor]], own: Sequence[object]) -> None:
        self.step, self.own = step, own
        self.graph: torch.cuda.CUDAGraph | None = None
        self.given: list[Tensor] = []
        self.found: Sequence[Tensor] = ()
        self.calls, self.obstacle = 0, ""

    def __call__(self, *given: Tensor) -> Sequence[Tensor]:
        if self.obstacle:
            return self.step(*given)
        self.given = self.given or list(map(torch.empty_like, given))
        for place, tensor in zip(self.given, given, strict=True):
            place.copy_(tensor)
        self.calls += 1
        if self.calls == 1:  # it chooses kernels, and may set things up
            return self.step(*self.given)
        if self.calls == 2:
            return self._watched()
        if not (graph := self.graph or self._capture()):
            return self.step(*given)
        graph.replay()
        return [tensor.clone() for tensor in self.found]

    def _state(self) -> object:
        return python_state(self.own) if self.own else None

    def _give_up(self, obstacle: str) -> None:
        self.obstacle = obstacle
        _say_once(obstacle)

    def _watched(self) -> Sequence[Tensor]:
        self.state, drawn, mode = self._state(), _host_draws(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                found = self.step(*self.given)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        if waits := [own for own in caught if "called a synchronizing" in str(own.message)]:
            place = f"{Path(waits[0].filename).name}, line {waits[0].lineno}"
            self._give_up(f"moves numbers between the card and Python ({place})")
        elif _host_draws() != drawn:
            self._give_up("draws random numbers outside the card")
        self.check()
        return found

    def check(self) -> None:
        """Also between epochs, when a network is told of them by `train` and `eval`."""
        if self.calls > 1 and not self.obstacle and self._state() != self.state:
            self._give_up("changes Python values as it trains")

    def _record(self) -> torch.cuda.CUDAGraph:
        # Not `torch.cuda.graph`, which would wait for all members and empty the cache each time.
        graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()

        def end() -> None:
            try:
                graph.capture_end()
            except RuntimeError:
                # torch leaves its allocator recording, and it would never free memory again.
                _broken.append(graph)
                with contextlib.suppress(AttributeError, RuntimeError):
                    torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
                raise

        with contextlib.ExitStack() as stack:
            if gc.isenabled():  # freeing any other graph would spoil this one
                gc.disable()
                stack.callback(gc.enable)
            graph.capture_begin(pool, capture_error_mode="thread_local")
            stack.callback(end)
            self.found = self.step(*self.given)
        return graph

    def _capture(self) -> torch.cuda.CUDAGraph | None:
        generator, (free, total) = generator_of("cuda"), torch.cuda.mem_get_info()
        before = generator.clone_state()
        for is_short in dict.fromkeys([free < total / 2, True]):
            if is_short:
                torch.cuda.empty_cache()  # which torch cannot do while it records
            try:
                self.graph = self._record()
                break
            except Exception as error:
                generator.graphsafe_set_state(before.clone_state())
                if not is_out_of_memory(error):
                    self._give_up(f"cannot be recorded ({first_line(error.__context__ or error)})")
                    break
                if is_short:
                    raise
        return self.graph

    def close(self) -> None:
        """Now, and not when the collector comes by: that frees what the lane's next graph uses."""
        torch.cuda.current_stream().synchronize()
        del self.step, self.graph, self.found, self.given
