"""The GPU check's timings of Starling beside plain PyTorch.

`seconds` leaves out starting the program and reading the data. On a device, a first short run in
the same process takes the cost of loading CUDA's libraries, for Starling and PyTorch alike.
"""

import json
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from gpu_runner import Findings, Results, Runner

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parents[1] / "configs"
BATCHED, UNBATCHED, ON_THE_CPU = "Starling batched", "Starling unbatched", "Starling on all cores"
PLAIN = "plain PyTorch loop"


@dataclass(frozen=True)
class Sizes:
    clients: int
    crowd_time: str


@dataclass(frozen=True)
class Job:
    config: Path
    settings: tuple[str, ...]
    limit: str
    """The key of the config that says when it stops."""
    warm_up: int | str
    length: int | str

    def whole(self) -> tuple[str, ...]:
        return (*self.settings, f"{self.limit}={self.length}")


def write_generated_images(folder: Path) -> None:
    """Noisy patterns with Fashion-MNIST's shapes, for a machine that cannot fetch it."""
    generator = torch.Generator().manual_seed(0)
    patterns = torch.randint(96, (10, 784), generator=generator, dtype=torch.uint8)
    for prefix, count in (("train", 60_000), ("t10k", 10_000)):
        labels = torch.arange(count) % 10
        pixels = bytearray(count * 784)
        images = torch.frombuffer(pixels, dtype=torch.uint8).view(count, 784)
        images.random_(160, generator=generator).add_(patterns[labels])
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 0x803, count, 28, 28) + pixels
        )
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 0x801, count) + bytes(labels.tolist())
        )


def findings_of(results: Results) -> Findings:
    profile, manifest = results.of_last_run("profile"), results.of_last_run("manifest")
    return {
        "seconds": manifest["wall_seconds"],
        "accuracy": float(results.rows("summary")[-1]["accuracy"]),
        **{key: profile[key] for key in ("steps", "steps_per_pass", "padding_share")},
        "hardware": manifest["hardware"],
    }


def on_device(runner: Runner, job: Job, batch: str) -> Findings:
    runs = [{"name": "warm-up", job.limit: job.warm_up}, {"name": "timed", job.limit: job.length}]
    settings = (
        f"runtime={{batch: {batch}, side_by_side: 1}}",
        f"sweep.together={json.dumps(runs)}",
    )
    return findings_of(runner.run(job.config, runner.device, *job.settings, *settings, threads=1))


def on_all_cores(runner: Runner, job: Job) -> Findings:
    return findings_of(runner.run(job.config, "cpu", *job.whole()))


def in_pytorch(runner: Runner, script: str, *arguments: str | Path) -> Findings:
    command = (sys.executable, "-B", HERE / "peers" / script, *arguments, "--device", runner.device)
    return dict(json.loads(runner.call(*command)))


def fedavg_in_pytorch(runner: Runner, job: Job, images: Path, *options: str) -> Findings:
    one_step = ("model=logistic", "strategy.clients_per_round=1", "stop.rounds=1")
    dealt = runner.run(job.config, "cpu", *job.settings, *one_step, "output.partition=true")
    partition = dealt.last_run() / "partition.csv"
    return in_pytorch(runner, "uneven_pytorch.py", images, partition, *options)


def crowd_in_pytorch(runner: Runner, job: Job, images: Path) -> Findings:
    contacts = runner.scratch / "contacts.csv"
    settings = [word for setting in job.whole() for word in ("--set", setting)]
    runner.call(runner.starling, "contacts", job.config, *settings, "--out", contacts)
    return in_pytorch(runner, "gossip_pytorch.py", images, contacts, "--timed")


def timings(runner: Runner, images: Path, sizes: Sizes) -> dict[str, Callable[[], Findings]]:
    steps: dict[str, Callable[[], Findings]] = {}

    def add_starling(name: str, job: Job) -> None:
        steps[f"{name}, {BATCHED}"] = partial(on_device, runner, job, "true")
        steps[f"{name}, {UNBATCHED}"] = partial(on_device, runner, job, "false")
        steps[f"{name}, {ON_THE_CPU}"] = partial(on_all_cores, runner, job)

    data = ("data.name=idx", f"data.path={json.dumps(str(images))}")
    for name, model, rounds in (("uneven", "2nn", 3), ("uneven with LeNet", "lenet", 1)):
        settings = (*data, f"model={model}", f"strategy.clients_per_round={sizes.clients}")
        job = Job(CONFIGS / "uneven.yaml", settings, "stop.rounds", 1, rounds)
        add_starling(name, job)
        options = ("--model", model, "--rounds", str(rounds), "--clients", str(sizes.clients))
        peer = partial(fedavg_in_pytorch, runner, job, images, *options)
        steps[f"{name}, {PLAIN}"] = peer
        steps[f"{name}, torch.func.vmap"] = partial(peer, "--vmap")

    crowd = Job(CONFIGS / "crowd.yaml", data, "stop.time", "1s", sizes.crowd_time)
    add_starling("crowd", crowd)
    steps[f"crowd, {PLAIN}"] = partial(crowd_in_pytorch, runner, crowd, images)
    return steps


def speedups(timed: list[Findings]) -> dict[str, float]:
    """Of every timing over the plain loop's on the same job."""
    seconds = {each["name"]: each["seconds"] for each in timed if "seconds" in each}
    plain = {name: f"{name.split(', ')[0]}, {PLAIN}" for name in seconds}
    return {
        name: seconds[plain[name]] / own
        for name, own in seconds.items()
        if plain[name] in seconds and plain[name] != name
    }
