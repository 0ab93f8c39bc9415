"""The tool that reproduces published tables."""

import importlib
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
from conftest import PROGRAM, ROOT, rows


def validate(*arguments):
    command = [sys.executable, "-B", ROOT / "tools/validation/validate.py", PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_table_that_is_cut_short_says_so_and_fails(tmp_path):
    done = validate("pfedme", tmp_path / "out", "--rounds", "1")
    ours = 100 * float(rows(tmp_path / "out/summary.csv")[0]["best_personal_accuracy"])
    assert f"| Logistic, FedAvg | {ours:.2f} | 77.62 | 1 | 1 | NO (1.5) |" in done.stdout
    assert done.returncode == 1
    with np.load(tmp_path / "out-data.npz") as data:
        assert {array.shape[1:] for array in data.values()} == {(), (60,)}


def test_minutes_add_as_many_rounds_as_fit(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/validation")
    tool = importlib.import_module("validate")
    lengths = [3]
    # The clock stands still, except that a round takes seven seconds.
    monkeypatch.setattr(tool, "time", SimpleNamespace(monotonic=lambda: 7 * lengths[-1]))
    tool.run_for(2, lengths.append, 3)
    assert lengths == sorted(set(lengths))
    assert lengths[-1] == 3 + 120 // 7
