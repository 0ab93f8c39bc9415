"""Runs configs under two programs, and says which columns of which CSVs differ."""

import argparse
import csv
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[2] / "configs"


def gap(one: str, other: str) -> float:
    try:
        return abs(float(one) - float(other))
    except ValueError:
        return float("inf")


def table_differences(before: Path, after: Path, tolerance: float) -> list[str]:
    """A later build may add columns, but only at the end."""
    with before.open(newline="") as first, after.open(newline="") as second:
        old, new = csv.reader(first), csv.reader(second)
        columns = next(old)
        if next(new)[: len(columns)] != columns:
            return ["the columns differ"]
        gaps: dict[str, float] = {}
        for was, now in zip_longest(old, new):
            if was is None or now is None:
                return ["the number of rows differs"]
            for column, one, other in zip(columns, was, now, strict=False):
                if one != other and not gap(one, other) < tolerance:
                    gaps[column] = max(gaps.get(column, 0), gap(one, other))
    return [
        f"{column} differs" + (f" by up to {size:.3g}" if size < float("inf") else "")
        for column, size in gaps.items()
    ]


def differences(before: Path, after: Path, tolerance: float = 0) -> list[str]:
    """Of two output folders' merged tables, which hold every run's rows."""
    return [
        f"{table.name}: {difference}"
        for table in sorted(before.glob("*.csv"))
        for difference in (
            table_differences(table, after / table.name, tolerance)
            if (after / table.name).exists()
            else ["it is missing"]
        )
    ]


def compare(programs: list[Path], config: Path, options: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("before", "after")]
        for program, folder in zip(programs, folders, strict=True):
            done = subprocess.run(
                [program.absolute(), "run", config, "--out", folder, "--no-report", *options],
                capture_output=True,
                text=True,
                check=False,
            )
            if not (folder / "summary.csv").exists():
                return [f"{program} gave no results: {done.stderr.strip()}"]
        return differences(folders[0], folders[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs=2, type=Path)
    parser.add_argument("configs", nargs="*", type=Path, help="by default, all in configs/")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--dry-run", action="store_true")
    given = parser.parse_intermixed_args()
    options = [f"--set={assignment}" for assignment in given.set] + ["--dry-run"] * given.dry_run
    differing = 0
    for config in given.configs or sorted(CONFIGS.glob("*.yaml")):
        found = compare(given.programs, config, options)
        print(
            f"{config.name}: {'differs' if found else 'the same'}", *found, sep="\n  ", flush=True
        )
        differing += bool(found)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
