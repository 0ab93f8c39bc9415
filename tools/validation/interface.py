"""Prints what a script may rely on: a program's names, keys, defaults, commands and flags."""

import re
import subprocess
import sys
from collections.abc import Iterator


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def names_and_keys(program: str) -> Iterator[str]:
    kind = place = ""
    for line in output_of(program, "describe", "--all").splitlines():
        if line.startswith("## "):
            kind = place = line[3:]
        elif line.startswith("### "):
            place = f"{kind} / {line[4:]}"
            yield place
        elif row := re.match(r"\| `(.+?)` \| (.*?) \| (.*) \|", line):
            key, default, meaning = row.groups()
            yield f"{place} / {key} = {default.strip('`')}".strip()
            if choices := re.search(r"Takes one of (.*)\.$", meaning):
                yield from (f"{place} / {key} takes {word}" for word in choices[1].split(", "))


def commands_and_flags(program: str) -> Iterator[str]:
    listed = re.split("subcommands:", output_of(program, "--help"), flags=re.IGNORECASE)[1]
    for command in ["", *re.findall(r"^  (\w[\w-]*)", listed, re.MULTILINE)]:
        usage = output_of(program, *command.split(), "--help")
        for flags in re.findall(r"^ +((?:-[\w-]+,? *)+)", usage, re.MULTILINE):
            for flag in flags.replace(",", " ").split():
                yield " ".join(["starling", *command.split(), flag])


if __name__ == "__main__":
    print(*names_and_keys(sys.argv[1]), *commands_and_flags(sys.argv[1]), sep="\n")
