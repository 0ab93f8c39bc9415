"""The tool that reproduces published tables."""

import subprocess
import sys

import numpy as np
from conftest import PROGRAM, ROOT, rows


def validate(*arguments):
    command = [sys.executable, "-B", ROOT / "tools/benchmarks/validate.py", PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_table_that_is_cut_short_says_so_and_fails(tmp_path):
    done = validate("pfedme", tmp_path / "out", "--rounds", "1")
    ours = 100 * float(rows(tmp_path / "out/summary.csv")[0]["best_personal_accuracy"])
    assert f"| Logistic, FedAvg | {ours:.2f} | 77.62 | 1 | 1 | NO (1.5) |" in done.stdout
    assert done.returncode == 1
    with np.load(tmp_path / "out-data.npz") as data:
        assert {array.shape[1:] for array in data.values()} == {(), (60,)}
