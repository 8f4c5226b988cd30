import click

from .command import Stage


@click.command("recipes", cls=Stage)
def command() -> list[dict]:
    """List the recipes, with their size on MNIST and their purpose."""
    from ..reporting.sentences import table
    from ..training.classifier import Classifier
    from ..training.named_recipes import BLENDS, PURPOSES, RECIPES

    rows = [["recipe", "parameters", "epochs", "for"]]
    listed: list[dict] = []
    for name, recipe in RECIPES.items():
        size = sum(p.numel() for p in Classifier(recipe, (1, 28, 28), 10).parameters())
        rows.append([name, f"{size:10,}", f"{recipe.epochs:6}", PURPOSES[name]])
        settings = {key: value for key, value in vars(recipe).items() if key != "name"}
        listed.append(
            {"name": name, "parameters": size, "purpose": PURPOSES[name], "settings": settings}
        )
    for name, parts in BLENDS.items():
        size = sum(entry["parameters"] for entry in listed if entry["name"] in parts)
        purpose = f"The highest score: a blend of {', '.join(parts)}"
        rows.append([name, f"{size:10,}", "", purpose])
        listed.append(
            {"name": name, "parameters": size, "purpose": purpose, "settings": {}, "parts": parts}
        )
    print(f"{table(rows)}\n--recipe NAME picks one, and --json shows all its settings.")
    return listed
