"""Reads the uncompressed files that Starling caches."""

from pathlib import Path

import torch
from torch import Tensor


def read_idx(path: Path, header_bytes: int) -> Tensor:
    mapped = torch.from_file(str(path), size=path.stat().st_size, dtype=torch.uint8, device="cpu")
    return mapped[header_bytes:].to(torch.get_default_device())


def read_split(folder: Path, prefix: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder / f"{prefix}-images-idx3-ubyte", 16).view(-1, 784)
    return images, read_idx(folder / f"{prefix}-labels-idx1-ubyte", 8).long()
