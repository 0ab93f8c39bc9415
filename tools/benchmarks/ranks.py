"""Measures split runs, spilling and the predictions of --profile."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mpi_jobs import mpirun
from split_configs import all_configs, faults_of, tables_in
from timing import Contender, use_two_cores
from workloads import WORKLOADS, Workload

RESNETS = """
data: {name: fashion-mnist, partition: {kind: iid, examples: 2}}
model: resnet18
train: {lr: 0.01, batch_size: full}
strategy: gossip
devices: {count: 200, step_time: 1s}
contacts: {kind: random-waypoint, area: [300m, 300m], speed: 1.4m/s, pause: 0, range: 10m}
evaluate: {per_label: 1}
stop: {time: 1min}
"""

THREE_GIB_OF_MODELS = """
data: {name: fashion-mnist, partition: {kind: labels, labels: 2, examples: 20}}
model: 2nn
train: {lr: 0.05, momentum: 0.5, batch_size: full}
strategy: gossip
devices: {count: 2500, step_time: 50ms}
contacts: {kind: random-waypoint, area: [1500m, 1500m], speed: 1.4m/s, pause: 0, range: 10m}
evaluate: {per_label: 5}
stop: {time: 5min}
"""

# It runs its arguments, and adds their peak resident set in KiB to the file that is named first.
NOTE_PEAK = (
    "import os, subprocess, sys; _, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0);"
    "print(usage.ru_maxrss, file=open(sys.argv[1], 'a')); os._exit(0 if status == 0 else 1)"
)


@dataclass
class Bench:
    starling: str
    cache: Path
    repeats: int
    scratch: Path

    def contender(self, name: str, workload: Workload, ranks: int, *options: str) -> Contender:
        command = [*workload.command(self.starling, self.scratch / name), "--no-report", *options]
        # Left to itself, mpirun too binds each rank to a core if there are enough.
        launcher = mpirun(ranks, "core" if ranks == 2 else "none")
        return Contender(name, [*launcher, *command, "--split"] if ranks > 1 else command)

    def workload(self, text: str) -> Workload:
        (self.scratch / "config.yaml").write_text(text)
        return Workload(str(self.scratch / "config.yaml"))

    def require_same_tables(self, one: Contender, other: Contender) -> None:
        if tables_in(self.scratch / one.name) != tables_in(self.scratch / other.name):
            sys.exit(f"the CSVs of '{one.name}' and '{other.name}' differ")

    def of_run(self, contender: Contender, file: str) -> dict[str, object]:
        (path,) = (self.scratch / contender.name).glob(f"runs/*/{file}.json")
        return dict(json.loads(path.read_text()))

    def configs(self) -> Iterator[str]:
        for name in all_configs():
            with tempfile.TemporaryDirectory() as folder:
                faults = faults_of(name, self.starling, self.cache, Path(folder), [1, 2, 3])
            if faults:
                sys.exit(f"{name}: {'; '.join(faults)}")
            yield f"{name}: the same on 1, 2 and 3 ranks, and after a rank was killed"

    def speed(self) -> Iterator[str]:
        """The three take turns. Each turn's profile on one thread predicts that turn's others."""
        for job in ("pfl-cnn", "droppcl", "fedavg"):
            profiled = ("--profile", "--bandwidth=20Gbps", "--threads")
            one = self.contender("1 thread", WORKLOADS[job], 1, *profiled, "1")
            others = {
                (1, 2): self.contender("2 threads", WORKLOADS[job], 1, *profiled, "2"),
                (2, 1): self.contender("2 ranks", WORKLOADS[job], 2, *profiled, "1"),
            }
            all_three = {(1, 1): one, **others}
            shares: dict[tuple[int, int], list[float]] = {shape: [] for shape in all_three}
            for _ in range(self.repeats):
                for shape, contender in all_three.items():
                    contender.run()
                    shares[shape].append(self.predicted(one, shape) / self.simulating(contender))
            for shape, contender in all_three.items():
                self.require_same_tables(one, contender)
                gains = [a / b for a, b in zip(one.seconds, contender.seconds, strict=True)]
                yield (
                    f"{job:8} {contender.name:10} {contender.median():6.2f} s, "
                    f"{statistics.median(gains):.2f} times as fast ({min(gains):.2f} to "
                    f"{max(gains):.2f}); predicted {statistics.median(shares[shape]):.0%} of its "
                    f"time; {self.of_run(contender, 'profile')['moved_bytes']:,} bytes moved"
                )

    def predicted(self, profiled: Contender, shape: tuple[int, int]) -> float:
        rows = self.of_run(profiled, "profile")["predictions"]
        assert isinstance(rows, list)
        (row,) = (row for row in rows if (row["ranks"], row["cores_each"]) == shape)
        return float(row["predicted_seconds"])

    @staticmethod
    def simulating(contender: Contender) -> float:
        return float(contender.errors.split("simulating: ")[1].split()[0])

    def memory(self) -> Iterator[str]:
        resnets = self.workload(RESNETS)
        whole = self.contender("one process", resnets, 1, "--threads=1")
        whole.run()
        peaks = self.scratch / "peaks"
        split = self.contender("four ranks", resnets, 4, "--threads=1")
        program = split.command.index(self.starling)
        split.command[program:program] = [sys.executable, "-c", NOTE_PEAK, str(peaks)]
        split.run()
        self.require_same_tables(whole, split)
        each = sorted(int(line) / 1024 for line in peaks.read_text().split())
        yield (
            f"200 ResNet-18s: {whole.peak_mib():,.0f} MiB in one process, and {each[0]:,.0f} to "
            f"{each[-1]:,.0f} on each of four ranks, or at most {each[-1] / whole.peak_mib():.1%}"
        )

    def spill(self) -> Iterator[str]:
        models = self.workload(THREE_GIB_OF_MODELS)
        limited = ("--set=runtime.memory_limit=1GiB", f"--set=runtime.spill={self.scratch}")
        both = [
            self.contender("in memory", models, 1),
            self.contender("spilled", models, 1, *limited),
        ]
        for contender in both:
            contender.run()
            yield f"{contender.name:10} {contender.median():6.1f} s {contender.peak_mib():6,.0f} MiB"
        self.require_same_tables(*both)


JOBS = {
    "configs": Bench.configs,
    "speed": Bench.speed,
    "memory": Bench.memory,
    "spill": Bench.spill,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="default: all")
    given = parser.parse_args()
    use_two_cores()
    subprocess.run([*mpirun(2), "true"], check=True)
    for name in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            for line in JOBS[name](
                Bench(given.starling, given.cache, given.repeats, Path(scratch))
            ):
                print(line, flush=True)


if __name__ == "__main__":
    main()
