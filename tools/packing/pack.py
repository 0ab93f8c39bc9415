"""Packs a built Starling, and all its libraries but PyTorch's and the C library, into one archive."""

import argparse
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from find_torch import package_folder, version_in

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GPU_CHECK = [
    "gpu_*.py",
    "gossip_pytorch.py",
    "uneven_pytorch.py",
    "fashion_mnist.py",
    "federated_jobs.py",
    "small_transformer.py",
]


def own_libraries(program: Path, toolchain: Path, patchelf: str) -> dict[str, Path]:
    """By the name that is asked for. The toolchain's folder does not hold the C library."""
    found: dict[str, Path] = {}
    users = [program]
    while users:
        needed = subprocess.check_output([patchelf, "--print-needed", users.pop()], text=True)
        for name in needed.split():
            library = toolchain / "lib" / name
            if name in found or name.startswith(("libtorch", "libc10")) or not library.exists():
                continue
            found[name] = library.resolve()
            users.append(library)
    return found


def copy_licenses(files: list[Path], toolchain: Path, folder: Path) -> None:
    """Of each conda package that one of the files belongs to."""
    wanted = {str(file.relative_to(toolchain)) for file in files}
    lines = []
    folder.mkdir()
    for record in sorted((toolchain / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]):
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        if texts.exists():
            shutil.copytree(texts, folder / package["name"])
    (folder / "packages.txt").write_text("".join(lines))


def fill(folder: Path, program: Path, toolchain: Path, patchelf: str, pytorch: str) -> None:
    shared = folder / "share/starling"
    scripts = shared / "tools/benchmarks"
    for part in (folder / "bin", folder / "lib", folder / "libexec", scripts):
        part.mkdir(parents=True)

    libraries = own_libraries(program, toolchain, patchelf)
    copies = {folder / "lib" / name: library for name, library in libraries.items()}
    for copy, original in {folder / "libexec/starling": program, **copies}.items():
        # A plugin finds the program's names in its dynamic symbols, which stay.
        strip = toolchain / "bin/x86_64-conda-linux-gnu-strip"
        subprocess.run([strip, "--strip-unneeded", "-o", copy, original], check=True)
        # Unlike a run path, this comes before whatever LD_LIBRARY_PATH a cluster's modules set.
        subprocess.run(
            [patchelf, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy], check=True
        )

    for launcher in ("starling", "gpu-check"):
        shutil.copy(HERE / launcher, folder / "bin")
    shutil.copy(HERE / "find_torch.py", folder / "libexec")
    (folder / "libexec/pytorch-version").write_text(pytorch + "\n")
    for pattern in GPU_CHECK:
        for script in (ROOT / "tools/benchmarks").glob(pattern):
            shutil.copy(script, scripts)
    for name in ("configs", "docs"):
        shutil.copytree(ROOT / name, shared / name)
    certificates = toolchain / "ssl/cacert.pem"
    for file in (ROOT / "README.md", ROOT / "LICENSE", certificates):
        shutil.copy(file, shared)
    compiled_in = ["boost/version.hpp", "CLI/CLI.hpp", "nlohmann/json.hpp", "indicators/color.hpp"]
    headers = [toolchain / "include" / header for header in compiled_in]
    copy_licenses([*libraries.values(), certificates, *headers], toolchain, shared / "licenses")


def for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--program", "--toolchain", "--out"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--patchelf", required=True)
    arguments = parser.parse_args()
    pytorch = version_in(package_folder())
    out: Path = arguments.out
    # The archive appears under its name only when it is whole.
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder, partial = Path(scratch) / "starling", Path(scratch) / "partial"
        fill(folder, arguments.program, arguments.toolchain.resolve(), arguments.patchelf, pytorch)
        with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
            archive.add(folder, folder.name, filter=for_anyone)
        partial.replace(out)
    print(f"{out}: {out.stat().st_size / 2**20:.1f} MiB, for PyTorch {pytorch}")


if __name__ == "__main__":
    main()
