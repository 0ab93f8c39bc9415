"""Keeps code that names a GPU on the CPU while it is turned into a graph.

A graph runs on the device of its run, whichever device it names.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def _moved(thing: Any) -> Any:
    if isinstance(thing, torch.Tensor):
        return thing.cpu() if thing.is_cuda else thing
    if isinstance(thing, torch.device | str) and re.fullmatch(r"cuda(:\d+)?", str(thing)):
        return torch.device("cpu")
    return thing


def _all_moved(thing: Any) -> Any:
    return type(thing)(map(_all_moved, thing)) if type(thing) in (list, tuple) else _moved(thing)


class _CpuForCuda(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            return _moved(args[0])
        args, kwargs = (
            _all_moved(args),
            {name: _all_moved(each) for name, each in (kwargs or {}).items()},
        )
        return func(*args, **kwargs)


@contextmanager
def on_the_cpu() -> Iterator[None]:
    """It also overrides `torch.set_default_device`."""
    torch.get_device_module("cuda")  # PyTorch would keep what it finds under the mode for ever.
    with torch.device("cpu"), _CpuForCuda():
        yield


def move_attributes(module: torch.nn.Module) -> None:
    """`module.cpu()` overlooks tensors that are neither parameters nor buffers."""
    for part in module.modules():
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):
                vars(part)[name] = value.cpu()
