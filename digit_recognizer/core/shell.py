"""Commands that the product prints, to paste into cmd.exe, PowerShell or a POSIX shell."""

import os
import re
import shlex


def command_line(*words: str) -> str:
    # Windows takes forward slashes too, and no shell reads one as an escape.
    return " ".join(_quoted(word.replace(os.sep, "/")) for word in words)


def _quoted(word: str) -> str:
    if re.fullmatch(r"(--|[\w./])[\w./:=+-]*", word):
        return word
    # Double quotes are the only ones that cmd.exe knows, but the other shells act on these signs
    # inside them. No spelling suits all three then, and cmd.exe is left out.
    is_active = re.search(r'["“”„$`\\]', word) or ("!" in word and os.name != "nt")
    return shlex.quote(word) if is_active else f'"{word}"'
