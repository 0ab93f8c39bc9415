"""Reads a Dataset with a random transform again for every minibatch, as a DataLoader would."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _errors
from ._examples import Arrays
from ._export import _generators


class Redrawn:
    """The training examples, in the order in which the engine has read them."""

    def __init__(self, parts: Sequence[Arrays], has_channels_last: bool) -> None:
        self._parts, self._has_channels_last = parts, has_channels_last
        self._starts = [0, *itertools.accumulate(len(part.y) for part in parts)]
        self.rows = self._starts[-1]

    def draw(self, rows: Sequence[int], key: int) -> Any:
        """It gives the words for an exception in place of raising it."""
        try:
            with _generators.seeded(key):
                drawn = np.stack([self._row(row) for row in rows])
        except Exception as error:
            return _errors.record(error)
        return np.ascontiguousarray(
            np.moveaxis(drawn, 3, 1) if self._has_channels_last else drawn, np.float32
        )

    def _row(self, row: int) -> Any:
        owner = bisect.bisect(self._starts, row) - 1
        part, index = self._parts[owner], row - self._starts[owner]
        if part.read_again is None:
            return part.x[index]
        x, y = part.read_again(index)
        if x.shape != part.x.shape[1:] or not np.array_equal(y, part.y[index]):
            raise ValueError(
                f"example {index} has another shape or target than when it was first read"
            )
        return x
