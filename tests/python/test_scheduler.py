"""Starling keeps to what a launcher or a scheduler has given it. Slurm's part is played here."""

import json
import os
import signal
import subprocess

import pytest
from conftest import PROGRAM, tables, wait_until

SWEEP = {
    "data": {"name": "synthetic", "examples": 2000, "test_examples": 100},
    "model": "2nn",
    "strategy": "gossip",
    "devices": {"count": 6, "step_time": "1s"},
    "contacts": "random-pairs",
    "stop": {"time": "1h"},
    "sweep": {"seed": list(range(8))},
}
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it has one core")


def task_of_srun(rank, tasks):
    slurm = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": tasks, "PROCID": rank, "LOCALID": 0}
    slurm |= {"NODEID": rank, "STEP_TASKS_PER_NODE": f"1(x{tasks})", "CPUS_PER_TASK": 1}
    return {**os.environ, **{f"SLURM_{name}": str(value) for name, value in slurm.items()}}


def srun(folder, outs, *options):
    tasks = [
        subprocess.Popen(
            [PROGRAM, "run", "test.yaml", "--out", out, *options],
            cwd=folder,
            env=task_of_srun(rank, len(outs)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank, out in enumerate(outs)
    ]
    said = "".join(task.communicate()[0] for task in tasks)
    return [task.returncode for task in tasks], said


@pytest.fixture
def expected(starling, tmp_path):
    starling("run", starling.config(**SWEEP), "--out", "whole")
    return tables(tmp_path / "whole")


def test_tasks_without_mpi_have_one_leader(tmp_path, expected):
    statuses, said = srun(tmp_path, ["out", "out/", "./out"])
    assert statuses == [0, 0, 0]
    assert said.count(" of 8, ") == 8 and said.count("runs ok") == 1
    assert tables(tmp_path / "out") == expected
    assert not list(tmp_path.glob(".out*"))
    for path in tmp_path.glob("out/runs/*/manifest.json"):
        assert json.loads(path.read_text())["hardware"]["threads"] == 1


def test_tasks_with_folders_of_their_own_each_do_everything(tmp_path, expected):
    assert srun(tmp_path, ["a", "b"])[0] == [0, 0]
    assert tables(tmp_path / "a") == tables(tmp_path / "b") == expected


def test_a_split_needs_mpi(starling, tmp_path):
    starling.config(**SWEEP)
    statuses, said = srun(tmp_path, ["out", "out"], "--split")
    assert statuses == [2, 2] and "--mpi=pmix" in said


def test_another_mpis_launcher_is_noticed(starling, mpirun):
    alone = {**os.environ, "PMI_SIZE": "2", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    without_network = mpirun(1)[: mpirun(1).index("mpirun")]
    done = starling("run", starling.config(**SWEEP), env=alone, launcher=without_network, status=2)
    assert "is not the launcher's" in done.stderr


@needs_two_cores
def test_slurms_limits_are_heeded(starling):
    granted = {"SLURM_CPUS_ON_NODE": "2", "SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "50"}
    info = starling("info", env={**os.environ, **granted}).stdout
    assert ", 1 cores" in info and "100.0 MiB" in info
    refusal = starling("check", starling.config(**SWEEP), env={**os.environ, **granted}, status=2)
    assert "this machine has 100.0 MiB" in refusal.stderr


def test_the_memory_of_a_bare_srun_is_heeded(starling):
    limited = ["sh", "-c", 'ulimit -m 716800 && exec "$@"', "sh"]
    assert "700.0 MiB" in starling("info", env=task_of_srun(0, 1), launcher=limited).stdout
    assert "700.0 MiB" not in starling("info", launcher=limited).stdout


@needs_two_cores
def test_a_binding_is_reported(starling, mpirun):
    config = starling.config(**{**SWEEP, "sweep": {"seed": [0]}})
    bound = starling("run", config, "--force", launcher=mpirun(1, "core")).stderr
    if "bound each rank" not in bound and "Thread(s) per core: 2" in " ".join(
        subprocess.check_output("lscpu", text=True).split()
    ):
        pytest.skip("its CPUs may all be threads of one core")
    assert "warning: mpirun has bound each rank to 1 of" in bound and "--bind-to none" in bound
    assert "bound" not in starling("run", config, "--force", launcher=mpirun(1)).stderr


@pytest.mark.parametrize("warning", [signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU])
def test_a_warning_signal_saves_a_checkpoint(warning, starling, tmp_path):
    config = starling.config(**{**SWEEP, "sweep": {"seed": [0]}, "stop": {"time": "1000h"}})
    with subprocess.Popen([PROGRAM, "run", config, "--out=out"], cwd=tmp_path) as process:
        wait_until(lambda: list(tmp_path.glob("out/runs/*/accuracy.csv*")))
        # Ops are handed over once the first evaluation has been asked for.
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1)
        process.send_signal(warning)
        assert process.wait() == 130
    assert list(tmp_path.glob("out/runs/*/checkpoint"))
