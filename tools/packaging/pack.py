"""Packs a built Starling, and all its libraries but PyTorch's and the C library, into one archive."""

import argparse
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from carried import copy_notices, copy_stripped, own_libraries
from find_torch import package_folder, version_in

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GPU_CHECK = [
    "gpu_*.py",
    "peers/gossip_pytorch.py",
    "peers/uneven_pytorch.py",
    "peers/fashion_mnist.py",
    "peers/federated_jobs.py",
    "peers/small_transformer.py",
]


def fill(folder: Path, program: Path, toolchain: Path, patchelf: str, pytorch: str) -> None:
    shared = folder / "share/starling"
    scripts = shared / "tools/benchmarks"
    for part in (folder / "bin", folder / "lib", folder / "libexec", scripts):
        part.mkdir(parents=True)

    libraries = own_libraries(program, toolchain, patchelf)
    copies = {folder / "lib" / name: library for name, library in libraries.items()}
    for copy, original in {folder / "libexec/starling": program, **copies}.items():
        copy_stripped(original, copy, toolchain)
        # Unlike a run path, this comes before whatever LD_LIBRARY_PATH a cluster's modules set.
        subprocess.run(
            [patchelf, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy], check=True
        )

    for launcher in ("starling", "gpu-check"):
        shutil.copy(HERE / launcher, folder / "bin")
    shutil.copy(HERE / "find_torch.py", folder / "libexec")
    (folder / "libexec/pytorch-version").write_text(pytorch + "\n")
    (scripts / "peers").mkdir()
    for pattern in GPU_CHECK:
        for script in (ROOT / "tools/benchmarks").glob(pattern):
            shutil.copy(script, scripts / Path(pattern).parent)
    for name in ("configs", "docs"):
        shutil.copytree(ROOT / name, shared / name)
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, shared)
    copy_notices(list(libraries.values()), toolchain, shared, [])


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
