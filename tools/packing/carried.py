"""The libraries that a bundle or a wheel carries, and their licences."""

import json
import shutil
import subprocess
from pathlib import Path

COMPILED_IN = ["libboost-headers", "cli11", "nlohmann_json", "eigen", "indicators"]


def needed_by(file: Path, patchelf: str) -> list[str]:
    return subprocess.check_output([patchelf, "--print-needed", file], text=True).split()


def own_libraries(program: Path, toolchain: Path, patchelf: str) -> dict[str, Path]:
    """By the name that is asked for. The toolchain's folder does not hold the C library."""
    found: dict[str, Path] = {}
    users = [program]
    while users:
        for name in needed_by(users.pop(), patchelf):
            library = toolchain / "lib" / name
            if name in found or name.startswith(("libtorch", "libc10")) or not library.exists():
                continue
            found[name] = library.resolve()
            users.append(library)
    return found


def copy_licenses(files: list[Path], names: list[str], toolchain: Path, folder: Path) -> None:
    """Of each conda package that is named, or that one of the files belongs to."""
    wanted = {str(file.relative_to(toolchain)) for file in files}
    lines = []
    folder.mkdir()
    for record in sorted((toolchain / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]) and package["name"] not in names:
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        if texts.exists():
            shutil.copytree(texts, folder / package["name"])
    (folder / "packages.txt").write_text("".join(lines))


def copy_stripped(original: Path, copy: Path, toolchain: Path) -> None:
    """A plugin finds Starling's names among the dynamic symbols, which stay."""
    strip = toolchain / "bin/x86_64-conda-linux-gnu-strip"
    subprocess.run([strip, "--strip-unneeded", "-o", copy, original], check=True)


def copy_notices(libraries: list[Path], toolchain: Path, folder: Path, more: list[str]) -> None:
    """The licences, with those of `more` packages, and the certificates that libcurl trusts."""
    certificates = toolchain / "ssl/cacert.pem"
    folder.mkdir(exist_ok=True)
    shutil.copy(certificates, folder)
    copy_licenses([*libraries, certificates], COMPILED_IN + more, toolchain, folder / "licenses")
