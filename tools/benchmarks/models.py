"""Times a round of FedAvg for each model, in Starling, PyTorch and JAX, on one core each."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from model_jobs import CLASSES, CLIENTS, RATE, TUNED_ON, UNSEEN, ModelJob
from models_jax import rounds_in_jax
from models_pytorch import rounds_in_pytorch

import starling

SECONDS_OF_A_TURN = 1.0


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process and of those that it waits for."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    work()
    return now() - start


Timer = Callable[[], float]
"""Gives the seconds of one round."""


def timer_of_peer(ways: list[Callable[[], None]]) -> Timer:
    """Of the fastest way, once it has been compiled."""
    for way in ways:
        way()
    seconds, fastest = min(((cpu_seconds(way), way) for way in ways), key=lambda each: each[0])
    rounds = max(round(SECONDS_OF_A_TURN / seconds), 1)
    return lambda: sum(cpu_seconds(fastest) for _ in range(rounds)) / rounds


def timer_of_runs(run: Callable[[int], object]) -> Timer:
    """What a run takes for more rounds, so that its start and its end cancel."""

    def each_of(rounds: int) -> float:
        return (cpu_seconds(lambda: run(1 + rounds)) - cpu_seconds(lambda: run(1))) / rounds

    run(1)
    rounds = min(max(round(SECONDS_OF_A_TURN / max(each_of(2), 1e-3)), 2), 100)
    return lambda: each_of(rounds)


@dataclass
class Row:
    name: str
    first_call: float
    """Of one round from Python, with a module that has yet to be exported."""
    seconds: dict[str, float]

    def ratio_to(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds["Python"]

    def worst_ratio(self) -> float:
        return min(self.ratio_to("PyTorch"), self.ratio_to("JAX"))


def race(name: str, job: ModelJob, program: str, folder: Path, repeats: int) -> Row:
    torch.manual_seed(0)
    module = job.make()
    x, y = job.examples(CLIENTS * job.batch * job.steps)
    test = job.examples(CLASSES)
    config: dict[str, Any] = {
        "devices": {"count": CLIENTS},
        "train": {"lr": RATE, "batch_size": job.batch},
        "strategy": "fedavg",
        "evaluate": {"every_rounds": 1000},
        "runtime": {"device": "cpu"},
    }

    def from_python(rounds: int) -> None:
        keys = {
            "model": module,
            "data": {"train": (x, y), "test": test, "partition": "iid"},
            "stop": {"rounds": rounds},
        }
        starling.run(
            config | keys, out=folder / "out", force=True, threads=1, report=False, progress=False
        )

    def from_command_line(rounds: int) -> None:
        options = ["--threads", "1", "--out", "out", "--force", "--no-report", "--quiet"]
        command = [program, "run", "job.yaml", "--set", f"stop.rounds={rounds}", *options]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    first_call = cpu_seconds(lambda: from_python(1))
    starling.export(module, x[:2], folder / "model.pt2")
    np.savez(folder / "data.npz", x_train=x, y_train=y, x_test=test[0], y_test=test[1])
    files = {
        "model": {"name": "exported", "path": "model.pt2"},
        "data": {"format": "npz", "path": "data.npz", "partition": "iid"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(config | files))
    shares = list(zip(x.chunk(CLIENTS), y.chunk(CLIENTS), strict=True))
    timers = {
        "Python": timer_of_runs(from_python),
        "command": timer_of_runs(from_command_line),
        "PyTorch": timer_of_peer(rounds_in_pytorch(module, shares, job.batch, RATE)),
        "JAX": timer_of_peer(rounds_in_jax(module, shares, job.batch, RATE)),
    }
    turns = [{side: timer() for side, timer in timers.items()} for _ in range(repeats)]
    return Row(
        name, first_call, {side: statistics.median(turn[side] for turn in turns) for side in timers}
    )


def show(title: str, rows: list[Row]) -> None:
    print(f"\n{title}, in CPU milliseconds a round")
    print(
        f"{'':16}{''.join(f'{side:>9}' for side in rows[0].seconds)}  over PyTorch  over JAX  first call s"
    )
    for row in sorted(rows, key=Row.worst_ratio):
        times = "".join(f"{1000 * each:9.1f}" for each in row.seconds.values())
        print(
            f"{row.name:16}{times}{row.ratio_to('PyTorch'):14.2f}{row.ratio_to('JAX'):10.2f}{row.first_call:14.1f}"
        )
    means = [
        statistics.geometric_mean(row.ratio_to(peer) for row in rows) for peer in ("PyTorch", "JAX")
    ]
    print(f"{'geometric mean':52}{means[0]:14.2f}{means[1]:10.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("names", nargs="*", choices=[*TUNED_ON, *UNSEEN], help="default: all")
    given = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        # A cache of its own shows what a module's first run takes, and leaves the user's alone.
        os.environ["STARLING_CACHE"] = scratch
        for title, jobs in {"Tuned on": TUNED_ON, "Not tuned on": UNSEEN}.items():
            rows = []
            for name in (name for name in jobs if name in (given.names or jobs)):
                print("timing", name, file=sys.stderr, flush=True)
                rows.append(race(name, jobs[name], given.starling, Path(scratch), given.repeats))
            if rows:
                show(title, rows)


if __name__ == "__main__":
    main()
