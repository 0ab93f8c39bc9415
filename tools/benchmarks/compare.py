"""Runs one job in Starling and in its peers, in turn, as whole processes on the same two cores."""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
CONFIG = HERE.parents[1] / "configs" / "fedavg.yaml"
ACCURACY_TOLERANCE = 0.02


@dataclass
class Contender:
    name: str
    command: list[str]
    seconds: list[float] = field(default_factory=list)
    peak_mib: list[float] = field(default_factory=list)
    output: str = ""

    def run(self) -> None:
        start = time.perf_counter()
        with subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            self.output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{self.name} failed")
        self.seconds.append(time.perf_counter() - start)
        self.peak_mib.append(usage.ru_maxrss / 1024)

    def median(self) -> float:
        return statistics.median(self.seconds[1:])  # The first run only warms the caches.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("--data", required=True, help="where Starling caches Fashion-MNIST")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    loop = [sys.executable, str(HERE / "fedavg_pytorch.py"), arguments.data, "--threads"]
    peers = [Contender(f"PyTorch, threads={count}", [*loop, str(count)]) for count in (1, 2)]
    with tempfile.TemporaryDirectory() as out:
        options = ["--out", out, "--force", "--quiet", "--device", "cpu"]
        ours = Contender("Starling", [arguments.starling, "run", str(CONFIG), *options])
        for _ in range(1 + arguments.repeats):
            for contender in (ours, *peers):
                contender.run()
        with (Path(out) / "summary.csv").open(newline="") as summary:
            ours.output = next(csv.DictReader(summary))["accuracy"]

    print(f"{'':20} {'median s':>9} {'range s':>12} {'peak MiB':>9} {'accuracy':>9}")
    for each in (ours, *peers):
        spread = f"{min(each.seconds[1:]):.2f}-{max(each.seconds[1:]):.2f}"
        print(
            f"{each.name:20} {each.median():9.2f} {spread:>12} "
            f"{statistics.median(each.peak_mib):9.0f} {float(each.output):9.4f}"
        )
    if any(abs(float(peer.output) - float(ours.output)) > ACCURACY_TOLERANCE for peer in peers):
        sys.exit("the accuracies differ, so these were not the same job")
    ratio = min(peer.median() for peer in peers) / ours.median()
    print(f"Starling is {ratio:.1f} times as fast as the fastest peer")


if __name__ == "__main__":
    main()
