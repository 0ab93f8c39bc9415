"""The notes that come with results, and files that no call or command may destroy."""

from pathlib import Path

import pytest
import torch
from conftest import RELEASES
from package_worlds import FEDERATED, WALKING

import starling

pytestmark = pytest.mark.usefixtures("program")


def test_results_have_each_runs_warnings_and_assumptions():
    Path("trace.csv").write_text("a,b,start,end\n0,1,0,10\n1,1,5,9\n1,2,20,30\n")
    config = WALKING | {"contacts": {"kind": "trace", "path": "trace.csv"}, "devices": {"count": 3}}
    results = starling.run(config | {"sweep": {"seed": [0, 1]}}, out="out")
    for notes in (results.notes, starling.load("out").notes):
        for kind, words in (("warning", "trace.csv"), ("assumption", "how long each contact")):
            found = notes[(notes.kind == kind) & notes.text.str.contains(words)]
            assert list(found.run) == list(results.summary.run)


def test_a_releases_results_load_and_say_what_they_are():
    for release in RELEASES:
        results = starling.load(release / "finished")
        assert len(results.summary) > 2 and results.notes.empty
        assert "CHANGELOG.md" in repr(results)


def test_a_modules_score_cannot_take_the_place_of_epsilon():
    class Scored(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.out = torch.nn.Linear(4, 1)

        def forward(self, x, y):
            loss = (self.out(x)[:, 0] - y.flatten()).square().mean()
            return loss, {"epsilon": 0 * loss}

    x = torch.randn(60, 4)
    config = FEDERATED | {"data": {"train": (x, x.sum(1))}, "task": "custom", "model": Scored()}
    with pytest.raises(starling.ConfigError, match="'epsilon' needs another name"):
        starling.run(config)


def test_writing_contacts_spares_the_config_and_its_trace(program):
    trace = "a,b,start,end\n0,1,0,10\n"
    Path("trace.csv").write_text(trace)
    config = program.config(contacts={"kind": "trace", "path": "trace.csv"})
    for name in ("trace.csv", config):
        assert "input" in program("contacts", config, "--out", name, "--force", status=2).stderr
    assert Path("trace.csv").read_text() == trace
