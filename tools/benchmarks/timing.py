"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


def use_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def family_mib(pid: int) -> float:
    """Of a process and its descendants, with shared pages counted once."""
    total = 0.0
    with suppress(OSError, IndexError):  # It may end at any moment.
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total += int(rollup.split("Pss:")[1].split()[0]) / 1024
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(
                family_mib(int(child)) for child in (task / "children").read_text().split()
            )
    return total


@dataclass
class Contender:
    name: str
    command: list[str]
    has_workers: bool = False
    seconds: list[float] = field(default_factory=list)
    user_seconds: list[float] = field(default_factory=list)
    peaks_mib: list[float] = field(default_factory=list)
    output: str = ""
    errors: str = ""

    def run(self) -> None:
        samples = [0.0]
        ended = threading.Event()

        def sample(pid: int) -> None:
            while self.has_workers and not ended.wait(2):
                samples.append(family_mib(pid))

        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            with subprocess.Popen(self.command, stdout=out, stderr=errors) as process:
                threading.Thread(target=sample, args=[process.pid], daemon=True).start()
                _, status, usage = os.wait4(process.pid, 0)
            self.seconds.append(time.perf_counter() - start)
            ended.set()
            out.seek(0)
            errors.seek(0)
            self.output, self.errors = out.read(), errors.read()
            if status != 0:
                sys.exit(f"{self.name} failed:\n{self.errors}")
        self.user_seconds.append(usage.ru_utime)
        self.peaks_mib.append(max(usage.ru_maxrss / 1024, *samples))

    def median(self) -> float:
        return statistics.median(self.seconds)

    def peak_mib(self) -> float:
        return statistics.median(self.peaks_mib)
