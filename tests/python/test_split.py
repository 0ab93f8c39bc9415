"""One run over MPI ranks gives the CSVs of one process, whatever happens to the ranks."""

import json
import os
import signal
from pathlib import Path

import pytest
from conftest import PROGRAM, tables
from mpi_jobs import NOTE_PID, signal_midway
from split_configs import all_configs, faults_of, shortened, write_inputs

CACHE = Path(os.environ.get("STARLING_CACHE", Path.home() / ".cache/starling"))
GOSSIP = {
    "data": {"name": "synthetic", "features": 500, "examples": 3000, "test_examples": 100},
    "model": "2nn",
    "strategy": "gossip",
    "devices": {"count": 12, "step_time": "1s"},
    "contacts": "random-pairs",
    "stop": {"time": "1h"},
}
OFTEN = "--set=output.checkpoint_every=0"


@pytest.fixture
def expected(starling, tmp_path):
    starling("run", starling.config(**GOSSIP), "--out", "whole")
    return tables(tmp_path / "whole")


def job(mpirun, *options):
    return [*mpirun(3), *NOTE_PID, PROGRAM, "run", "test.yaml", "--split", "--out=out", *options]


def manifest(out):
    (path,) = out.glob("runs/*/manifest.json")
    return json.loads(path.read_text())


# `tools/benchmark ranks configs` does this for all of them, on one, two and three ranks.
@pytest.mark.parametrize("name", ["crowd", "exported/quantile", "families", "secure-aggregation"])
def test_example_configs(name, tmp_path, mpirun):
    assert faults_of(name, PROGRAM, CACHE, tmp_path, [3]) == []


@pytest.mark.parametrize("name", [name for name in all_configs() if "published/" not in name])
def test_each_example_config_is_valid_when_shortened(name, starling, tmp_path):
    write_inputs(name, PROGRAM, CACHE, tmp_path)
    starling("check", starling.config(**shortened(name)))


def test_a_config_with_the_default_epoch_is_shortened_too():
    assert shortened("published/pfllib")["train"]["steps"] == 2


def test_a_rank_that_falls_silent_is_named(starling, tmp_path, expected, mpirun):
    command = job(mpirun, OFTEN, "--set=runtime.rank_timeout=2s")
    status, errors = signal_midway(command, tmp_path / "out", 2, signal.SIGSTOP)
    assert status != 0 and "rank 2 is lost" in errors and "--resume" in errors
    starling("run", "test.yaml", "--out=out", "--resume")
    assert tables(tmp_path / "out") == expected and manifest(tmp_path / "out")["resumed"]


def test_a_rank_that_dies_is_named(tmp_path, expected, mpirun):
    status, errors = signal_midway(job(mpirun, OFTEN), tmp_path / "out", 1, signal.SIGKILL)
    assert status != 0 and "rank 1 is lost" in errors


def test_a_warning_to_any_rank_stops_all_in_good_order(starling, tmp_path, expected, mpirun):
    status, errors = signal_midway(job(mpirun, OFTEN), tmp_path / "out", 2, signal.SIGUSR1)
    assert status == 130 and "--resume does the rest" in errors and "lost" not in errors
    starling("run", "test.yaml", "--out=out", "--resume", "--split", launcher=mpirun(2))
    assert tables(tmp_path / "out") == expected
    assert manifest(tmp_path / "out")["resumed"]
    assert manifest(tmp_path / "out")["hardware"]["ranks"] == 2


def test_ranks_with_different_configs_are_refused(starling, mpirun):
    own_seed = ["sh", "-c", 'exec "$@" --set seed=$OMPI_COMM_WORLD_RANK', "sh"]
    config = starling.config(**GOSSIP)
    done = starling("run", config, "--split", launcher=[*mpirun(2), *own_seed], status=1)
    assert "rank 1 has another config" in done.stderr


def test_only_the_leader_warns_about_the_config(starling, mpirun):
    unlike = {"count": 12, "size": {"cycle": [1, 2]}, "step_time": "1s"}
    config = starling.config(**{**GOSSIP, "devices": unlike, "stop": {"time": "20s"}})
    done = starling("run", config, "--split", launcher=mpirun(3))
    assert done.stderr.count("decline peers whose size") == 1


def test_ranks_spill(starling, tmp_path, expected, mpirun):
    spilling = ["--set=runtime.spill=spill", "--set=runtime.memory_limit=350MiB", "--threads=1"]
    starling("run", "test.yaml", "--out=out", "--split", *spilling, launcher=mpirun(2))
    assert tables(tmp_path / "out") == expected
    assert not list((tmp_path / "spill").iterdir())


def test_predictions_are_labelled_and_heed_the_bandwidth(starling, tmp_path):
    # The bounds are measured, so the run must be long beside a stray page fault.
    config = starling.config(**{**GOSSIP, "stop": {"time": "10h"}})
    done = starling("run", config, "--out=out", "--profile", "--bandwidth=1Mbps", "--threads=1")
    assert "predictions, not measurements" in done.stderr
    (path,) = tmp_path.glob("out/runs/*/profile.json")
    predicted = {
        (row["ranks"], row["cores_each"]): row
        for row in json.loads(path.read_text())["predictions"]
    }
    assert predicted[1, 1]["bound"] == "cores" and predicted[2, 1]["bound"] == "bandwidth"
    assert predicted[1, 64]["bound"] == "dependencies"
    assert predicted[1, 2]["predicted_seconds"] < predicted[1, 1]["predicted_seconds"]
    assert "a rate" in starling("run", config, "--profile", "--bandwidth=10", status=2).stderr
