"""Gives PyTorch's random ops the same draws that the engine's have while a module is checked."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def _uniform(like: torch.Tensor) -> torch.Tensor:
    places = torch.arange(1, like.numel() + 1, dtype=torch.float64)
    return (places * _GOLDEN_RATIO).frac().to(like.dtype).view(like.shape)


def _normal(like: torch.Tensor) -> torch.Tensor:
    return (_uniform(like) * 2 - (1 - 2**-24)).erfinv() * math.sqrt(2)


class FixedDraws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Every coin that can comes up 1, so dropout keeps everything. Other draws follow a sequence."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        given = {formal.name: formal.default_value for formal in func._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | dict(kwargs or {})
        if name == "native_dropout" and given["train"] is not False and given["p"] < 1:
            return args[0] / (1 - given["p"]), torch.ones_like(args[0], dtype=torch.bool)
        result = func(*args, **(kwargs or {}))
        if name in ("bernoulli", "bernoulli_"):
            result.copy_(torch.as_tensor(given.get("p", args[0])) > 0)
        elif name in ("rand", "rand_like"):
            result.copy_(_uniform(result))
        elif name in ("randn", "randn_like"):
            result.copy_(_normal(result))
        elif name == "uniform_":
            result.copy_(_uniform(result) * (given["to"] - given["from"]) + given["from"])
        elif name == "normal_":
            result.copy_(_normal(result) * given["std"] + given["mean"])
        return result
