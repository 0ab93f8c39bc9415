"""Puts the compiled module into a wheel's package, with all its libraries but PyTorch's and C's."""

import argparse
import subprocess
from pathlib import Path

from carried import copy_notices, copy_stripped, needed_by, own_libraries

CPP_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")


def private_name(name: str) -> str:
    """Another package may have loaded a library of the same name, in another version."""
    return f"starling-{name}"


def fill(package: Path, module: Path, toolchain: Path, patchelf: str) -> None:
    libraries = own_libraries(module, toolchain, patchelf)
    copies = {package / "lib" / private_name(name): path for name, path in libraries.items()}
    (package / "lib").mkdir(parents=True, exist_ok=True)
    for copy, original in {package / module.name: module, **copies}.items():
        is_module = original == module
        copy_stripped(original, copy, toolchain)
        renamed = [name for name in needed_by(copy, patchelf) if name in libraries]
        changes = [
            [word for name in renamed for word in ("--replace-needed", name, private_name(name))],
            ["--force-rpath", "--set-rpath", "$ORIGIN/lib" if is_module else "$ORIGIN"],
        ]
        if is_module:
            # Objects and exceptions pass between Starling and PyTorch, so they must share one C++
            # runtime. This puts the machine's first, and ours supplies only what that one lacks.
            changes.append([word for name in CPP_RUNTIME for word in ("--add-needed", name)])
        else:
            changes.append(["--set-soname", copy.name])
        for change in filter(None, changes):
            subprocess.run([patchelf, *change, copy], check=True)
    copy_notices(list(libraries.values()), toolchain, package / "share", ["nanobind"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--module", "--toolchain", "--package"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--patchelf", required=True)
    given = parser.parse_args()
    fill(given.package, given.module, given.toolchain.resolve(), given.patchelf)


if __name__ == "__main__":
    main()
