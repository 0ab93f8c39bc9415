"""The libraries that a bundle or a wheel carries."""

import shutil
import subprocess
from pathlib import Path

from licenses import copy_licenses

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
