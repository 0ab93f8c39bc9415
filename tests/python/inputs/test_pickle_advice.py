"""The command that a refusal advises turns a pickle into a table that reads."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import PROGRAM, rows

PERIODS = {"duration": 9, "finish_time": 9, "active": [0, 6], "inactive": [2, 9]}
SPEEDS = {"count": 2, "step_time": {"file": "FILE", "column": "computation", "unit": "s"}}


@pytest.mark.parametrize(
    ("content", "keys", "table", "column", "expected"),
    [
        (
            {2: {"computation": 2.0}, 1: {"computation": 7.0}},
            {"devices": SPEEDS},
            "profiles.csv",
            "step_time_s",
            ["7", "2"],
        ),
        ({"computation": [7, 2]}, {"devices": SPEEDS}, "profiles.csv", "step_time_s", ["7", "2"]),
        (
            {1: PERIODS, 2: PERIODS | {"active": [0], "inactive": [8]}},
            {"devices": {"count": 2}, "availability": {"kind": "trace", "path": "FILE"}},
            "activity.csv",
            "offline_s",
            ["4", "1"],
        ),
    ],
)
def test_advice_works(tmp_path, content, keys, table, column, expected):
    def run(file):
        config = keys | {
            "data": {"name": "synthetic", "examples": 30, "test_examples": 10},
            "model": "logistic",
            "strategy": "gossip",
            "contacts": {"kind": "random-pairs", "every": "3s"},
            "stop": {"time": "9s"},
        }
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(config).replace("FILE", file))
        command = [PROGRAM, "run", "c.yaml", "--dry-run", "--out", "out"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    (tmp_path / "ann's file").write_bytes(pickle.dumps(content))
    advice = run("ann's file").stderr.split("CSV with: ")[1]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-c", advice], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
    )
    assert run("table.csv").returncode == 0
    assert [row[column] for row in rows(next(tmp_path.glob(f"out/runs/*/{table}")))] == expected
