"""The `digits` command."""

import click

from .stages import (
    blend,
    compare,
    config,
    data,
    eda,
    evaluate_cv,
    predict,
    recipes,
    run,
    submit,
    train,
    train_cv,
)

_STAGES = [run, config, data, eda, train, predict, train_cv, evaluate_cv]
_STAGES += [recipes, compare, blend, submit]


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    commands=[stage.command for stage in _STAGES],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="digit-recognizer")
def digits() -> None:
    """From Kaggle's train.csv to an honest submission. Try: digits run --data demo"""
