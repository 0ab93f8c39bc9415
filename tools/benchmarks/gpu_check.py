"""Compares a GPU with the CPU, checks that it repeats, and times it against plain PyTorch."""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from gpu_comparisons import comparisons
from gpu_runner import Findings, Runner
from gpu_timings import Sizes, speedups, timings, write_generated_images


def cached_images() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("STARLING_CACHE") or caches / "starling") / "data/fashion-mnist"


def describe_machine(runner: Runner) -> Findings:
    return {
        "starling": runner.call(runner.starling, "info").splitlines(),
        "pytorch": str(torch.__version__),
        "python": platform.python_version(),
        "system": platform.platform(),
    }


def describe_gpu(device: str) -> Findings:
    gpu = torch.cuda.get_device_properties(device)
    return {"model": gpu.name, "compute_capability": f"{gpu.major}.{gpu.minor}"}


def attempt(name: str, step: Callable[[], Findings]) -> Findings:
    """Whatever goes wrong is a finding, so that the other steps still run."""
    start = time.monotonic()
    try:
        findings: Findings = {"passed": True, **step()}
    except Exception as error:
        findings = {"passed": False, "error": f"{type(error).__name__}: {error}"}
    shown = [
        f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in findings.items()
        if key != "passed" and not isinstance(value, list | dict)
    ]
    print("ok    " if findings["passed"] else "FAILED", f"{name}: {', '.join(shown)}", flush=True)
    return {"name": name, **findings, "wall_seconds": round(time.monotonic() - start, 2)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__)
    parser.add_argument("starling", help=argparse.SUPPRESS)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the check without a GPU")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"), help="for the findings")
    parser.add_argument("--clients", type=int, default=100, help="in each round of a timed FedAvg")
    parser.add_argument("--crowd-time", default="2min", help="virtual time of the timed crowd")
    parser.add_argument("--minutes", type=float, default=9, help="what is left then is not run")
    arguments = parser.parse_args()
    if not 1 <= arguments.clients <= 100:
        parser.error("--clients must be from 1 to 100")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    checks: list[Findings] = []
    timed: list[Findings] = []
    report: Findings = {"format_version": 1, "device": arguments.device, "passed": False}

    def save() -> None:
        whole = {**report, "checks": checks, "timings": timed, "speedups": speedups(timed)}
        try:
            arguments.out.write_text(json.dumps(whole, indent=2) + "\n")
        except OSError as error:
            sys.exit(f"cannot write {arguments.out}: {error.strerror}; choose another --out")

    save()
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(arguments.starling, arguments.device, Path(scratch), arguments.minutes * 60)
        images = cached_images()
        report["timed_data"] = "Fashion-MNIST"
        if len(list(images.glob("*-ubyte"))) < 4:
            report["timed_data"] = "generated images of Fashion-MNIST's shape"
            write_generated_images(images := Path(scratch))
        sizes = Sizes(arguments.clients, arguments.crowd_time)
        facts: dict[str, Callable[[], Findings]] = {"machine": lambda: describe_machine(runner)}
        if runner.device != "cpu":
            facts["GPU"] = lambda: describe_gpu(runner.device)
        for findings, steps in (
            (checks, facts | comparisons(runner)),
            (timed, timings(runner, images, sizes)),
        ):
            for name, step in steps.items():
                findings.append(attempt(name, step))
                save()

    failed = [str(each["name"]) for each in checks + timed if not each["passed"]]
    report["passed"] = not failed
    save()
    for name, speedup in speedups(timed).items():
        print(f"{name}: {speedup:.2f} times as fast as the plain loop")
    print(f"The findings are in {arguments.out}.")
    if failed:
        sys.exit(f"{len(failed)} failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
