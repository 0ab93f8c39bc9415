"""Seeds the process's random generators for a while, and notices their use."""

import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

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
