"""The ranks keep the rules of the MPI standard, as a spy between them and MPI sees it."""

import shutil
import subprocess
from pathlib import Path

import pytest

TINY = {
    "data": {"name": "synthetic", "features": 4, "examples": 60, "test_examples": 10},
    "model": "logistic",
    "strategy": "fedavg",
    "devices": {"count": 3},
    "stop": {"rounds": 1},
}


@pytest.fixture(scope="module")
def spied_on(tmp_path_factory):
    if shutil.which("mpicxx") is None:
        pytest.skip("there is no MPI")
    spy = tmp_path_factory.mktemp("spy") / "spy.so"
    source = Path(__file__).with_name("mpi_spy.cpp")
    subprocess.run(["mpicxx", "-shared", "-fPIC", source, "-o", spy], check=True)
    return ["env", f"LD_PRELOAD={spy}"]


def test_every_message_is_received_before_mpi_ends(starling, mpirun, spied_on):
    done = starling("run", starling.config(**TINY), "--split", launcher=[*mpirun(3), *spied_on])
    assert "0 messages are unmatched" in done.stderr.splitlines()


def test_an_mpi_that_grants_one_rank_no_threads_is_refused(starling, tmp_path, mpirun, spied_on):
    launcher = [*mpirun(2), *spied_on, "SPY_FUNNELS=1"]
    done = starling("run", starling.config(**TINY), "--out=out", launcher=launcher, status=2)
    assert "does not grant MPI_THREAD_SERIALIZED" in done.stderr and "--shard" in done.stderr
    assert not (tmp_path / "out").exists()
