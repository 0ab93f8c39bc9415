"""The GPU check's comparisons of a device with the serial CPU path, on generated data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpu_runner import Findings, Results, Runner

CONFIG = """
data:
  name: synthetic
  features: [1, 16, 16]
  classes: 4
  noise: 0.3
  examples: 480
  test_examples: 80
  partition: iid
model: 2nn
train: {optimizer: sgd, lr: 0.1, batch_size: 8, epochs: 2}
strategy: fedavg
devices: {count: 8}
contacts: star
network: {precision: float64}
evaluate: {every_rounds: 1}
stop: {rounds: 3}
runtime: {dtype: float64}
"""

UNEQUAL = "data.partition={kind: dirichlet, alpha: 0.5, min_examples: 1}"
NORMED = (
    "model={name: layers, layers: [{conv: 4}, batch_norm, relu, max_pool, {dropout: 0.2}, "
    "{dense: 16}, batch_norm, relu]}"
)
LSTM = ("model=deepconvlstm", "data.features=[1, 20, 2]", "data.examples=96", "stop.rounds=1")
DROPPCL = (
    "strategy=DROppCL",
    "train={optimizer: adam, batch_size: full}",
    "devices={count: 8, power: {cycle: [10, 6, 4]}, max_bits: {cycle: [64, 16]}}",
    "contacts={kind: random-pairs, every: 10s}",
    "evaluate={every: 30s}",
    "stop={time: 90s}",
)
CODECS = "sweep.strategy.uplink=[float16, uniform, qsgd, top-k, random-k, sign]"
HALF_ADAM = ("runtime.dtype=float32", "train.lr=0.001")


@dataclass(frozen=True)
class Case:
    settings: tuple[str, ...] = ()
    tolerance: float = 1e-9
    """For any test loss. A narrower type rounds more, so it is allowed more."""
    batched: bool = True


CASES = {
    "dense": Case(),
    "convolutional": Case(("model=lenet",)),
    "BatchNorm": Case((NORMED,)),
    "LSTM": Case(LSTM),
    "Dirichlet split": Case((UNEQUAL, "train.momentum=0.5")),
    # At a high rate, BatchNorm over two or three examples would magnify the rounding.
    "Dirichlet split with BatchNorm": Case((UNEQUAL, NORMED, "data.augment=true", "train.lr=0.01")),
    "DROppCL": Case(DROPPCL),
    "codecs": Case((UNEQUAL, "stop.rounds=2", CODECS)),
    "unbatched": Case((UNEQUAL, NORMED), batched=False),
    "a sweep side by side": Case((UNEQUAL, "sweep={seed: [0, 1], train.lr: [0.1, 0.03]}")),
    "float32": Case((UNEQUAL, "runtime.dtype=float32"), 1e-4),
    "float16": Case((UNEQUAL, "runtime.dtype=float16"), 0.02),
    "bfloat16": Case((UNEQUAL, "runtime.dtype=bfloat16"), 0.08),
    "adamfp16": Case((UNEQUAL, *HALF_ADAM, "train.optimizer=adamfp16"), 0.02),
    "ampadam": Case((UNEQUAL, *HALF_ADAM, "train.optimizer=ampadam"), 0.02),
}


def losses(results: Results, run: str | None = None) -> list[float]:
    rows = [row for row in results.rows("devices") if run in (None, row["run"])]
    return [float(row["loss"]) for row in rows if row["loss"]]


def compare(expected: list[float], found: list[float], tolerance: float) -> Findings:
    gap = max(abs(a - b) for a, b in zip(expected, found, strict=True))
    # A device that did not train at all must not pass.
    moved = max(abs(loss - expected[0]) for loss in expected)
    return {
        "passed": gap <= tolerance < moved / 5,
        "largest_gap": gap,
        "tolerance": tolerance,
        "loss_moved": moved,
    }


def on_device(runner: Runner, config: Path, *settings: str, batched: bool = True) -> Results:
    batching = (f"runtime.batch={str(batched).lower()}", "runtime.side_by_side=16")
    return runner.run(config, runner.device, *settings, *batching)


def agrees(runner: Runner, config: Path, case: Case) -> Findings:
    serial = runner.run(config, "cpu", *case.settings)
    results = on_device(runner, config, *case.settings, batched=case.batched)
    findings = compare(losses(serial), losses(results), case.tolerance)
    findings["steps_per_pass"] = results.of_last_run("profile")["steps_per_pass"]
    findings["same_traffic"] = results.rows("communication") == serial.rows("communication")
    all_ended_well = all(row["status"] == "ok" for row in results.rows("summary"))
    return findings | {"passed": findings["passed"] and findings["same_traffic"] and all_ended_well}


def contains_divergence(runner: Runner, config: Path) -> Findings:
    """No infinity of one model may reach the others in its batch."""
    alone = runner.run(config, "cpu", UNEQUAL, NORMED)
    both = on_device(runner, config, UNEQUAL, NORMED, "sweep.train.lr=[1e300, 0.1]")
    wild, tame = both.rows("summary")
    findings = compare(losses(alone), losses(both, tame["run"]), 1e-9)
    return findings | {"passed": findings["passed"] and wild["status"] == "diverged"}


def repeats(runner: Runner, config: Path) -> Findings:
    """The small batch memory makes many windows, between which idle models move."""
    settings = (UNEQUAL, NORMED, "runtime={dtype: float32, batch_memory: 1MiB}", "stop.rounds=12")
    tables = [
        on_device(runner, config, *settings, f"runtime.memory={memory}").rows("devices")
        for memory in ("device", "device", "pinned", "host")
    ]
    same = [table == tables[0] for table in tables[1:]]
    return {"passed": all(same), **dict(zip(("again", "pinned", "host"), same, strict=True))}


def comparisons(runner: Runner) -> dict[str, Callable[[], Findings]]:
    config = runner.scratch / "comparison.yaml"
    config.write_text(CONFIG)
    return {
        **{name: partial(agrees, runner, config, case) for name, case in CASES.items()},
        "a run that diverges beside another": partial(contains_divergence, runner, config),
        "repeatability": partial(repeats, runner, config),
    }
