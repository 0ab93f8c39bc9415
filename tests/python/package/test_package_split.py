"""Strategies and ops that are written in Python work in a run that is split over MPI ranks."""

import subprocess
import sys

import pytest
from conftest import ROOT, tables

FEDERATED = {"contacts": "star", "stop": {"rounds": 3}}
WORLDS = {
    "cautious": {"strategy": "cautious", "contacts": "random-pairs", "stop": {"time": "10min"}},
    "robust": {"strategy": {"name": "by-loss", "aggregator": "clipped-mean"}, **FEDERATED},
}


@pytest.mark.parametrize("plugin", WORLDS)
def test_other_ranks_get_the_ops_that_the_leader_traced(plugin, program, tmp_path, mpirun):
    config = program.config(data="synthetic", devices={"count": 24}, **WORLDS[plugin])
    run = [sys.executable, "-m", "starling", "run", config, "--no-report"]
    run += ["--plugin", ROOT / f"docs/python/{plugin}.py"]
    subprocess.run([*run, "--out=whole"], check=True)
    subprocess.run([*mpirun(2), *run, "--out=split", "--split"], check=True)
    assert tables(tmp_path / "split") == tables(tmp_path / "whole")
    assert b'"ranks": 2' in next(tmp_path.glob("split/runs/*/manifest.json")).read_bytes()
