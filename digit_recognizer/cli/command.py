"""What every command does alike: --json, --verbose, messages and exit status."""

import atexit
import contextlib
import gc
import io
import json
import sys
from typing import Any

import click

from ..core import VERBOSE
from ..core.errors import UserError
from ..kaggle import KaggleError


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # which timm imports, and which would then print "leaks"
        gc.freeze()


class _PlainSigns(io.TextIOWrapper):
    """What reads a pipe on Windows guesses its code page, and only ASCII is the same in all."""

    signs = str.maketrans({"×": "x", "…": "...", "±": "+/-", "−": "-", "–": "-"})

    def write(self, text: str) -> int:
        return super().write(text.translate(self.signs))


def _spell_plainly_in_pipes() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            setattr(sys, name, _PlainSigns(stream.buffer, "utf-8", "replace", line_buffering=True))


class Stage(click.Command):
    """Its function prints the result in words, and returns it as a JSON value."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings["help_option_names"] = ["-h", "--help"]
        help_text = "Print the result as one JSON value; all else goes to stderr."
        self.params.append(click.Option(["--json", "as_json"], is_flag=True, help=help_text))
        help_text = "Also print the details: p-values, tests, each fold's score."
        self.params.append(click.Option(["--verbose", "-v"], is_flag=True, help=help_text))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if sys.platform == "win32":
            _spell_plainly_in_pipes()
        given = [word.partition("=")[0] for word in args]
        for option in self.params:
            if not option.multiple and sum(map(given.count, option.opts)) > 1:
                click.echo(f"{option.opts[-1]} is given more than once; the last counts.", err=True)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        as_json = ctx.params.pop("as_json")
        # Importing torch and matplotlib makes a million lasting objects. Searching them for
        # cycles, again and again and once more at exit, would take a fifth of a short command.
        gc.set_threshold(200_000)
        atexit.register(_skip_the_last_collection)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace", line_buffering=True)
        try:
            with (
                VERBOSE.set(ctx.params.pop("verbose")),
                contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext(),
            ):
                result = super().invoke(ctx)
        except UserError as error:
            if as_json and error.result:
                click.echo(json.dumps(error.result, allow_nan=False))
            click.echo(str(error), err=True)
            ctx.exit(2)
        except KaggleError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished work is kept: the same command goes on.", err=True)
            ctx.exit(1)
        if as_json:
            click.echo(json.dumps(result, allow_nan=False))
