"""What each codec, aggregator, protection and family of strategies adds to a client's round."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workloads import CONFIGS, simulated_seconds, summary

# Each of a hundred clients takes one step a round, so that a feature shows its own cost.
PLAIN = (
    "data.partition={kind: iid, examples: 32}",
    "train={lr: 0.05, batch_size: 32}",
    "strategy={name: fedavg}",
    "devices={count: 100}",
    "evaluate={per_label: 10, every_rounds: 1000}",
    "stop={rounds: 10}",
)
WIDTHS = "devices.size={cycle: [10, 8, 6, 4, 2]}"
WALKERS = (
    "contacts={kind: random-waypoint, area: [300m, 300m], range: 10m}",
    "stop={time: 1min}",
    "evaluate={per_label: 10, every: 1min}",
)
FAMILIES = {
    "corrected steps": ("strategy=scaffold",),
    "server optimizers": ("strategy=fedadam",),
    "asynchronous": ("strategy=fedbuff", "stop={rounds: 100}"),
    "hierarchical": ("strategy={name: hierarchical, edges: 5}",),
    "personalized": ("strategy=fedper", "data.local_test=0.25"),
    "own losses": ("strategy=moon",),
    "graphs": ("strategy=d-psgd", "contacts=ring"),
    "gossip": ("strategy=gossip", *WALKERS),
    "opportunistic": ("strategy=DROppCL", "devices.power={cycle: [10, 8, 6, 4, 2]}", *WALKERS),
}


def features(program: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Codecs and aggregators come from the catalog, so that a new one is covered."""
    for kind, key in {"codec": "uplink", "aggregator": "aggregator"}.items():
        for line in subprocess.check_output([program, "list", f"{kind}s"], text=True).splitlines():
            name = line.split()[0]
            yield f"{kind} {name}", (f"strategy.{key}={name}",)
    for name in ("heterofl", "fedrolex", "federated-dropout"):
        yield f"sub-models {name}", (f"strategy={name}", WIDTHS)
    for level in ("client", "example"):
        yield f"privacy for each {level}", (f"privacy={{level: {level}, clip: 1, noise: 1}}",)
    yield "secure aggregation", ("strategy.secure_aggregation={neighbours: 8}",)
    for family, settings in FAMILIES.items():
        yield (
            f"{family}, {settings[0].split('=')[1].removeprefix('{name: ').split(',')[0]}",
            settings,
        )


def milliseconds_a_step(program: str, out: Path, settings: tuple[str, ...]) -> float:
    assignments = [word for each in (*PLAIN, *settings) for word in ("--set", each)]
    options = ["--threads", "1", "--device", "cpu", "--force", "--no-report", "--quiet"]
    command = [
        program,
        "run",
        str(CONFIGS / "fedavg.yaml"),
        *assignments,
        "--out",
        str(out),
        *options,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 1000 * simulated_seconds(out) / float(summary(out)["steps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("pattern", nargs="?", default="", help="a part of the features' names")
    given = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, settings in features(given.starling):
            if given.pattern not in name:
                continue
            turns = [
                [
                    milliseconds_a_step(given.starling, Path(scratch, "out"), each)
                    for each in ((), settings)
                ]
                for _ in range(given.repeats)
            ]
            plain, changed = map(statistics.median, zip(*turns, strict=True))
            rows.append((changed / plain, plain, changed - plain, name))
    print(f"{'milliseconds a step':36}    plain    added    ratio")
    for ratio, plain, added, name in sorted(rows, reverse=True):
        print(f"{name:36}{plain:9.2f}{added:9.2f}{ratio:9.2f}")


if __name__ == "__main__":
    main()
