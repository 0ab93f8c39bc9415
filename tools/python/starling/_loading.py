"""Loads the engine, on the LibTorch of this Python's PyTorch."""

import importlib
import sys
from pathlib import Path

from ._build import PYTORCH
from ._build import VERSION as VERSION


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _require_pytorch() -> None:
    wanted = _minor(PYTORCH)
    install = f"pip install 'torch=={wanted}.*'"
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(f"Starling needs PyTorch {wanted}. Run: {install}") from None
    if _minor(torch.__version__) != wanted:
        raise ImportError(
            f"this Starling was built for PyTorch {wanted}, but this Python has PyTorch "
            f"{torch.__version__}. Either run: {install}\nor build Starling for the PyTorch that "
            "you have, with: pip install --no-cache-dir SOURCE, where SOURCE is Starling's git URL "
            "or folder, after pip uninstall starling-fl"
        )


_require_pytorch()
_HERE = Path(__file__).parent
_CERTIFICATES = _HERE / "share/cacert.pem"
importlib.import_module("._core", __package__).use_package_files(
    str(_CERTIFICATES) if _CERTIFICATES.exists() else "",
    [sys.executable, "-P", str(_HERE / "_parquet.py")],
)
