"""Checks that the example configs give the same CSVs however their runs are split."""

import json
import runpy
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

import yaml
from mpi_jobs import NOTE_PID, mpirun, signal_midway
from published_data import (
    all_images,
    fetched,
    write_all_for_training,
    write_fedvls_split,
    write_pfedme_synthetic,
)
from workloads import CONFIGS

SECONDS = {"crowd": 10, "asynchronous": 30, "families": 60}
"""Of virtual time, where ten minutes would take too long."""
OWN_STEPS = {"decentralized", "published/fltrust", "start/gossip"}
"""Their strategies have their own number of steps, and refuse another."""


def all_configs() -> list[str]:
    return sorted(
        str(path.relative_to(CONFIGS).with_suffix("")) for path in CONFIGS.rglob("*.yaml")
    )


def shortened(name: str) -> dict[str, Any]:
    """It keeps every strategy and setting of the sweep, but only the first seed."""
    config: dict[str, Any] = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    sweep = config.get("sweep", {})
    sweep.pop("seed", None)
    together = sweep.get("together", [])
    if "rounds" in config.get("stop", {}) or any("stop.rounds" in each for each in together):
        config["stop"] = {"rounds": 3}
        for each in together:
            each.pop("stop.rounds", None)
        if name not in OWN_STEPS:
            train = config.setdefault("train", {})
            train.pop("epochs", None)
            train["steps"] = 2
    else:
        config["stop"] = {"time": f"{SECONDS.get(name, 600)}s"}
    if name == "published/mcmahan":
        config["data"]["name"] = "fashion-mnist"  # It has the same form, and is already at hand.
    if not sweep:
        config.pop("sweep", None)
    is_sampled = "examples" in config.get("evaluate", {})
    if "task" not in config and not is_sampled and name != "published/accountants":
        config.setdefault("evaluate", {})["per_label"] = 10
    return config


def write_inputs(name: str, starling: str, cache: Path, folder: Path) -> None:
    if name == "exported/quantile":
        runpy.run_path(shutil.copy(CONFIGS / "exported/quantile.py", str(folder)))
    elif name == "published/pfedme":
        write_pfedme_synthetic(folder / "pfedme.npz")
    elif name == "published/pfllib":
        images = all_images(fetched("fashion-mnist", starling, cache))
        write_all_for_training(folder / "pfllib.npz", images)
    elif name == "published/fedvls":
        images = all_images(fetched("fashion-mnist", starling, cache))
        write_fedvls_split(folder / "fedvls.npz", images, 0.5)


def tables_in(out: Path) -> dict[Path, bytes]:
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*.csv")}


def faults_of(name: str, starling: str, cache: Path, folder: Path, ranks: list[int]) -> list[str]:
    """Runs it on each number of ranks. Then it loses one of three, and resumes on two."""
    (folder / "config.yaml").write_text(yaml.safe_dump(shortened(name), sort_keys=False))
    write_inputs(name, starling, cache, folder)
    run = [starling, "run", "config.yaml", "--device", "cpu", "--no-report", "--quiet", "--out"]

    def tables_after(command: list[str], out: str, *options: str) -> dict[Path, bytes]:
        subprocess.run([*command, out, *options], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return tables_in(folder / out)

    expected = tables_after(run, "whole")
    faults = [
        f"it differs on {count} ranks"
        for count in ranks
        if tables_after([*mpirun(count), *run], f"on-{count}", "--split") != expected
    ]
    often = "--set=output.checkpoint_every=0"
    command = [*mpirun(3), *NOTE_PID, *run, "killed", "--split", often]
    signal_midway(command, folder / "killed", len(name) % 3, signal.SIGKILL)
    if tables_after([*mpirun(2), *run], "killed", "--split", "--resume") != expected:
        faults.append("it differs after a rank was killed")
    manifests = (folder / "killed").glob("runs/*/manifest.json")
    if not any(json.loads(path.read_text())["resumed"] for path in manifests):
        faults.append("no run went on from a checkpoint")
    return faults
