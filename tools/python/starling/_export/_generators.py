"""Seeds or fixes the process's random draws for a while, and notices them."""

import math
import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
turn = threading.RLock()
"""Those who seed the generators hold it, and so do exports, which patch PyTorch for all threads."""


def states() -> dict[str, bytes]:
    return {
        "random": pickle.dumps(random.getstate()),
        "numpy.random": pickle.dumps(np.random.get_state()),
        "torch": torch.get_rng_state().numpy().tobytes(),
    }


def used_since(before: dict[str, bytes]) -> list[str]:
    return [name for name, state in states().items() if state != before[name]]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with turn:
        gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
        generators = (torch.default_generator, *gpus)
        of_torch = [each.get_state() for each in generators]
        of_python, of_numpy = random.getstate(), np.random.get_state()
        try:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for each in generators:
                each.manual_seed(seed)
            yield
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)
            for each, state in zip(generators, of_torch, strict=True):
                each.set_state(state)


@contextmanager
def borrowed(seed: int = 0) -> Iterator[Callable[[], list[str]]]:
    """Seeds them, and gives a function that names those which have been used since."""
    with seeded(seed):
        before = states()
        yield lambda: used_since(before)


def _uniform(like: torch.Tensor) -> torch.Tensor:
    places = torch.arange(1, like.numel() + 1, dtype=torch.float64)
    return (places * _GOLDEN_RATIO).frac().to(like.dtype).view(like.shape)


def _normal(like: torch.Tensor) -> torch.Tensor:
    return (_uniform(like) * 2 - (1 - 2**-24)).erfinv() * math.sqrt(2)


class FixedDraws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Gives PyTorch's random ops the same draws that the engine's have while a module is checked.

    Every coin that can comes up 1, so dropout keeps everything. Other draws follow a sequence.
    """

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
