"""The benchmark jobs, as Starling runs them."""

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
    exports: str | None = None
    """The job of federated_jobs.py whose module it trains. Settings name its folder as SCRATCH."""

    def arguments(self, *more_settings: str) -> list[str]:
        settings = (*self.settings, *more_settings)
        return [str(CONFIGS / self.config), *(word for s in settings for word in ("--set", s))]

    def command(self, starling: str, out: Path, *more_settings: str) -> list[str]:
        options = ["--out", str(out), "--force", "--quiet", "--device", "cpu"]
        arguments = self.arguments(*more_settings)
        return [
            starling,
            "run",
            *(word.replace("SCRATCH", str(out.parent)) for word in arguments),
            *options,
        ]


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
BATCHNORM_FLOPS = 2 * (784 * 16 * 9 + 196 * 32 * 144 + 1568 * 10)
PFL_FLOPS = 2 * (676 * 32 * 9 + 576 * 64 * 288 + 9216 * 128 + 128 * 10)
DP_SGD_FLOPS = 2 * (169 * 16 * 64 + 25 * 32 * 256 + 512 * 32 + 32 * 10)
TRANSFORMER_FLOPS = 2 * 64 * (2 * (12 * 128 * 128 + 2 * 64 * 128) + 128 * 64)
EXPORTED = "model={name: exported, path: SCRATCH/model.pt2, one_graph: true}"


def layers(*stack: str) -> str:
    return f"model={{name: layers, layers: [{', '.join(stack)}]}}"


METHODS = "moon feddyn fedsam fedlc fedproto feddf fedmd ifca split-learning flexlora".split()  # noqa: SIM905


def method(name: str) -> Workload:
    if name == "flexlora":
        return Workload(
            "methods.yaml",
            (EXPORTED, "strategy={name: flexlora, ranks: [2, 4, 8]}", "train.lr=0.01"),
            exports="lora",
        )
    return Workload("methods.yaml", (f"strategy={name}",), 2 * 10_000 * two_nn_flops(10))


WORKLOADS = {
    "fedavg": Workload("fedavg.yaml", test_flops=21 * 10_000 * two_nn_flops(10)),
    "droppcl": droppcl(),
    # With the same steps in two rounds, the order of the batches moves the accuracy by 0.03.
    "niid": Workload(
        "niid-bench.yaml",
        ("strategy=fedavg", "stop.rounds=10", "train.epochs=2"),
        11 * 10_000 * LENET_FLOPS,
    ),
    "crowd": Workload("crowd.yaml", test_flops=10_001 * 200 * 2 * 7840),
    "dropout": Workload(
        "fedavg.yaml",
        (layers("{dense: 200}, relu, {dropout: 0.2}, {dense: 200}, relu"),),
        21 * 10_000 * two_nn_flops(10),
    ),
    "batchnorm": Workload(
        "fedavg.yaml",
        (
            layers(*(f"{{conv: {n}, padding: 1}}, batch_norm, relu, max_pool" for n in (16, 32))),
            *("data.augment={crop: 2, flip: true}", "evaluate={per_label: 100}", "stop.rounds=10"),
            "train={lr: 0.02, momentum: 0.9, batch_size: 32}",
        ),
        2 * 1000 * BATCHNORM_FLOPS,
    ),
    "pfl-cnn": Workload(
        "fedavg.yaml",
        (
            layers(
                "{conv: 32}, relu, {conv: 64}, relu, max_pool, {dropout: 0.25}",
                "flatten, {dense: 128}, relu, {dropout: 0.5}",
            ),
            *("data.partition={kind: iid, examples: 50}", "devices.count=1000", "train.lr=0.1"),
            *("strategy.clients_per_round=50", "evaluate={per_label: 100}", "stop.rounds=10"),
        ),
        2 * 1000 * PFL_FLOPS,
    ),
    "dp-sgd": Workload("published/dp-sgd.yaml", test_flops=5 * 10_000 * DP_SGD_FLOPS),
    "exported": Workload("fedavg.yaml", (EXPORTED,), 21 * 10_000 * two_nn_flops(10), "fedavg"),
    "transformer": Workload(
        "fedavg.yaml",
        (
            *(EXPORTED, "task=next-token", "data={format: npz, path: SCRATCH/tokens.npz}"),
            *("train={lr: 0.2, batch_size: 16}", "evaluate={}", "stop.rounds=10"),
        ),
        2 * 256 * TRANSFORMER_FLOPS,
        "transformer",
    ),
    **{name: method(name) for name in METHODS},
}

PYTHON_JOBS = {
    "python-module": ("fedavg.yaml", None),
    "python-fedprox": ("fedavg.yaml", "fedprox"),
    "python-gossip": ("crowd.yaml", "gossip"),
    "python-moon": ("methods.yaml", "moon"),
    "python-eager": ("fedavg.yaml", "plain"),
}
"""Each has a config, and the strategy that it runs both as it is built in and as docs/python has it."""
PRETRAINED = {"distilgpt2": "distilgpt2", "distilbert": "distilbert-base-uncased"}


def summary(out: Path) -> dict[str, str]:
    with (out / "summary.csv").open(newline="") as file:
        return next(csv.DictReader(file))


def run_folder(out: Path) -> Path:
    return out / "runs" / summary(out)["run"]


def simulated_seconds(out: Path) -> float:
    """Wall time without start-up and the report."""
    return float(json.loads((run_folder(out) / "manifest.json").read_text())["wall_seconds"])
