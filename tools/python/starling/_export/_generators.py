"""Notices the use of the process's random generators, which a run's seed does not reach."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


def states() -> dict[str, bytes]:
    return {
        "random": pickle.dumps(random.getstate()),
        "numpy.random": pickle.dumps(np.random.get_state()),
        "torch": torch.get_rng_state().numpy().tobytes(),
    }


def used_since(before: dict[str, bytes]) -> list[str]:
    return [name for name, state in states().items() if state != before[name]]


@contextmanager
def borrowed(seed: int = 0) -> Iterator[Callable[[], list[str]]]:
    """Seeds them for a while. It gives a function that names those which have been used since."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            before = states()
            yield lambda: used_since(before)
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
