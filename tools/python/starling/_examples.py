"""Reads one set of examples, in whatever form PyTorch, NumPy, pandas or Hugging Face has it."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from ._errors import ConfigError
from ._export import _generators, _hugging_face

if TYPE_CHECKING:
    import pandas as pd

FORMS = "a pair (x, y) of tensors or arrays, a DataFrame, a Dataset, or a list or dict of those"


@dataclass
class Arrays:
    x: Any
    y: Any
    channels: str | None = None
    """Where the images have theirs, if their source shows that."""
    from_records: bool = False
    """Whether data.label and data.features chose them among named columns."""
    users: Any = None
    """Whose each example is, if data.device names a column."""


@dataclass
class Table:
    frame: "pd.DataFrame"
    label: list[str] | None = None


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_array(value: object) -> bool:
    is_series = "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)
    return is_series or isinstance(value, torch.Tensor | np.ndarray)


def is_pair(value: object) -> bool:
    """Two DataFrames are a pair in a tuple, and two devices' in a list."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    x, y = value
    return is_array(x) or (is_frame(x) and (isinstance(value, tuple) or not is_frame(y)))


def read_examples(given: Any, key: str, settings: Mapping[str, Any]) -> Arrays | Table:
    if isinstance(given, DataLoader):
        raise ConfigError(f"{key} is a DataLoader; give its dataset, and set train.batch_size")
    given = _hugging_face.with_plain_rows(given)
    if type(given) is TensorDataset:
        given = given.tensors
    if is_frame(given):
        return Table(given)
    if is_pair(given):
        return _from_pair(given[0], given[1], key)
    is_dataset = hasattr(given, "__getitem__") or isinstance(given, Iterable)
    if not is_dataset or is_array(given) or isinstance(given, str | bytes | tuple | Mapping):
        raise ConfigError(f"{key} is {type(given).__name__}, but must be {FORMS}")
    is_streamed = isinstance(given, IterableDataset) or hasattr(given, "__iter__")
    before = _generators.states()
    rows = list(given) if is_streamed else [given[index] for index in range(len(given))]
    if not rows:
        raise ConfigError(f"{key} holds no examples")
    # A transform that seldom acts still draws for every example, and then all are compared.
    tries = len(rows) if _generators.used_since(before) else 50
    if key.startswith("data.train") and _changes_when_read_again(given, rows, tries):
        raise ConfigError(
            f"{key} gives other examples each time that it is read, as with a random transform, "
            "but Starling reads it only once. Remove the transform, and set data.augment to shift "
            "and mirror images at every step; or give one fixed draw, as list(dataset)"
        )
    if isinstance(rows[0], Mapping):
        return _from_records(given, rows, key, settings)
    return _stack(rows, key)


