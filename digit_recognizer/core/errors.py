"""Exceptions that mean "fix your input", as opposed to a bug."""


class UserError(Exception):
    """Its message names the file, the place, the cause and the fix. Commands exit with status 2."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result  # as JSON, where a part of the work succeeded


class DivergedError(UserError):
    """A training whose loss is no longer a number."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def is_out_of_memory(error: BaseException | None) -> bool:
    """On a GPU, where each library has its own words for it; also behind another error."""
    if error is None:
        return False
    words = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return any(word in str(error) for word in words) or is_out_of_memory(error.__context__)
