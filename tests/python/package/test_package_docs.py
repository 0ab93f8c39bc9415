"""The manual's Python runs as it is printed, and so does the tutorial."""

import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import nbclient
import nbformat
import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")


def blocks(page):
    return re.findall("```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_page(page, **names):
    for block in blocks(page):
        exec(block, names)
    return names


def test_the_tutorial_goes_from_a_module_to_a_figure(tmp_path):
    notebook = nbformat.read(ROOT / "docs/python/tutorial.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert any("image/png" in each for each in shown) and Path("tutorial.png").exists()
    assert shown[-1]["text/html"].startswith("<iframe") and "vote" in shown[-1]["text/html"]
    assert "100% of 12 runs" in "".join(output.get("text", "") for output in outputs)
    summary = starling.load("results/tutorial-2").summary
    accuracy = summary.groupby(["data.partition.labels", "strategy.name"]).accuracy.mean()
    # The text says so.
    assert accuracy[10, "vote"] > accuracy[10, "fedavg"] - 0.03 > 0.7
    assert accuracy[3, "vote"] < accuracy[3, "fedavg"] - 0.05


def test_the_readme():
    Path("configs").symlink_to(ROOT / "configs")
    assert run_page("README.md")["results"].summary.accuracy[0] > 0.75


def test_the_page_on_the_package():
    assert run_page("docs/python.md")["results"].summary.accuracy[0] > 0.8


def test_the_page_on_flower():
    def split(count):
        """Rows as Flower Datasets gives them, of images that are as bright as their label."""
        pixels = [np.full((8, 8), 255 * (row % 2), np.uint8) for row in range(count)]
        return [{"image": Image.fromarray(p), "label": row % 2} for row, p in enumerate(pixels)]

    fds = SimpleNamespace(
        load_partition=lambda client: split(200 + client), load_split=lambda _: split(20)
    )
    names = run_page(
        "docs/from-flower.md",
        starling=starling,
        fds=fds,
        Net=lambda: nn.Sequential(nn.Conv2d(1, 2, 8), nn.Flatten()),
    )
    assert names["results"].summary.accuracy[0] == 1


@pytest.mark.parametrize("page", ["python-strategies", "python-losses"])
def test_the_pages_on_strategies_quote_the_tested_examples(page):
    sources = "".join(path.read_text() for path in (ROOT / "docs/python").glob("*.py"))
    quoted = blocks(f"docs/{page}.md")
    assert quoted and [block for block in quoted if block not in sources] == []


def test_everything_public_has_a_docstring():
    things = {name: getattr(starling, name) for name in starling.__all__}
    for name, kind in list(things.items()):
        for member, value in inspect.getmembers(kind) if inspect.isclass(kind) else ():
            if member[0] != "_" and (inspect.isfunction(value) or isinstance(value, property)):
                things[f"{name}.{member}"] = value
    assert "Device.train" in things and [name for name in things if not things[name].__doc__] == []
