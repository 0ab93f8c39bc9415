"""Runs a config through the Python package, and prints the call's seconds and the accuracy."""

import argparse
import csv
import runpy
import time
from pathlib import Path
from typing import Any

from federated_jobs import JOBS, make_model

import starling

ROOT = Path(__file__).resolve().parents[3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="the name of a file in configs")
    parser.add_argument("out", type=Path)
    parser.add_argument("--module", choices=JOBS, help="the job whose nn.Module is the model")
    parser.add_argument("--strategy", help="my-NAME is that of docs/python/NAME.py")
    given = parser.parse_args()
    changes: dict[str, Any] = {}
    if given.module:
        changes["model"] = make_model(JOBS[given.module])
    if given.strategy:
        changes["strategy" if given.config == "methods.yaml" else "strategy.name"] = given.strategy
        runpy.run_path(str(ROOT / f"docs/python/{given.strategy.removeprefix('my-')}.py"))

    config = ROOT / "configs" / given.config
    start = time.perf_counter()
    starling.run(config, set=changes, out=given.out, force=True, threads=2, device="cpu")
    seconds = time.perf_counter() - start
    with (given.out / "summary.csv").open(newline="") as file:
        print(seconds, next(csv.DictReader(file))["accuracy"])


if __name__ == "__main__":
    main()
