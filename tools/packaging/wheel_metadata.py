"""Tells scikit-build-core which PyTorch a wheel is for. As a script, it prints its CMake folder."""

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def users_pytorch() -> Path | None:
    """pip hides the environment's packages from a build, through these two variables."""
    unhidden = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    ask = [sys.executable, "-B", str(HERE / "find_torch.py"), "cmake"]
    answer = subprocess.run(ask, env=unhidden, capture_output=True, text=True, check=False)
    return Path(answer.stdout.strip()) if answer.returncode == 0 else None


def cmake_folder() -> Path:
    if found := users_pytorch():
        return found
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        sys.exit("starling: this Python has no PyTorch to build against; pip install torch first")
    return Path(spec.origin).parent / "share/cmake/Torch"


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    """Without a PyTorch of the user's, it is built for the newest, which pip then installs too."""
    return [] if users_pytorch() else ["torch>=2.10"]


def _first_match(pattern: str, file: Path) -> str:
    return str(re.findall(pattern, file.read_text())[0])


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    versions = cmake_folder() / "TorchConfigVersion.cmake"
    pytorch = _first_match(r'PACKAGE_VERSION "(\d+\.\d+)', versions)
    return {
        "version": _first_match(r"Starling VERSION (\S+)", HERE.parents[1] / "CMakeLists.txt"),
        "dependencies": [f"torch=={pytorch}.*", *settings["dependencies"]],
    }


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


if __name__ == "__main__":
    print(cmake_folder())
