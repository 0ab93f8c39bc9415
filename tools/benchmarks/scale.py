"""Measures how time and memory grow: each job at full size, and at a tenth of it."""

import argparse
import math
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from timing import Contender, use_two_cores
from workloads import WORKLOADS, Workload, summary


def city_traffic(positions: int) -> Iterator[tuple[int, list[tuple[float, float]]]]:
    """Gives each time, and where 1,000 cars are that drive at 10 m/s in a square of 10 km."""
    cars, period, speed, side = 1000, 10, 10, 10_000
    draws = random.Random(0)
    places = [(draws.uniform(0, side), draws.uniform(0, side)) for _ in range(cars)]

    def within_square(metres: float) -> float:
        return side - abs(side - abs(metres))

    for step in range(positions // cars):
        yield step * period, places
        headings = (draws.uniform(0, math.tau) for _ in places)
        places = [
            (
                within_square(x + period * speed * math.cos(heading)),
                within_square(y + period * speed * math.sin(heading)),
            )
            for (x, y), heading in zip(places, headings, strict=True)
        ]


@dataclass
class Bench:
    starling: str
    scratch: Path

    def run(self, workload: Workload, *settings: str) -> list[str]:
        return workload.command(self.starling, self.scratch / "out", *settings)

    def crowd(self, devices: int, *settings: str) -> list[str]:
        side = 3000 * (devices / 10_000) ** 0.5
        area = f"contacts.area=[{side:.1f}m, {side:.1f}m]"
        return self.run(WORKLOADS["crowd"], f"devices.count={devices}", area, *settings)

    def city(self, devices: int) -> list[str]:
        data = "{name: synthetic, features: 60, partition: {kind: labels, labels: 2, examples: 20}}"
        return self.crowd(devices, f"data={data}", "stop.time=10min")

    def dry_crowd(self, devices: int) -> list[str]:
        return [*self.crowd(devices), "--dry-run"]

    def clients(self, count: int) -> list[str]:
        return self.run(
            WORKLOADS["fedavg"],
            f"devices.count={count}",
            "data.partition={kind: labels, labels: all, examples: 50}",
            "strategy.clients_per_round=100",
        )

    def tiny_clients(self, count: int, rest: str) -> list[str]:
        config = self.scratch / "clients.yaml"
        config.write_text(
            "data: {name: synthetic, features: 8, partition: {kind: labels, examples: 10}}\n"
            f"model: logistic\ndevices: {{count: {count}, step_time: {{lognormal: [1s, 0.5]}}}}\n"
            + rest
        )
        return self.run(Workload(str(config)))

    def asynchronous(self, count: int) -> list[str]:
        return self.tiny_clients(count, "strategy: fedasync\nstop: {time: 3s}\n")

    def shared_link(self, count: int) -> list[str]:
        server = "server: {uplink: 100kbps, downlink: 100kbps}\n"
        return self.tiny_clients(count, server + "strategy: fedavg\nstop: {rounds: 2}\n")

    def trace(self, rows: int) -> list[str]:
        draws = random.Random(0)
        with (self.scratch / "trace.csv").open("w") as file:
            file.write("client1,client2,time_start,time_end\n")
            for _ in range(rows):
                a, start = draws.randrange(1000), draws.randrange(rows)
                b = (a + draws.randrange(1, 1000)) % 1000
                file.write(f"{a},{b},{start},{start + draws.randrange(1, 100)}\n")
        return self.survey("trace.csv", "csv")

    def gps_fixes(self, positions: int) -> list[str]:
        with (self.scratch / "fixes.csv").open("w") as file:
            file.write("taxi,time,longitude,latitude\n")
            for seconds, places in city_traffic(positions):
                date = datetime(2024, 5, 1, tzinfo=UTC) + timedelta(seconds=seconds)
                stamp = f"{date:%Y-%m-%d %H:%M:%S}"
                file.writelines(
                    f"{car},{stamp},{10 + x / 78_847:.6f},{45 + y / 111_132:.6f}\n"
                    for car, (x, y) in enumerate(places)
                )
        return self.survey("fixes.csv", "positions")

    def floating_cars(self, positions: int) -> list[str]:
        with (self.scratch / "fcd.xml").open("w") as file:
            file.write("<fcd-export>\n")
            for seconds, places in city_traffic(positions):
                file.write(f'<timestep time="{seconds}.00">\n')
                file.writelines(
                    f'<vehicle id="{car}" x="{x:.2f}" y="{y:.2f}" angle="90.00" '
                    'type="DEFAULT_VEHTYPE" speed="10.00" pos="5.10" lane="A0B0_0" slope="0.00"/>\n'
                    for car, (x, y) in enumerate(places)
                )
                file.write("</timestep>\n")
            file.write("</fcd-export>\n")
        return self.survey("fcd.xml", "sumo")

    def survey(self, name: str, layout: str) -> list[str]:
        config = self.scratch / "trace.yaml"
        config.write_text(f"contacts: {{kind: trace, path: {name}, format: {layout}}}\n")
        return [self.starling, "contacts", str(config)]

    def sweep(self, runs: int) -> list[str]:
        config = self.scratch / "sweep.yaml"
        config.write_text(
            "data: synthetic\nmodel: logistic\nstrategy: fedavg\ndevices: {count: 2}\n"
            f"contacts: star\nstop: {{rounds: 1}}\nsweep: {{seed: {list(range(runs))}}}\n"
        )
        return self.run(Workload(str(config)))

    def steps(self, _: int) -> list[str]:
        return self.run(
            WORKLOADS["fedavg"],
            "data.partition={kind: iid, examples: 10}",
            "strategy.clients_per_round=1",
            "stop.rounds=1",
            "evaluate={per_label: 1}",
        )


JOBS: dict[str, tuple[Callable[[Bench, int], list[str]], str, list[int]]] = {
    "start": (Bench.steps, "step, start to exit", [1] * 5),
    "sweep": (Bench.sweep, "tiny runs", [100, 1000]),
    "trace": (Bench.trace, "rows of a trace", [10**6, 10**7]),
    "positions": (Bench.gps_fixes, "GPS fixes", [10**6, 3 * 10**6, 10**7]),
    "sumo": (Bench.floating_cars, "positions from SUMO", [10**6, 3 * 10**6, 10**7]),
    "clients": (Bench.clients, "FedAvg clients", [10**5, 10**6]),
    "asynchronous": (Bench.asynchronous, "FedAsync clients", [10**4, 10**5]),
    "link": (Bench.shared_link, "clients on one link", [5000, 50_000]),
    "dry": (Bench.dry_crowd, "walkers, dry run", [1000, 10_000]),
    "crowd": (Bench.crowd, "walkers", [1000, 10_000]),
    "throng": (Bench.crowd, "walkers", [10_000, 100_000]),
    "city": (Bench.city, "walkers, 60 features", [100_000, 10**6, 100_000]),
}


def measure(starling: str, name: str, size: int) -> str:
    command, unit, _ = JOBS[name]
    # A folder of its own, or the time would include deleting the last job's results.
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(starling, Path(scratch))
        job = Contender(name, command(bench, size))
        job.run()
        line = f"{size:>10,} {unit:20} {job.median():8.2f} s {job.peak_mib():7.0f} MiB"
        line += f" {statistics.median(job.user_seconds):8.2f} s of user CPU"
        if "walkers" in unit:
            contacts = int(summary(bench.scratch / "out")["contacts"])
            line += f" {contacts:>11,} contacts, {contacts / job.median():,.0f} a second"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="default: all")
    arguments = parser.parse_args()
    use_two_cores()
    for name in arguments.jobs or JOBS:
        for size in JOBS[name][2]:
            print(measure(arguments.starling, name, size), flush=True)


if __name__ == "__main__":
    main()
