"""Finds this Python's PyTorch without importing it, which would take seconds.

find_torch.py cmake              prints the folder of its CMake config
find_torch.py libraries VERSION  prints its library path, if it is that version
"""

import importlib.util
import runpy
import sys
from pathlib import Path
from typing import NoReturn


def refuse(message: str) -> NoReturn:
    print(f"starling: {message}", file=sys.stderr)
    sys.exit(2)


def package_folder(wanted: str = "PyTorch") -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        refuse(f"{sys.executable} has no PyTorch; set PYTHON to a Python that has {wanted}")
    return Path(spec.origin).parent


def version_in(package: Path) -> str:
    return str(runpy.run_path(str(package / "version.py"))["__version__"])


def library_path(wanted: str) -> str:
    package = package_folder(f"PyTorch {wanted}")
    if version_in(package) != wanted:
        refuse(
            f"this bundle was built for PyTorch {wanted}, but {sys.executable} has PyTorch "
            f"{version_in(package)}. Set PYTHON to a Python that has {wanted}, or make a bundle "
            f"for {version_in(package)} with tools/bundle"
        )
    # A conda package holds only links to its libraries. NVIDIA's libraries load each other by name.
    folders = [(package / "lib/libtorch_cpu.so").resolve().parent]
    folders += sorted(folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib"))
    return ":".join(map(str, folders))


if __name__ == "__main__":
    if sys.argv[1] == "cmake":
        print((package_folder() / "share/cmake/Torch").resolve())
    else:
        print(library_path(sys.argv[2]))