def _changes_when_read_again(given: Any, rows: list[Any], tries: int) -> bool:
    if isinstance(given, list | Iterator):
        return False
    if hasattr(given, "__getitem__") and not isinstance(given, IterableDataset):
        tried = range(0, len(rows), max(len(rows) // tries, 1))
        return any(_content(given[index]) != _content(rows[index]) for index in tried)
    # A stream may shuffle its examples, and may have none left.
    return not {_content(row) for row in rows}.issuperset(map(_content, islice(given, tries)))


def _content(value: Any) -> int:
    """A hash of the numbers, arrays and pictures in an example."""
    if isinstance(value, list) and value and isinstance(value[0], Number):
        return hash(repr(value))
    if isinstance(value, Mapping | tuple | list):
        return hash(tuple(map(_content, value.values() if isinstance(value, Mapping) else value)))
    is_numbers = is_array(value) or _is_picture(value) or isinstance(value, int | float | np.number)
    return hash(_array(value).tobytes()) if is_numbers else 0


def _array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        tensor = value.to_dense()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    if _is_picture(value) and value.mode not in ("L", "RGB", "F"):
        if value.mode.startswith("I"):
            return np.asarray(value, dtype=np.float32)
        value = value.convert("L" if value.mode in ("1", "LA") else "RGB")
    array = np.asarray(value)
    return np.asarray(array.tolist()) if array.dtype == object else array


def _is_picture(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _from_pair(x: Any, y: Any, key: str) -> Arrays | Table:
    lengths = [len(part) if getattr(part, "ndim", 1) else 0 for part in (x, y)]
    if lengths[0] != lengths[1] or lengths[0] == 0:
        raise ConfigError(f"{key} has {lengths[0]} examples and {lengths[1]} targets")
    if not is_frame(x):
        return _checked(Arrays(_array(x), _array(y), _channels_of(x)), key)
    import pandas as pd

    if isinstance(y, pd.Series | pd.DataFrame) and not x.index.equals(y.index):
        raise ConfigError(f"{key}: the examples and the targets have different indexes")
    targets = pd.DataFrame(y if isinstance(y, pd.Series | pd.DataFrame) else _array(y))
    label = [name if isinstance(name, str) else f"label {name}" for name in targets.columns]
    if shared := set(label) & set(x.columns):
        raise ConfigError(f"{key}: the target {shared.pop()} is also among the features")
    parts = [x.reset_index(drop=True), targets.set_axis(label, axis=1).reset_index(drop=True)]
    return Table(pd.concat(parts, axis=1), label)


def _channels_of(images: Any) -> str | None:
    if _is_picture(images):
        return "last"
    is_last = getattr(images, "ndim", 0) >= 3 and images.shape[-1] <= 4 < images.shape[-3]
    return "first" if isinstance(images, torch.Tensor) and not is_last else None


def _checked(arrays: Arrays, key: str) -> Arrays:
    if arrays.x.dtype.kind not in "biuf":
        raise ConfigError(f"{key}: its examples must be real numbers, but are {arrays.x.dtype}")
    if arrays.y.dtype.kind not in "biufUS":
        raise ConfigError(f"{key}: its targets must all be numbers or all be text")
    return arrays


def _stack(rows: Sequence[Any], key: str) -> Arrays:
    for index, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise ConfigError(f"{key}: example {index} must be a pair (x, y), or a dict")
    # Photographs in colour mostly have a few grey ones among them.
    has_colour = any(_is_picture(x) and x.mode == "RGB" for x, _ in rows)
    columns: tuple[list[Any], list[Any]] = ([], [])
    for index, (x, y) in enumerate(rows):
        is_grey = _is_picture(x) and x.mode in ("1", "L", "LA")
        row = (x.convert("RGB") if has_colour and is_grey else x, y)
        for column, value in zip(columns, row, strict=True):
            column.append(_array(value))
            if column[-1].shape != column[0].shape:
                raise ConfigError(
                    f"{key}: example {index} has the shape {list(column[-1].shape)}, but the "
                    f"first has {list(column[0].shape)}; resize or pad them to one"
                )
    if len({array.dtype == np.uint8 for array in columns[0]}) > 1:
        raise ConfigError(f"{key}: some of its examples are bytes, and others are not")
    arrays = Arrays(np.stack(columns[0]), np.stack(columns[1]), _channels_of(rows[0][0]))
    return _checked(arrays, key)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _from_records(
    given: Any, rows: Sequence[Any], key: str, settings: Mapping[str, Any]
) -> Arrays | Table:
    """A row's one array or image is its features. Rows of plain values make a table."""
    first = rows[0]
    label, device = settings.get("label", "label"), settings.get("device")
    others = [*listed(label), device, *listed(settings.get("ignore"))]
    names = [name for name in listed(settings.get("features", list(first))) if name not in others]
    arrays = [name for name in names if name in first and _array(first[name]).ndim > 0]
    indicators = _label_indicators(given, rows, label)
    if not arrays:
        return _table_of_records(given, rows, label, indicators)
    for option, column in (("label", label), ("device", device)):
        if column is not None and (not isinstance(column, str) or column not in first):
            raise ConfigError(
                f"{key} has no column {column}; set data.{option} to one of {list(first)}"
            )
    if len(names) > 1:
        raise ConfigError(
            f"{key} has the columns {names}; set data.features to the one to learn from"
        )
    targets = [row[label] for row in rows] if indicators is None else indicators
    stacked = _stack([(row[arrays[0]], y) for row, y in zip(rows, targets, strict=True)], key)
    users = None if device is None else np.stack([_array(row[device]) for row in rows])
    if users is not None and users.dtype == object:
        raise ConfigError(f"{key}: some of its examples have no {device}")
    return replace(stacked, from_records=True, users=users)


def _label_indicators(given: Any, rows: Sequence[Any], label: Any) -> Any:
    """A 0 or 1 for each class, if the label lists classes. Tags of tokens would repeat one."""
    names = _hugging_face.class_names(given, label, in_lists=True)
    if not names or label not in rows[0]:
        return None
    lists = [_array(row[label]).tolist() for row in rows]
    known = set(range(len(names)))
    if any(not isinstance(own, list) or len(known & set(own)) < len(own) for own in lists):
        return None
    indicators = np.zeros((len(rows), len(names)), np.float32)
    for row, own in zip(indicators, lists, strict=True):
        row[[int(index) for index in own]] = 1
    return indicators


def _table_of_records(given: Any, rows: Sequence[Any], label: Any, indicators: Any) -> Table:
    import pandas as pd

    frame = pd.DataFrame([{name: _array(row[name]).tolist() for name in row} for row in rows])
    for name in frame.columns:
        classes = _hugging_face.class_names(given, name)
        is_coded = classes and frame[name].dropna().isin(range(-1, len(classes))).all()
        if is_coded and name not in listed(label):
            frame[name] = frame[name].map(dict(enumerate(classes))).astype("category")
    if indicators is None:
        return Table(frame)
    columns = [f"{label}={name}" for name in _hugging_face.class_names(given, label, in_lists=True)]
    targets = pd.DataFrame(indicators, columns=columns)
    return Table(pd.concat([frame.drop(columns=label), targets], axis=1), columns)
