"""The public headers keep their bounds, and the manual's code is the code that is tested."""

import re
from collections import Counter

from conftest import ROOT

FOLDERS = ("sim", "models", "devices", "experiments")
HEADERS = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.h")
}
PUBLIC = {name for name, text in HEADERS.items() if text.startswith("// Public API.\n")}
MANUAL = (ROOT / "docs/extending.md").read_text()


def included_by(text):
    found = set()
    waiting = [text]
    while waiting:
        names = set(re.findall(r'#include "(.+)"', waiting.pop())) & HEADERS.keys() - found
        found |= names
        waiting += [HEADERS[name] for name in names]
    return found


def test_the_strategy_api_never_includes_the_simulator():
    simulator = (
        "devices/runtime/",
        "experiments/run/",
        "sim/engine/scheduler",
        "sim/network/network",
    )
    files = [*(ROOT / "devices/api").rglob("*.*"), *(ROOT / "devices/testing").iterdir()]
    assert any(
        name.startswith(simulator) for name in included_by(HEADERS["experiments/run/world.h"])
    )
    for path in [*files, ROOT / "experiments/plugin.h"]:
        assert not [name for name in included_by(path.read_text()) if name.startswith(simulator)]


def test_no_include_points_upwards_within_a_layer():
    orders = {
        "models": "codecs data spec scoring training program ops privacy torch backend",
        "devices": "messaging api federation stages privacy strategies runtime testing",
    }
    for layer, order in orders.items():
        place = order.split().index
        for path in (ROOT / layer).glob("*/**/*.[hc]*"):
            own = path.relative_to(ROOT / layer).parts[0]
            for other in re.findall(rf'#include "{layer}/(\w+)/', path.read_text()):
                assert place(other) <= place(own), (path, other)


def test_no_folder_of_sources_is_too_large_to_take_in():
    kinds = {".h", ".cpp", ".py"}
    sources = [path for top in (*FOLDERS, "tools", "tests") for path in (ROOT / top).rglob("*")]
    counts = Counter(path.parent for path in sources if path.suffix in kinds)
    assert {folder: count for folder, count in counts.items() if count > 25} == {}


def test_the_examples_are_short_and_include_only_public_headers():
    sources = list((ROOT / "docs/example").glob("*.cpp"))
    assert sources
    for path in sources:
        assert len(path.read_text().splitlines()) < 60, path
        assert set(re.findall(r'#include "(.+)"', path.read_text())) <= PUBLIC | {
            "tools/starling.h"
        }


def test_the_manual_quotes_the_examples():
    def lines_of(code):
        return "\n".join(line.strip() for line in code.strip().splitlines())

    sources = [lines_of(path.read_text()) for path in (ROOT / "docs/example").glob("*.cpp")]
    quotes = re.findall(r"```cpp\n(.*?)```", MANUAL, re.DOTALL)
    assert quotes
    for quote in quotes:
        assert any(lines_of(quote) in source for source in sources), quote


def test_the_manual_names_every_public_header():
    assert not [name for name in PUBLIC if f"(../{name})" not in MANUAL]
