"""A sweep gives the same CSVs however it is shared out, and whatever ends it on the way."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import PROGRAM, rows, tables, wait_until
from mpi_jobs import NOTE_PID

SWEEP = {
    "data": {"name": "synthetic", "examples": 600, "test_examples": 100},
    "devices": {"count": 6, "size": 2, "step_time": "1s"},
    "contacts": "random-pairs",
    "evaluate": {"every": "5min"},
    "stop": {"time": "20min"},
    "sweep": {
        "strategy": ["gossip", "DROppCL", "fedavg"],
        "train.optimizer": ["sgd", "adam"],
        "seed": [0, 1, 2, 3],
    },
    "network": {"latency": "20s"},
    "server": {"reach": "always"},
}


@pytest.fixture
def expected(starling, tmp_path):
    starling("run", starling.config(**SWEEP), "--out", "whole")
    assert len(rows(tmp_path / "whole/summary.csv")) == 24
    return tables(tmp_path / "whole")


def test_shards_merge(starling, tmp_path, expected):
    for shard in range(4):
        starling("run", "test.yaml", "--shard", f"{shard}/4", "--no-report")
    starling("report", "results/test")
    assert tables(tmp_path / "results/test") == expected
    assert (
        "only 12 of"
        in starling(
            "report", "results/test/shard-3-of-4", "results/test/shard-1-of-4", "--out", "half"
        ).stderr
    )


def test_runs_side_by_side_are_the_same_on_any_number_of_ranks(starling, tmp_path, mpirun):
    config = starling.config(
        data={"name": "synthetic", "examples": 400, "partition": "dirichlet"},
        strategy="fedavg",
        devices={"count": 4},
        stop={"rounds": 3},
        runtime={"batch": True, "side_by_side": 2},
        sweep={"seed": [0, 1, 2, 3]},
    )
    starling("run", config, "--out", "one", "--threads", 1)
    done = starling("run", config, "--out", "three", launcher=mpirun(3))
    assert tables(tmp_path / "three") == tables(tmp_path / "one")
    assert "4 runs go side by side in 2 groups" in done.stderr


def test_mpi_ranks(starling, tmp_path, expected, mpirun):
    done = starling("run", "test.yaml", "--out", "ranks", launcher=mpirun(3))
    assert tables(tmp_path / "ranks") == expected
    assert done.stderr.count(" of 24, ") == 24
    assert done.stdout.count("runs ok") == 1
    starling("run", "test.yaml", "--out", "ranks", launcher=mpirun(3), status=2)


def test_a_rank_dies(starling, tmp_path, expected, mpirun):
    with subprocess.Popen(
        [
            *mpirun(3),
            *NOTE_PID,
            PROGRAM,
            "run",
            "test.yaml",
            "--out",
            "ranks",
            "--quiet",
            "--set",
            "output.checkpoint_every=0",
        ],
        cwd=tmp_path,
    ) as job:
        wait_until(lambda: list(tmp_path.glob("ranks/runs/*/checkpoint")))
        os.kill(int((tmp_path / "rank2").read_text()), signal.SIGKILL)
        assert job.wait() != 0
    starling("run", "test.yaml", "--out", "ranks", "--resume", launcher=mpirun(3))
    assert tables(tmp_path / "ranks") == expected


def test_fifty_kills(starling, tmp_path, expected):
    chance = random.Random(0)
    kills = 0
    while kills < 50:
        command = [
            PROGRAM,
            "run",
            "test.yaml",
            "--out",
            "out",
            "--resume",
            "--quiet",
            "--set",
            "output.checkpoint_every=2ms",
        ]
        index = tmp_path / "out/study.json"
        before = index.stat().st_mtime_ns if index.exists() else 0
        with subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            wait_until(lambda: index.exists() and index.stat().st_mtime_ns != before)  # noqa: B023
            time.sleep(chance.uniform(0, 0.03))
            process.send_signal(
                chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT])
            )
            assert b"starts again" not in process.communicate()[1]
        assert process.returncode in (0, 130, -signal.SIGKILL)
        kills += process.returncode == -signal.SIGKILL
        if process.returncode == 0:
            assert tables(tmp_path / "out") == expected
            shutil.rmtree(tmp_path / "out")
    starling("run", "test.yaml", "--out", "out", "--resume")
    assert tables(tmp_path / "out") == expected
    assert any(
        json.loads(path.read_text())["resumed"]
        for path in tmp_path.glob("out/runs/*/manifest.json")
    )


def test_a_disk_that_fills(starling, tmp_path, expected):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    options = ("run", "test.yaml", "--out", "out", "--resume")
    assert (
        "cannot write"
        in starling(
            *options, "--set", "output.checkpoint_every=0", status=1, preexec_fn=limit_files
        ).stderr
    )
    starling(*options)
    assert tables(tmp_path / "out") == expected
    assert not list(Path(tmp_path).rglob("*.partial"))


def test_one_thread_means_one_core(starling, tmp_path, expected):
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    starling(
        "run",
        "test.yaml",
        "--out",
        "one",
        "--threads",
        1,
        env={**os.environ, "OMP_NUM_THREADS": "6"},
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime < 1.1 * (
        time.monotonic() - start
    )
    assert tables(tmp_path / "one") == expected


def test_memory_follows_the_round_and_not_the_population(starling, tmp_path, monkeypatch):
    # The allocator otherwise keeps freed pages for a while, which only the longer run lives to see.
    monkeypatch.setenv("MIMALLOC_PURGE_DELAY", "0")

    def peak(clients, rounds):
        data = {
            "name": "synthetic",
            "features": 784,
            "examples": 1000,
            "test_examples": 10,
            "partition": {"kind": "labels", "examples": 10},
        }
        config = starling.config(
            data=data,
            strategy={"name": "fedavg", "clients_per_round": 10},
            devices={"count": clients},
            stop={"rounds": rounds},
        )
        process = subprocess.Popen(
            [PROGRAM, "run", config, "--force", "--quiet", "--threads", "1"], cwd=tmp_path
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss

    assert peak(10_000, 200) < 1.15 * peak(100, 20)
