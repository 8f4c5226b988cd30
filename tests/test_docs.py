"""The docs' examples and the notebook, run with shrunken recipes."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from support import ROOT, TINY_SETTINGS, digits, real_digits, write_competition, write_csv

from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.recipe import Recipe

pytestmark = pytest.mark.usefixtures("undrawn")

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def shrunken(monkeypatch):
    write_competition("data")
    for name in ("quick", "standard", "onecycle-cnn"):
        monkeypatch.setitem(RECIPES, name, RECIPES[name].changed(TINY_SETTINGS | {"epochs": 1}))


@pytest.mark.parametrize("source", [b for page in PAGES for b in blocks(page, "python")])
def test_python_examples(shrunken, capsys, source):
    exec(source, {"__name__": "__main__"})
    assert re.search(r"\d", capsys.readouterr().out)


def test_the_tutorial(shrunken):
    # Its first block is `digits run`, with which the second day begins too.
    for line in "".join(blocks(ROOT / "docs/tutorial.md", "sh")[1:]).splitlines():
        digits(*shlex.split(line)[1:])
    assert len(pd.read_csv("submission_cv.csv")) == 60


def test_the_second_day(shrunken):
    pixels, labels = real_digits()
    write_csv(
        "optdigits.csv", ["label", *(f"p{i}" for i in range(784))], np.c_[labels, pixels][400:450]
    )
    write_csv("corrections.csv", ["id", "label"], [(1, (labels[0] + 1) % 10)])
    for name, rows in (("oof", 300), ("test", 60)):
        table = pd.DataFrame(
            np.random.default_rng(0).dirichlet(np.ones(10), rows), range(1, rows + 1)
        )
        table.to_csv(f"knn_{name}.csv", index_label="id")
    for line in "".join(blocks(ROOT / "docs/day-two.md", "sh")).splitlines():
        digits(*shlex.split(line)[1:])
    left = {run["run"] for run in digits("runs", "--json").json}
    assert left == {"first", "extra", "pseudo", "relabelled", "final"}


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            file = page.parent / (target or page.name)
            assert file.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_notebook_finds_the_project_by_a_file_that_it_has():
    (mark,) = re.findall(
        r"digit_recognizer/\w+\.py", (ROOT / "notebooks/kaggle.ipynb").read_text("utf-8")
    )
    assert (ROOT / mark).is_file()


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    section = page.partition("\n## Settings")[2].partition("\n## ")[0]
    assert [f.name for f in fields(Recipe) if f"`{f.name}`" not in section] == ["model", "name"]


def test_the_notebook_goes_from_a_read_only_input_to_a_submission():
    folder = write_competition("input/digit-recognizer", key=False)
    folder.chmod(0o555)
    Path("working").mkdir()
    shrink = f"""
from digit_recognizer.core.named_recipes import RECIPES
RECIPES["standard"] = RECIPES["standard"].changed({TINY_SETTINGS})
"""
    cell_model_in_workers = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, classes):
        super().__init__(nn.Flatten(), nn.LazyLinear(classes))

dr.compare(run, dr.cross_validate(data, model=Net, jobs=2, device="cpu"))
"""
    notebook = nbformat.read(ROOT / "notebooks/kaggle.ipynb", 4)
    first, last = map(nbformat.v4.new_code_cell, (shrink, cell_model_in_workers))
    notebook.cells = [first, *notebook.cells, last]
    NotebookClient(notebook, timeout=180, resources={"metadata": {"path": "working"}}).execute()

    assert pd.read_csv("working/submission.csv").ImageId.tolist() == list(range(1, 61))
    assert "Is it real?" in last.outputs[-1].data["text/plain"]
    assert "<img" in last.outputs[-1].data["text/html"]
    shown = {cell.id: cell.outputs[-1].data for cell in notebook.cells[-6:-2] if "outputs" in cell}
    assert "suggested" in shown["suspects"]["text/html"]
    assert shown["predict"]["text/plain"].count(",") == 9
    assert len(list(folder.iterdir())) == 3
