"""Nothing that is stale or damaged is taken for a user's present code or module."""

import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from package_worlds import FEDERATED
from torch import nn

import starling
from starling import _declarations
from starling._code import _libraries
from starling._code._fingerprint import fingerprint

pytestmark = pytest.mark.usefixtures("program")

HEADER = """
import argparse, collections, contextlib, dataclasses, decimal, enum, functools, logging, math
import operator, os, pathlib, random, re, sys, types, typing
import numpy as np, pandas as pd, torch, starling
"""
HELPER = "import os\ndef get(): return VALUE\ndef unused(): return os.environ['HOME']\n"

# Each depends on VALUE, in the code or in the helper.
DEPENDENCIES = {
    "import in a hook": "def hook():\n import helper\n return helper.get()",
    "from-import in a hook": "def hook():\n from helper import get as g, get\n return g()",
    "dotted import": "def hook():\n import parts.inner\n return parts.inner.get()",
    "dotted import, renamed": "def hook():\n import parts.inner as i\n return i.get()",
    "relative import": "from parts import hook",
    "import for a lambda": "def hook():\n import helper\n return (lambda: helper.get())()",
    "optional import": "def hook():\n try: import absent as h\n"
    " except ImportError: import helper as h\n return h.get()",
    "module as a value": "import parts.plain\nM = [parts.plain]\nhook = lambda: M[0].get()",
    "getattr": "from parts import plain\nhook = lambda: getattr(plain, 'g' + 'et')()",
    "cached_property": "class A:\n @functools.cached_property\n def x(self): return VALUE\n"
    "hook = lambda: A().x",
    "function's attribute": "def hook(): return hook.x\nhook.x = VALUE",
    "decorator": "@contextlib.contextmanager\ndef f(): yield VALUE\nhook = lambda: f()",
    "no_grad": "@torch.no_grad()\ndef hook(): return VALUE",
    "own pickling": "class A:\n def __getstate__(self): return {}\na = A(); a.x = VALUE\n"
    "hook = lambda: a.x",
    "inherited slots": "class A: __slots__ = ('x',)\nclass B(A): __slots__ = ('y',)\n"
    "b = B(); b.x = VALUE\nhook = lambda: b.x",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass A:\n x: int | None = VALUE\n"
    " out: pathlib.Path = pathlib.Path('a')\na = A()\nhook = lambda: a.x",
    "enum's method": "class A(enum.Enum):\n X = 0\n def f(self): return VALUE\nx = A.X\n"
    "hook = lambda: x.f()",
    "named tuple's method": "class A(typing.NamedTuple):\n x: int\n def f(self): return VALUE\n"
    "a = A(0)\nhook = lambda: a.f()",
    "generic": "T = typing.TypeVar('T')\nclass A(typing.Generic[T]): x = VALUE\nhook = lambda: A.x",
} | {
    value: f"x = {value}\nhook = lambda: print(x, math.pi, np.sqrt, torch.relu, file=sys.stderr)"
    for value in (
        "pd.DataFrame({'a': [VALUE], 'b': ['text']})",
        "pd.DataFrame({'a': ['VALUE']})",
        "pd.Series([0], index=[VALUE])",
        "collections.deque([VALUE])",
        "collections.deque(maxlen=VALUE)",
        "collections.defaultdict(lambda: VALUE)",
        "{'a', 'b', 'VALUE', ('c', frozenset('def'))}",
        "{'a': VALUE}.get",
        "bytearray([VALUE])",
        "decimal.Decimal(VALUE)",
        "re.compile('VALUE')",
        "operator.itemgetter(VALUE)",
        "functools.partial(max, VALUE)",
        "functools.cache(lambda: VALUE)",
        "argparse.Namespace(a=VALUE, log=logging.getLogger('a'))",
        "dataclasses.make_dataclass('A', [('x', int, VALUE)])",
        "random.Random(VALUE)",
        "np.random.default_rng(VALUE)",
        "np.ma.masked_equal([1, 2], VALUE)",
        "np.poly1d([VALUE])",
        "torch.tensor(2**60 + VALUE)",
        "torch.tensor([VALUE], dtype=torch.bfloat16)",
        "torch.nn.Dropout(VALUE / 10)",
        "torch.nn.functional.dropout if VALUE == 1 else torch.nn.functional.max_pool2d",
        "starling.op(lambda a: a * VALUE)",
    )
}


