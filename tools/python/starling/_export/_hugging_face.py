"""Knows the objects of Hugging Face's datasets and of flwr-datasets, without importing either."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_TABLE_FORMATS = ("pandas", "arrow", "polars")
"""In these, a row comes as a table of one row."""


def by_device(given: Any) -> Any:
    """The partitions of a partitioner, under their natural ids if they have any."""
    if not hasattr(type(given), "num_partitions") or not hasattr(given, "load_partition"):
        return given
    parts = [given.load_partition(index) for index in range(given.num_partitions)]
    names = getattr(given, "partition_id_to_natural_id", None)
    return {names[index]: part for index, part in enumerate(parts)} if names else parts


def with_plain_rows(given: Any) -> Any:
    """A pair of columns becomes a pair of arrays."""
    if isinstance(given, tuple):
        return tuple(np.asarray(part[:]) if _is_column(part) else part for part in given)
    form = getattr(given, "format", None)
    if isinstance(form, Mapping) and form.get("type") in _TABLE_FORMATS:
        return given.with_format(None, columns=form["columns"])
    return given


def _is_column(value: object) -> bool:
    return type(value).__name__ == "Column" and type(value).__module__.startswith("datasets.")


def class_names(given: Any, column: object, in_lists: bool = False) -> list[str]:
    """Those of a ClassLabel column, or of a column of lists of them. Any other has none."""
    features = getattr(given, "features", None)
    is_known = isinstance(features, Mapping) and isinstance(column, str)
    feature: Any = features.get(column) if is_known and features else None
    if in_lists:
        feature = feature[0] if isinstance(feature, list) else getattr(feature, "feature", None)
    return list(getattr(feature, "names", None) or [])
