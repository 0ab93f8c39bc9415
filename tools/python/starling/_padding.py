"""Pads named features and targets whose rows differ in length, and marks the padding in masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import ConfigError
from ._examples import IGNORED_TARGET, Arrays
from ._large_arrays import room

_MASK = "attention_mask"


def _lengths(rows: Any) -> Any:
    return (
        np.array([len(row) for row in rows])
        if isinstance(rows, list)
        else np.full(len(rows), rows.shape[1])
    )


def _padded(rows: Any, length: int, filling: int, dtype: Any) -> Any:
    result = room((len(rows), length, *rows[0].shape[1:]), dtype)
    result[...] = filling
    for place, row in zip(result, rows, strict=True):
        place[: len(row)] = row
    return result


def _pad(columns: Sequence[Any], filling: int, name: str) -> tuple[list[Any], list[Any]]:
    """Gives one column of every part, and the lengths of its rows if those differ."""
    forms = {rows.shape[1:] if not isinstance(rows, list) else None for rows in columns}
    if None not in forms and len(forms) == 1:
        return list(columns), []
    shapes = {row.shape[1:] if row.ndim else None for rows in columns for row in rows}
    if None in shapes or len(shapes) > 1:
        raise ConfigError(f"the examples of {name} differ in more than their length; resize them")
    # An empty list has no type of its own.
    types = {row.dtype for rows in columns for row in rows if row.size}
    lengths, dtype = list(map(_lengths, columns)), np.result_type(*types, np.int8)
    longest = max(each.max() for each in lengths)
    return [_padded(rows, longest, filling, dtype) for rows in columns], lengths


def pad_all(parts: Sequence[Arrays]) -> None:
    """All get one length. Each length that no mask shows yet gets one, as a further feature."""
    names = list(parts[0].x)
    if any(list(part.x) != names for part in parts):
        raise ConfigError(f"only some of the data's examples have the features {names}")
    ragged: dict[str, list[Any]] = {}
    for name in names:
        columns, ragged[name] = _pad([part.x[name] for part in parts], 0, name)
        for part, column in zip(parts, columns, strict=True):
            part.x[name] = column
    shown = [lengths for name, lengths in ragged.items() if name.endswith("mask") and lengths]
    for name, lengths in ragged.items():
        if not lengths or any(all(map(np.array_equal, lengths, other)) for other in shown):
            continue
        mask = (
            name.replace("input_ids", _MASK)
            if name.endswith("input_ids")
            else _MASK
            if not shown
            else f"{name}_mask"
        )
        if mask in parts[0].x:
            raise ConfigError(f"the rows of {name} and of {mask} differ in length")
        shown.append(lengths)
        for part, own in zip(parts, lengths, strict=True):
            part.x[mask] = (np.arange(part.x[name].shape[1]) < own[:, None]).astype(np.int8)
    for part, targets in zip(
        parts, _pad([part.y for part in parts], IGNORED_TARGET, "the targets")[0], strict=True
    ):
        part.y = targets