@pytest.fixture
def fingerprint_of(monkeypatch, tmp_path):
    """Loads code and its helpers afresh, and fingerprints its `hook`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "parts").mkdir()

    def load(code, value="1"):
        files = {
            "helper.py": HELPER,
            "parts/inner.py": HELPER,
            "parts/plain.py": "def get(): return VALUE",
            "parts/__init__.py": "def hook():\n from .inner import get\n return get()",
        }
        for name, content in files.items():
            Path(name).write_text(content.replace("VALUE", value))
        importlib.invalidate_caches()
        scope = {"__name__": "notebook"}
        try:
            exec(HEADER + code.replace("VALUE", value), scope)
            return fingerprint(scope["hook"])
        finally:
            for name in ("helper", "parts", "parts.inner", "parts.plain"):
                sys.modules.pop(name, None)

    return load


@pytest.mark.parametrize("name", DEPENDENCIES)
def test_an_edit_changes_the_fingerprint_and_nothing_else_does(name, fingerprint_of):
    first, again, edited = (fingerprint_of(DEPENDENCIES[name], value) for value in "112")
    assert first.unseen_input == ""
    assert first == again and first.digest != edited.digest


def test_a_fingerprint_is_the_same_in_another_process():
    values = [name for name in DEPENDENCIES if "VALUE" in name]
    script = f"{HEADER}x = [{', '.join(values).replace('VALUE', '1')}]\n"
    script += "print(starling._code._fingerprint.fingerprint(lambda: x))"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-B", "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("hook = lambda: open('a').read()", "open,"),
        ("hook = lambda: np.loadtxt('a')", "numpy.loadtxt"),
        ("hook = lambda: torch.load('a')", "torch.load"),
        ("from pandas import read_csv as r\nhook = lambda: r('a')", "read_csv"),
        ("p = pathlib.Path('a')\nhook = lambda: p.read_text()", "Path.read_text"),
        ("hook = lambda: os.environ['A']", "os.environ"),
        ("from os import environ\nhook = lambda: environ['A']", "Environ"),
        ("def hook():\n import importlib\n return importlib.import_module('a')", "import_module"),
        ("hook = lambda: globals()['a']", "globals"),
        ("hook = lambda: eval('a')", "eval"),
        ("hook = lambda: random.random()", "self.random"),
        ("hook = lambda: np.random.rand()", "self.random"),
        ("x = (n for n in range(3))\nhook = lambda: next(x)", "a generator"),
        ("import helper\nhook = lambda: helper.unused()", "os.environ"),
    ],
)
def test_what_cannot_be_followed_is_named(code, named, fingerprint_of):
    first, again = fingerprint_of(code), fingerprint_of(code)
    assert named in first.unseen_input and first == again


def test_an_installed_helper_counts_by_its_files(fingerprint_of, monkeypatch, tmp_path):
    monkeypatch.setattr(_libraries, "_PLACES", (*_libraries._PLACES, str(tmp_path)))
    digests = set()
    for value in "112":
        _libraries.edition_of.cache_clear()
        digests.add(fingerprint_of(DEPENDENCIES["import in a hook"], value).digest)
    assert len(digests) == 2


def test_every_strategy_of_the_manual_can_be_resumed():
    for path in (Path(__file__).parents[3] / "docs/python").glob("*.py"):
        if "@starling.strategy" in path.read_text():
            importlib.import_module(path.stem)
    manual = [
        each
        for each in _declarations.declared.values()
        if "docs/python" in getattr(sys.modules.get(each.source.__module__), "__file__", "")
    ]
    assert manual and {each.fingerprint().unseen_input for each in manual} == {""}


def test_resuming_notices_an_edit_to_a_module_that_a_hook_imports(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)

    @starling.strategy("importing")
    class Importing(starling.Client):
        async def fit(self, round):
            from penalties import penalty

            return await round.train(l2=penalty())

    def resumed(penalty):
        Path("penalties.py").write_text(f"def penalty(): return {penalty}")
        sys.modules.pop("penalties", None)
        return starling.run(FEDERATED | {"strategy": "importing"}, out="out", resume=True)

    assert resumed(0.0).summary.equals(resumed(0.0).summary)
    with pytest.raises(starling.ConfigError, match="has changed, .* Python code of importing"):
        resumed(0.25)


def test_a_strategy_that_reads_a_file_runs_but_is_never_resumed():
    @starling.strategy("reading")
    class Reading(starling.Client):
        async def fit(self, round):
            return await round.train(l2=float(Path("penalty").read_text()))

    Path("penalty").write_text("0.1")
    for strategy in ("fedavg", "fedavg", "reading"):
        starling.run(FEDERATED | {"strategy": strategy}, out=strategy, resume=True)
    with pytest.raises(starling.ConfigError, match="cannot resume, .* reading uses Path.read_text"):
        starling.run(FEDERATED | {"strategy": "reading"}, out="reading", resume=True)


def test_a_saved_module_is_refused_if_any_member_is_damaged():
    path = Path("modèle.pt2")
    starling.export(nn.Sequential(nn.Flatten(), nn.Linear(8, 3)), torch.zeros(2, 8), path)
    config = FEDERATED | {"model": {"name": "exported", "path": path}}
    assert "valid" in starling.check(config)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.file_size]
    assert len(members) > 5
    for member in members:
        # A member's bytes follow a header of 30 bytes, its name and its padding.
        at = member.header_offset + 30
        at += sum(int.from_bytes(whole[at - back :][:2], "little") for back in (4, 2))
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with pytest.raises(starling.ConfigError, match="damaged"):
            starling.check(config)
