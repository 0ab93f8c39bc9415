"""Runs each feature at a usual size and at ten times that, and says what outgrows its job."""

import argparse
import csv
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from growth_features import Config, Feature, features, smallest_run

FACTOR = 10
MOST_SECONDS = 60
MOST_BYTES = 12 << 30
# The rest of start-up varies by about this much, so less counts as this.
LEAST_SECONDS = 0.03
LEAST_MIB = 8
MEASURES_OF_A_JOB = ("contacts", "messages", "steps")


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    seconds: float
    """Of the CPU, in the program and in the system."""
    mib: float


def cost_of(command: list[str], folder: Path, first_input: str) -> Cost:
    """The time counts from when the program opens its first input, which is a pipe until then.

    Loading its libraries takes longer than most of these runs, and varies by as much.
    """

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    def feed(pid: int) -> None:
        with path.open("wb") as pipe:
            loading.append(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9)
            pipe.write(content.replace(path).read_bytes())

    path = folder / first_input
    content = path.rename(folder / "content")
    os.mkfifo(path)
    loading: list[float] = []
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=limit
        ) as process:
            threading.Thread(target=feed, args=[process.pid], daemon=True).start()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = usage.ru_utime + usage.ru_stime
        if status != 0:
            errors.seek(0)
            raise RunError(errors.read().strip() or f"it was ended after {seconds:.0f} s")
    return Cost(seconds - loading[0], usage.ru_maxrss / 1024)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    """Of one run, without start-up."""
    mib: float
    job: dict[str, float]


class Bench:
    def __init__(self, starling: str, scratch: Path) -> None:
        self.starling = starling
        self.folder = scratch / "job"
        self.known: dict[str, Measurement] = {}
        self.ways: dict[str, tuple[int, bool]] = {}
        self.start_up = {is_dry: self.measure_start_up(is_dry) for is_dry in (False, True)}

    def run(self, config: Config, is_dry: bool, *options: str) -> Cost:
        (self.folder / "job.yaml").write_text(json.dumps(config))
        command = [self.starling, "run", "job.yaml", "--out=out", "--quiet", "--no-report"]
        command += ["--device=cpu", "--threads=1", *["--dry-run"] * is_dry, *options]
        return cost_of(command, self.folder, "job.yaml")

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

    def measure_start_up(self, is_dry: bool) -> Cost:
        costs = []
        for _ in range(7):
            self.clear()
            costs.append(self.run(smallest_run(), is_dry))
        return Cost(
            statistics.median(cost.seconds for cost in costs), min(cost.mib for cost in costs)
        )

    def measure(self, feature: Feature, size: int, seeds: int = 1) -> Measurement:
        """Takes the first of the feature's configs that the program accepts, and keeps to it."""
        configs = feature.configs(size)
        ways = [(place, feature.is_dry) for place in range(len(configs))]
        if len(configs) > 1 and feature.name in self.ways:
            ways = [self.ways[feature.name]]
        refusals = []
        while ways:
            place, is_dry = self.ways[feature.name] = ways.pop(0)
            key = json.dumps([configs[place], is_dry, feature.afterwards, feature.files and size])
            try:
                if key not in self.known:
                    self.known[key] = self.measure_run(feature, configs[place], is_dry, size, seeds)
                return self.known[key]
            except RunError as error:
                if "cannot run dry" in str(error):
                    ways.insert(0, (place, False))
                else:
                    refusals.append(str(error))
        raise RunError("\n".join(refusals))

    def measure_run(
        self, feature: Feature, config: Config, is_dry: bool, size: int, seeds: int
    ) -> Measurement:
        self.clear()
        if feature.files:
            feature.files(self.folder, size)
        if seeds > 1:
            # With one seed for the data, the runs would share the cost of making it.
            runs = [{"seed": seed, "data.seed": seed} for seed in range(seeds)]
            config = {**config, "sweep": {"together": runs}}
        cost = self.run(config, is_dry)
        if feature.afterwards[:1] == ("report",):
            report = [self.starling, *feature.afterwards, "out"]
            cost, is_dry = cost_of(report, self.folder, "out/study.json"), True
        elif feature.afterwards:
            cost = self.run(config, is_dry, *feature.afterwards)
        with (self.folder / "out/summary.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        return Measurement(
            max(cost.seconds - self.start_up[is_dry].seconds, LEAST_SECONDS) / seeds,
            max(cost.mib - self.start_up[is_dry].mib, LEAST_MIB),
            {name: sum(float(row[name]) for row in rows) / seeds for name in MEASURES_OF_A_JOB},
        )


@dataclass(frozen=True)
class Growth:
    feature: Feature
    usual: Measurement
    large: Measurement

    def of_time(self) -> float:
        return self.large.seconds / self.usual.seconds

    def of_memory(self) -> float:
        return self.large.mib / self.usual.mib

    def of_job(self) -> float:
        """That of its input, or else of whichever of its counts grew more."""
        counts = self.usual.job.items()
        return max(FACTOR, *(self.large.job[name] / max(usual, 1) for name, usual in counts))

    def __str__(self) -> str:
        return (
            f"{self.feature.title():64} {self.feature.size:>8,} {self.usual.seconds:7.3f} "
            f"{self.large.seconds:7.2f} {self.large.mib:6.0f} {self.of_time():7.1f} "
            f"{self.of_memory():7.1f} {self.of_job():7.1f}"
        )


def growth_of(feature: Feature, bench: Bench) -> Growth:
    """One that looks bad is measured again at more length, since a short run's time is noisy."""
    large = FACTOR * feature.size
    growth = Growth(
        feature, bench.measure(feature, feature.size, feature.seeds), bench.measure(feature, large)
    )
    if growth.of_time() <= 2 * growth.of_job():
        return growth
    bench.known.clear()
    usual = bench.measure(feature, feature.size, 4 * feature.seeds if feature.seeds > 1 else 1)
    again = bench.measure(feature, large)
    return Growth(feature, usual, min(growth.large, again, key=lambda each: each.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("pattern", nargs="?", default="", help="of the features to run")
    arguments = parser.parse_args()
    starling = str(Path(arguments.starling).resolve())
    print(
        "The seconds of CPU time and the peak MiB leave out start-up. The last three columns say\n"
        f"how many times as large each is at {FACTOR} times the size.\n\n"
        f"{'feature':64}     size usual s large s    MiB    time  memory     job"
    )
    growths, failures = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(starling, Path(scratch))
        for feature in features(starling):
            if not re.search(arguments.pattern, feature.title()):
                continue
            try:
                growths.append(growth_of(feature, bench))
                print(growths[-1], flush=True)
            except RunError as error:
                failures += 1
                print(f"{feature.title()} failed: {error}", flush=True)
    for what, measure, count in (("time", Growth.of_time, 10), ("memory", Growth.of_memory, 3)):
        print(f"\nThe worst growth of {what}, beside that of the job:")
        excess = {str(growth): measure(growth) / growth.of_job() for growth in growths}
        print(*sorted(excess, key=lambda line: -excess[line])[:count], sep="\n")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
