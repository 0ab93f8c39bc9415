"""Gathers the licences of what a bundle or a wheel carries, and refuses any that it may not."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

Package = dict[str, Any]
"""The record that conda keeps of an installed package."""

ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "bzip2-1.0.6",
    "curl",
    "IJG",
    "ISC",
    "MIT",
    "Zlib",
    "zlib-acknowledgement",
    # These bind only the library's own files, which are carried unchanged or can be replaced.
    "LGPL-2.1-only",
    "LGPL-2.1-or-later",
    "MPL-2.0",
    # The exception lets a program under any licence carry GCC's runtime.
    "GPL-3.0-only WITH GCC-exception-3.1",
}

GPL_3 = "share/man/man7/gpl.7"
TEXTS_IN_TOOLCHAIN = {
    "libgcc": [GPL_3, "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"],
    "libstdcxx": [GPL_3, "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"],
}
"""For the packages that have no folder of licences."""


def is_allowed(expression: str) -> bool:
    """Every licence of an SPDX expression must be, since metadata cannot say which one applies."""
    terms = re.split(r" AND | OR ", re.sub(r"[()]", "", expression))
    return ALLOWED.issuperset(terms)


def texts_of(package: Package, toolchain: Path) -> dict[Path, Path]:
    """By the name that each gets. There are none unless all are there."""
    if listed := TEXTS_IN_TOOLCHAIN.get(package["name"]):
        texts = {Path(Path(name).name): toolchain / name for name in listed}
        return texts if all(text.is_file() for text in texts.values()) else {}
    folder = Path(package["extracted_package_dir"]) / "info/licenses"
    found = [text for text in folder.rglob("*") if text.is_file() and text.stat().st_size > 0]
    return {text.relative_to(folder): text for text in found}


def faults_of(package: Package, toolchain: Path) -> list[str]:
    faults = []
    if not is_allowed(package.get("license") or ""):
        faults.append(
            f"{package['name']} has the licence {package.get('license') or 'unknown'}, which is "
            "not allowed in tools/packaging/licenses.py; pin a build that does without it"
        )
    if not texts_of(package, toolchain):
        faults.append(
            f"the licence text of {package['name']} is missing; if conda's cache was cleaned, "
            f"remove {toolchain}, so that it is installed again"
        )
    return faults


def copy_licenses(files: list[Path], names: list[str], toolchain: Path, folder: Path) -> None:
    """Of each conda package that is named, or that one of the files belongs to."""
    wanted = {str(file.relative_to(toolchain)) for file in files}
    records = sorted((toolchain / "conda-meta").glob("*.json"))
    packages: list[Package] = [
        package
        for package in (json.loads(record.read_text()) for record in records)
        if package["name"] in names or not wanted.isdisjoint(package["files"])
    ]
    known = {item for package in packages for item in (package["name"], *package["files"])}
    faults = [
        f"{item} comes from no installed package, so its licence is unknown"
        for item in sorted({*wanted, *names} - known)
    ]
    faults += [fault for package in packages for fault in faults_of(package, toolchain)]
    if faults:
        sys.exit("starling: cannot pack, since\n" + "\n".join(f"  {fault}" for fault in faults))
    folder.mkdir()
    for package in packages:
        for name, text in texts_of(package, toolchain).items():
            copy = folder / package["name"] / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, copy)
    (folder / "packages.txt").write_text(
        "".join(f"{p['name']} {p['version']} {p['build']}: {p['license']}\n" for p in packages)
    )
