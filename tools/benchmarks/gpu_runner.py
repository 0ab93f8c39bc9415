"""Runs the programs of the GPU check, each in a process of its own and within its time."""

import csv
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Findings = dict[str, Any]

# One program that hangs must leave time for the others.
LONGEST_CALL_SECONDS = 120


@dataclass(frozen=True)
class Results:
    folder: Path

    def rows(self, table: str) -> list[dict[str, str]]:
        with (self.folder / f"{table}.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    def last_run(self) -> Path:
        return self.folder / "runs" / self.rows("summary")[-1]["run"]

    def of_last_run(self, name: str) -> Findings:
        return dict(json.loads((self.last_run() / f"{name}.json").read_text()))


class Runner:
    def __init__(self, starling: str, device: str, scratch: Path, seconds: float) -> None:
        self.starling, self.device, self.scratch = starling, device, scratch
        self.deadline = time.monotonic() + seconds
        self.runs = 0

    def call(self, *command: str | Path) -> str:
        left = min(self.deadline - time.monotonic(), LONGEST_CALL_SECONDS)
        if left <= 0:
            raise TimeoutError("it was not run, since the check's time was up")
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=left)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"it was stopped after {left:.0f} s") from None
        if done.returncode != 0:
            raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-2000:]}")
        return done.stdout

    def run(self, config: Path, device: str, *settings: str, threads: int | None = None) -> Results:
        self.runs += 1
        out = self.scratch / f"out-{self.runs}"
        options = ["--device", device, "--quiet", "--no-report", "--profile"]
        options += [word for setting in settings for word in ("--set", setting)]
        if threads is not None:
            options += ["--threads", str(threads)]
        self.call(self.starling, "run", config, "--out", out, *options)
        return Results(out)
