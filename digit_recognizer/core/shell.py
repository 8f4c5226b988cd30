"""Commands that the product prints for a user to paste."""

import shlex


def command_line(*words: str) -> str:
    return shlex.join(words)
