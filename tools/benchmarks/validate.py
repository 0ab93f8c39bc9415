"""Runs a study, and prints its results beside published ones. It fails if any is too far off."""

import argparse
import csv
import statistics
import subprocess
import sys
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[2] / "configs"

# Steps and accuracy (three seeds) of UT-MPC/swarm at f87fe31, in the order of swarm-table.yaml.
SWARM = [
    (180, 0.193),
    (360, 0.772),
    (36, 0.722),
    (180, 0.789),
    (144, 0.732),
    (144, 0.733),
    (150, 0.751),
    (180, 0.740),
    (30, 0.719),
    (180, 0.784),
    (150, 0.786),
    (96, 0.744),
    (24, 0.703),
    (6, 0.590),
]
# Best accuracy in percent, and its deviation, in Flower's reproduction of NIID-Bench.
NIID = [(88.09, 0.29), (88.15, 0.42), (88.44, 0.25), (88.22, 0.12)]

Settings = dict[str, list[dict[str, str]]]


def swarm_table(settings: Settings) -> list[bool]:
    print(
        "| `strategy` | `l2` | Steps | Original | Accuracy | Original | Within the band |\n"
        + "|---" * 7
        + "|"
    )
    verdicts = []
    for (name, runs), (steps, accuracy) in zip(settings.items(), SWARM, strict=True):
        ours = statistics.mean(float(run["accuracy"]) for run in runs)
        band = 0.08 if steps == 6 else 0.04
        verdicts.append(
            all(int(run["steps"]) == steps for run in runs) and abs(ours - accuracy) <= band
        )
        print(
            f"| `{name}` | {runs[0]['train.l2']} | {runs[0]['steps']} | {steps} | {ours:.3f} | {accuracy:.3f} | {'yes' if verdicts[-1] else 'NO'} |"
        )
    return verdicts


def niid_table(settings: Settings) -> list[bool]:
    print("| `strategy` | Starling | Published | Within 1 point |\n" + "|---" * 4 + "|")
    verdicts = []
    for (name, runs), (accuracy, deviation) in zip(settings.items(), NIID, strict=True):
        ours = 100 * float(runs[0]["best_accuracy"])
        verdicts.append(abs(ours - accuracy) <= 1)
        print(
            f"| `{name}` | {ours:.2f} | {accuracy} ± {deviation} | {'yes' if verdicts[-1] else 'NO'} |"
        )
    return verdicts


def main() -> None:
    tables = {"swarm": ("swarm-table", swarm_table), "niid": ("niid-bench", niid_table)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starling")
    parser.add_argument("table", choices=tables)
    parser.add_argument("out", nargs="?", help="finished runs in it are kept")
    arguments = parser.parse_args()
    name, show = tables[arguments.table]
    out = Path(arguments.out or f"results/{name}")
    command = [arguments.starling, "run", CONFIGS / f"{name}.yaml", "--out", out, "--resume"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    settings: Settings = {}
    with (out / "summary.csv").open(newline="") as summary:
        for row in csv.DictReader(summary):
            settings.setdefault(row["strategy"], []).append(row)
    sys.exit(0 if all(show(settings)) else 1)


if __name__ == "__main__":
    main()
