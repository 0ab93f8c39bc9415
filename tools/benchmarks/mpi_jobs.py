"""Starts split runs on this machine, and kills them."""

import os
import signal
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path

# mpirun listens on every interface and refuses to be held to loopback, so it gets a network of
# its own that has nothing else.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net"]
LOOPBACK_ONLY += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
NOTE_PID = ["sh", "-c", 'echo $$ > rank$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
"""Before a program, it leaves each rank's process id in the working folder."""


def mpirun(ranks: int, binding: str = "none") -> list[str]:
    options = f"--allow-run-as-root --oversubscribe --bind-to {binding} -n {ranks}"
    return [*LOOPBACK_ONLY, "mpirun", *f"{options} --mca pml ob1 --mca btl self,sm".split()]


def ops_saved(out: Path) -> int:
    """The most finished ops in any of a study's checkpoints."""
    most = 0
    for path in out.glob("runs/*/checkpoint"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            _, _, length_of_maker = struct.unpack("<8sQQ", file.read(24))
            file.seek(length_of_maker, os.SEEK_CUR)
            submitted, _, unfinished = struct.unpack("<QQQ", file.read(24))
            most = max(most, submitted - unfinished)
    return most


def signal_midway(
    command: list[str], out: Path, rank: int, number: signal.Signals
) -> tuple[int, str]:
    """Signals a rank once some ops are in a checkpoint, and gives the job's status and errors.

    The command runs in the folder above `out`, and must use NOTE_PID.
    """
    with subprocess.Popen(
        command, cwd=out.parent, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as job:
        while job.poll() is None and ops_saved(out) < 5:
            time.sleep(0.0005)
        if job.poll() is None:
            os.kill(int((out.parent / f"rank{rank}").read_text()), number)
        errors = job.communicate()[1]
    return job.returncode, errors
