"""Keeps large examples in files, from which the system reads them as they are needed."""

import io
import math
import os
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from . import _core

LARGE = 256 << 20
"""So many bytes go to a file in the cache folder, which is gone once nothing refers to it."""


def room(shape: Sequence[int], dtype: Any) -> Any:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE:
        return np.empty(shape, dtype)
    os.makedirs(folder := _core.Catalog.cache_folder(), exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        # A full disk is then an error here, and not a crash later.
        os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "r+", shape=tuple(shape))


def stacked(arrays: Sequence[Any]) -> Any:
    dtype = np.result_type(*{each.dtype for each in arrays})
    return np.stack(arrays, out=room((len(arrays), *arrays[0].shape), dtype))


def npy_file(parts: Sequence[Any]) -> Any:
    """The bytes of a .npy file of these arrays, one after the other."""
    dtype = np.result_type(*{part.dtype for part in parts})
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    facts = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), facts)
    file = room([header.tell() + math.prod(shape) * dtype.itemsize], np.uint8)
    file[: header.tell()] = np.frombuffer(header.getvalue(), np.uint8)
    np.concatenate(parts, out=file[header.tell() :].view(dtype).reshape(shape))
    return file


def kept_rows(rows: Iterable[Any]) -> list[Any]:
    """All of a Dataset's rows. Once they are large, the arrays of further ones go to files."""
    held, free = 0, np.empty(0, np.uint8)

    def kept(value: Any) -> Any:
        nonlocal held, free
        if type(value) in (tuple, dict):
            return (
                tuple(map(kept, value))
                if type(value) is tuple
                else dict(zip(value, map(kept, value.values()), strict=True))
            )
        is_tensor = (
            type(value) is torch.Tensor
            and value.layout == torch.strided
            and value.dtype != torch.bfloat16
        )
        if not is_tensor and not (type(value) is np.ndarray and value.dtype != object):
            return value
        if (held := held + value.nbytes) < LARGE or not value.ndim:
            return value
        array = value.numpy(force=True) if is_tensor else value
        if len(free) < array.nbytes:
            free = room([max(LARGE, array.nbytes)], np.uint8)
        moved = np.ndarray(array.shape, array.dtype, free)
        moved[...], free = array, free[-(-array.nbytes // 8) * 8 :]
        return torch.from_numpy(moved) if is_tensor else moved

    return [kept(row) for row in rows]
