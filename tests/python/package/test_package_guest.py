"""The package leaves its host as it found it, and gives control back at once."""

import ctypes
import gc
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cautious  # noqa: F401
import numpy as np
import pytest
import torch
from conftest import tables
from package_worlds import FEDERATED, WALKING
from torch import nn

import starling

pytestmark = pytest.mark.usefixtures("program")


def everything():
    """A run with a module, data, a Python strategy, an op, two at once, and a progress bar."""
    torch.manual_seed(0)

    def make():
        return nn.Sequential(nn.Linear(512, 64), nn.BatchNorm1d(64), nn.Dropout(), nn.Linear(64, 3))

    data = {"train": (torch.randn(500, 512), torch.arange(500) % 3)}
    config = WALKING | {"model": make, "data": data, "strategy": "cautious"}
    config |= {"stop": {"time": "1min"}, "sweep": {"seed": [0, 1]}}
    return lambda: starling.run(
        config, out="out", force=True, threads=2, progress=True, report=False
    )


def process_state():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    on_a_new_thread = []
    thread = threading.Thread(target=lambda: on_a_new_thread.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    return {
        "threads": (torch.get_num_threads(), on_a_new_thread, threading.active_count()),
        "signals": [status[key] for key in ("SigCgt", "SigIgn", "SigBlk")],
        "handler": signal.getsignal(signal.SIGINT),
        "generators": (
            random.getstate(),
            np.random.get_state()[1].sum(),
            torch.get_rng_state().tolist(),
        ),
        "modes": (
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
            float(torch.tensor(1e-40).float() * 2),
        ),
        "precision": (torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32),
        "libraries": (torch.backends.mkldnn.enabled, torch.are_deterministic_algorithms_enabled()),
        "place": (os.getcwd(), list(sys.path), sys.stderr),
    }


def test_the_hosts_settings_neither_change_a_run_nor_are_changed_by_it():
    run = everything()
    before = process_state()
    usual = tables(run().path)
    assert process_state() == before

    def set_all(threads, precision, dtype, is_odd):
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(not is_odd)
        torch.use_deterministic_algorithms(is_odd)
        torch.backends.mkldnn.enabled = not is_odd

    set_all(3, "medium", torch.float64, True)
    try:
        odd = process_state()
        assert tables(run().path) == usual and process_state() == odd
    finally:
        set_all(before["threads"][0], "highest", torch.float32, False)


def test_pytorch_has_its_own_allocator_back():
    def is_profiled():
        """Only PyTorch's own allocator reports to its profiler."""
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            torch.ones(10_000)
        return any(event.cpu_memory_usage > 0 for event in profile.function_events)

    starling.run(FEDERATED)
    assert is_profiled()


def allocated_bytes():
    """The resident set would also count the gaps between them, which vary with threads' timing."""

    class Totals(ctypes.Structure):
        _fields_ = [("words", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Totals
    words = mallinfo2().words
    in_mapped_blocks, in_heaps = words[4], words[7]
    return in_mapped_blocks + in_heaps


def resources():
    gc.collect()
    counts = [len(os.listdir(f"/proc/self/{part}")) for part in ("fd", "task")]
    counts.append(Path("/proc/self/maps").read_text().count(" /"))
    kinds = (starling.Device, nn.Module, torch.Tensor)
    objects = sum(issubclass(type(each), kinds) for each in gc.get_objects())
    return allocated_bytes(), counts, objects


def test_a_hundred_runs_leak_nothing():
    run = everything()
    for _ in range(5):
        run()
    allocated, counts, objects = resources()
    for _ in range(50):
        run()
    now = resources()
    # One call holds over 3 MB of data and models.
    assert now[1:] == (counts, objects) and now[0] - allocated < 3e6
    kept = torch.ones(1_000_000)
    assert allocated_bytes() - now[0] > 0.9 * kept.nbytes


INTERRUPTED = """
import json, sys, time, starling

@starling.strategy("endless")
class Endless(starling.Device):
    def on_contact(self, contact):
        while True:
            pass

try:
    starling.run(json.loads(sys.argv[1]), out="out", threads=int(sys.argv[2]))
except KeyboardInterrupt as interruption:
    print(*interruption.__notes__, flush=True)
starling.run(json.loads(sys.argv[3]), out="next")
"""
LARGE = {"model": "2nn", "data": FEDERATED["data"] | {"features": 784}, "train": {"lr": 0.01}}


def interrupt(config, threads):
    """The interpreter goes on to another run, and then ends."""
    arguments = [json.dumps(config), str(threads), json.dumps(FEDERATED)]
    command = [sys.executable, "-B", "-c", INTERRUPTED, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not list(Path("out").glob("runs/*/data.json")):
                time.sleep(0.01)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            said, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0 and "resume=True" in said
    assert Path("next/summary.csv").exists() and not list(Path("out").glob("runs/*/manifest.json"))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_leaves_a_checkpoint_that_resumes_to_the_same_files(threads):
    config = FEDERATED | LARGE | {"stop": {"rounds": 1000}, "evaluate": {"every_rounds": 10}}
    interrupt(config, threads)
    resumed = starling.run(config, out="out", resume=True)
    (manifest,) = Path("out").glob("runs/*/manifest.json")
    assert json.loads(manifest.read_text())["resumed"]
    assert tables(resumed.path) == tables(starling.run(config).path)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_does_not_wait_for_an_op_that_would_take_hours(threads):
    interrupt(
        FEDERATED | LARGE | {"train": {"lr": 1e-6, "epochs": 1_000_000, "batch_size": 1}}, threads
    )


def test_ctrl_c_stops_a_strategy_that_never_ends():
    interrupt(WALKING | {"strategy": "endless"}, 2)


def test_a_memory_limit_counts_what_a_run_takes_and_not_what_its_host_holds():
    held_by_the_host = np.ones(300 << 20, np.uint8)
    config = {
        "data": {"name": "synthetic", "examples": 100},
        "strategy": "fedavg",
        "devices": {"count": 4},
        "stop": {"rounds": 1},
        "runtime": {"memory_limit": "200MiB"},
    }
    starling.run(config, out="fits", report=False)
    assert ",ok," in Path("fits/summary.csv").read_text()
    config["data"] = {"name": "synthetic", "features": 500, "examples": 400_000}
    with pytest.raises(starling.ConfigError, match="even to load its input"):
        starling.run(config, out="too-large", report=False)
    assert held_by_the_host.all()
