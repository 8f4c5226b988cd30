"""Work that pauses whenever it would wait for a GPU, so that other work can take a turn."""

from collections.abc import Generator

type Turns[Result] = Generator[None, None, Result]


def to_the_end[Result](work: Turns[Result]) -> Result:
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
