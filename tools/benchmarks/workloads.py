"""The four benchmark jobs, as Starling runs them."""

import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[2] / "configs"


@dataclass(frozen=True)
class Workload:
    config: str
    settings: tuple[str, ...] = ()
    test_flops: float = 0
    """Of evaluating each distinct model once. Starling counts those of training itself."""

    def arguments(self, *more_settings: str) -> list[str]:
        settings = (*self.settings, *more_settings)
        return [str(CONFIGS / self.config), *(word for s in settings for word in ("--set", s))]

    def command(self, starling: str, out: Path, *more_settings: str) -> list[str]:
        options = ["--out", str(out), "--force", "--quiet", "--device", "cpu"]
        return [starling, "run", *self.arguments(*more_settings), *options]


def two_nn_flops(size: int) -> int:
    units = 20 * size
    return 2 * units * (784 + units + 10)


def droppcl() -> Workload:
    """On the HYCCUPS trace if STARLING_SAMPLES has it; else the config's walkers stand in."""
    settings = ["strategy=DROppCL", "evaluate={per_label: 800}"]
    trace = Path(os.environ.get("STARLING_SAMPLES", "")).resolve() / "traces" / "hyccups_v4.csv"
    if trace.exists():
        rules = "merge: false, when_busy: skip, hold: contact"
        settings.append(f"contacts={{kind: trace, path: {json.dumps(str(trace))}, {rules}}}")
    sizes = [10, 8, 6, 4] + 9 * [10, 10, 8, 6, 4]
    return Workload("droppcl-trace.yaml", tuple(settings), 8000 * sum(map(two_nn_flops, sizes)))


LENET_FLOPS = 2 * (24 * 24 * 6 * 25 + 8 * 8 * 16 * 150 + 256 * 120 + 120 * 84 + 84 * 10)
WORKLOADS = {
    "fedavg": Workload("fedavg.yaml", test_flops=21 * 10_000 * two_nn_flops(10)),
    "droppcl": droppcl(),
    "niid": Workload(
        "niid-bench.yaml", ("strategy=fedavg", "stop.rounds=2"), 3 * 10_000 * LENET_FLOPS
    ),
    "crowd": Workload("crowd.yaml", test_flops=10_001 * 200 * 2 * 7840),
}


def summary(out: Path) -> dict[str, str]:
    with (out / "summary.csv").open(newline="") as file:
        return next(csv.DictReader(file))


def run_folder(out: Path) -> Path:
    return out / "runs" / summary(out)["run"]


def simulated_seconds(out: Path) -> float:
    """Wall time without start-up and the report."""
    return float(json.loads((run_folder(out) / "manifest.json").read_text())["wall_seconds"])
