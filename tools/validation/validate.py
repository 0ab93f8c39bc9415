"""Runs a study, and prints its results beside published ones. It fails if any is too far off."""

import argparse
import csv
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import published_data
import published_tables as tables

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
TABLES: dict[str, tuple[str, Callable[[list[tables.Runs]], list[bool]]]] = {
    "swarm": ("swarm-table", tables.show_swarm),
    "niid": ("niid-bench", partial(tables.show_cells, tables.NIID)),
    "niid-iid": ("published/niid-iid", partial(tables.show_cells, tables.NIID_IID)),
    "niid-labels": ("published/niid-labels", partial(tables.show_cells, tables.NIID_LABELS)),
    "fltrust": ("published/fltrust", partial(tables.show_cells, tables.FLTRUST)),
    "pfedme": ("published/pfedme", partial(tables.show_cells, tables.PFEDME)),
    "pfllib": ("published/pfllib", partial(tables.show_cells, tables.PFLLIB)),
    "dp-sgd": ("published/dp-sgd", partial(tables.show_cells, tables.DP_SGD)),
    "fedvls-0.5": ("published/fedvls", partial(tables.show_cells, tables.FEDVLS_MILD)),
    "fedvls-0.1": ("published/fedvls", partial(tables.show_cells, tables.FEDVLS_SKEWED)),
    "mcmahan": ("published/mcmahan", tables.show_mcmahan),
}


def made_data(arguments: argparse.Namespace, out: Path) -> list[str]:
    """Writes the table's data beside its results, if it has its own, and gives the setting for it."""
    if not arguments.table.startswith(("pfedme", "pfllib", "fedvls")):
        return [f"data.path='{arguments.data}'"] if arguments.data else []
    path = out.resolve().with_name(f"{out.resolve().name}-data.npz")
    path.parent.mkdir(parents=True, exist_ok=True)

    def images(name: str) -> published_data.Images:
        folder = arguments.data or published_data.fetched(name, arguments.starling, arguments.cache)
        return published_data.all_images(folder)

    if arguments.table == "pfedme":
        published_data.write_pfedme_synthetic(path)
    elif arguments.table == "pfllib":
        published_data.write_all_for_training(path, images("fashion-mnist"))
    else:
        alpha = float(arguments.table.removeprefix("fedvls-"))
        published_data.write_fedvls_split(path, images("mnist"), alpha)
    return [f"data.path='{path}'"]


def settings_in(out: Path) -> list[tables.Runs]:
    with (out / "summary.csv").open(newline="") as summary:
        rows = list(csv.DictReader(summary))
    seeds = list(dict.fromkeys(row["seed"] for row in rows))
    by_seed = [[row for row in rows if row["seed"] == seed] for seed in seeds]
    return [list(runs) for runs in zip(*by_seed, strict=True)]


def run_for(minutes: float, run: Callable[[int], None], rounds: int) -> None:
    """Extends all the runs together, each time by a third of the rounds that still fit."""
    end, more = time.monotonic() + 60 * minutes, 1
    while more > 0:
        start = time.monotonic()
        rounds += more
        run(rounds)
        fitting = int((end - time.monotonic()) / ((time.monotonic() - start) / more))
        more = min(fitting, max(fitting // 3, 1), 2 * more)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/validate", description=__doc__)
    parser.add_argument("starling", help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("out", nargs="?", help="finished runs in it are kept")
    parser.add_argument("--seeds", type=int, help="run this many, from 0")
    parser.add_argument(
        "--data",
        type=lambda name: Path(name).resolve(),
        help="a folder with your own copy of its IDX files",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--rounds", type=int, help="cut the runs short")
    length.add_argument("--minutes", type=float, help="add as many rounds as this time allows")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    config, show = TABLES[arguments.table]
    name = arguments.table if arguments.table.startswith("fedvls") else Path(config).name
    out = Path(arguments.out or f"results/{name}")
    settings = made_data(arguments, out)
    if arguments.seeds:
        settings.append(f"sweep.seed={list(range(arguments.seeds))}")

    def run(rounds: int | None) -> None:
        shorter = [f"stop.rounds={rounds}", "output.final_state=true"] if rounds else []
        options = [word for setting in settings + shorter for word in ("--set", setting)]
        command = [arguments.starling, "run", CONFIGS / f"{config}.yaml", *options]
        if status := subprocess.call(
            [*command, "--out", out, "--resume"], stdout=subprocess.DEVNULL
        ):
            sys.exit(status)

    if arguments.minutes:
        earlier = settings_in(out)[0][0]["rounds"] if (out / "summary.csv").exists() else 0
        run_for(arguments.minutes, run, int(earlier))
    else:
        run(arguments.rounds)
    sys.exit(0 if all(show(settings_in(out))) else 1)


if __name__ == "__main__":
    main()
