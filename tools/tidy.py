"""Runs clang-tidy on the fewest of the build's groups of sources that cover the files to check."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RULES = [ROOT / ".clang-tidy", ROOT / "tools/setup/lint.txt"]


def git_files(*arguments: str) -> set[Path]:
    names = subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()
    return {ROOT / name for name in names if (ROOT / name).is_file()}


def files_read(entry: dict[str, str]) -> set[Path]:
    """The sources and headers that one compile command reads, without the system's."""
    command = shlex.split(entry["command"])
    del command[command.index("-o") : command.index("-o") + 2]
    rule = subprocess.check_output([*command, "-MM", "-MG"], cwd=entry["directory"], text=True)
    words = shlex.split(rule.replace("\\\n", " "))[1:]
    return {Path(entry["directory"], word).resolve() for word in words}


def stamp_of(file: Path, folder: Path) -> Path:
    """It exists once this content has passed under these rules, in any checkout."""
    return (
        folder / hashlib.sha256(b"".join(each.read_bytes() for each in [*RULES, file])).hexdigest()
    )


def covering(groups: dict[str, set[Path]], wanted: set[Path]) -> list[str]:
    chosen: list[str] = []
    while True:
        best = max(groups, key=lambda group: len(groups[group] & wanted))
        if not groups[best] & wanted:
            return chosen
        chosen.append(best)
        wanted = wanted - groups[best]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--clang-tidy", "--toolchain", "--build", "--passed"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--since")
    options = parser.parse_args()
    options.passed.mkdir(parents=True, exist_ok=True)

    wanted = git_files("ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.h")
    if options.since:
        changed = git_files("diff", "--name-only", options.since)
        changed |= git_files("ls-files", "--others", "--exclude-standard")
        if not changed & set(RULES):
            wanted &= changed
        wanted = {file for file in wanted if not stamp_of(file, options.passed).exists()}
    if not wanted:
        return 0
    entries = json.loads((options.build / "compile_commands.json").read_text())
    entries = list(
        {each["file"]: each for each in entries if "cmake_pch" not in each["file"]}.values()
    )

    def tidy(group: str) -> bool:
        command = [
            *(options.clang_tidy, "-p", options.build, "--quiet", f"--config-file={RULES[0]}"),
            *("--extra-arg=-w", f"--extra-arg=--gcc-toolchain={options.toolchain}"),
            f"--extra-arg=--sysroot={options.toolchain}/x86_64-conda-linux-gnu/sysroot",
        ]
        return subprocess.run([*command, group], check=False).returncode == 0

    with ThreadPoolExecutor(options.jobs) as pool:
        groups = dict(
            zip([each["file"] for each in entries], pool.map(files_read, entries), strict=True)
        )
        chosen = covering(groups, wanted) if options.since else list(groups)
        verdicts = list(pool.map(tidy, chosen))
    read = {True: set[Path](), False: set[Path]()}
    for group, verdict in zip(chosen, verdicts, strict=True):
        read[verdict] |= groups[group]
    for file in (read[True] - read[False]) & wanted:
        stamp_of(file, options.passed).touch()
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
