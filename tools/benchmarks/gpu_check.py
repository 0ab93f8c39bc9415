"""Compares a GPU with the CPU, checks that it repeats, and times it against plain PyTorch."""

import argparse
import csv
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
CONFIGS = HERE.parents[1] / "configs"


def write_stand_in_data(folder: Path) -> None:
    """Noisy patterns with Fashion-MNIST's shapes, for a machine that cannot fetch it."""
    generator = torch.Generator().manual_seed(0)
    patterns = torch.randint(96, (10, 784), generator=generator, dtype=torch.uint8)
    for prefix, count in (("train", 60_000), ("t10k", 10_000)):
        labels = torch.arange(count) % 10
        images = patterns[labels] + torch.randint(
            160, (count, 784), generator=generator, dtype=torch.uint8
        )
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 0x803, count, 28, 28) + images.numpy().tobytes()
        )
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 0x801, count) + bytes(labels.tolist())
        )


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


class Check:
    def __init__(self, starling: str, device: str, data: Path, scratch: Path) -> None:
        self.starling, self.device, self.data, self.out = starling, device, data, scratch / "out"

    def run(self, config: str, device: str, *settings: str) -> float:
        options = [
            word
            for setting in ("data.name=idx", f"data.path={self.data}", *settings)
            for word in ("--set", setting)
        ]
        return timed(
            self.starling,
            "run",
            CONFIGS / config,
            "--out",
            self.out,
            "--force",
            "--quiet",
            "--device",
            device,
            *options,
        )

    def losses(self, config: str, device: str, *settings: str) -> list[float]:
        self.run(config, device, *settings)
        with (self.out / "accuracy.csv").open(newline="") as file:
            return [float(row["loss"]) for row in csv.DictReader(file)]

    def agrees(self, config: str, *settings: str) -> bool:
        exact = (*settings, "runtime.dtype=float64", "network.precision=float64")
        on_cpu, on_card = (
            self.losses(config, "cpu", *exact),
            self.losses(config, self.device, *exact, "runtime.batch=true"),
        )
        gap = max(abs(a - b) for a, b in zip(on_cpu, on_card, strict=True))
        repeats = [
            self.losses(
                config, self.device, *settings, "runtime.batch=true", f"runtime.memory={memory}"
            )
            for memory in ("device", "device", "pinned", "host")
        ]
        same = all(losses == repeats[0] for losses in repeats)
        print(
            f"{config} {' '.join(settings)}: float64 losses differ from the CPU's by {gap:.1e}; repeatable: {same}"
        )
        return gap < 1e-9 and same

    def race(self, config: str, settings: list[str], *loop: str | Path) -> None:
        batched, single = (
            self.run(config, self.device, *settings, f"runtime.batch={batch}")
            for batch in ("true", "false")
        )
        plain = timed(sys.executable, "-B", *loop, "--device", self.device)
        print(
            f"{config} {' '.join(settings)}: batched {batched:.1f} s, unbatched {single:.1f} s, plain PyTorch {plain:.1f} s ({plain / batched:.1f}x)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling")
    parser.add_argument("data", type=Path, help="where Starling caches Fashion-MNIST")
    parser.add_argument("--device", default="cuda", help="cpu rehearses the check without a GPU")
    parser.add_argument("--clients", default="100", help="in each round of the timed FedAvg")
    parser.add_argument("--crowd-time", default="5min", help="virtual time of the timed crowd")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, data = Path(name), arguments.data
        if not (data / "train-images-idx3-ubyte").exists():
            print("Fashion-MNIST is not cached, so generated images of its shape stand in")
            write_stand_in_data(data := scratch)
        check = Check(arguments.starling, arguments.device, data, scratch)
        brief = [
            "data.partition={kind: iid, examples: 30}",
            "stop.rounds=2",
            "evaluate.per_label=20",
        ]
        verdicts = [
            check.agrees("fedavg.yaml", *brief, f"model={model}") for model in ("2nn", "lenet")
        ]
        verdicts.append(
            check.agrees("quickstart.yaml", "stop.time=1min", "seed=0", "evaluate={per_label: 5}")
        )

        check.race(
            "fedavg.yaml",
            [f"strategy.clients_per_round={arguments.clients}"],
            HERE / "fedavg_pytorch.py",
            data,
            "--clients",
            arguments.clients,
        )
        shorter = f"stop.time={arguments.crowd_time}"
        timed(
            arguments.starling,
            "contacts",
            CONFIGS / "crowd.yaml",
            "--set",
            shorter,
            "--out",
            scratch / "contacts.csv",
        )
        check.race(
            "crowd.yaml", [shorter], HERE / "gossip_pytorch.py", data, scratch / "contacts.csv"
        )
    sys.exit(
        0 if all(verdicts) else "the device and the CPU disagree, or the device does not repeat"
    )


if __name__ == "__main__":
    main()
