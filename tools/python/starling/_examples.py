"""Reads one set of examples, in whatever form PyTorch, NumPy, pandas or Hugging Face has it."""

import bisect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from ._errors import ConfigError, record
from ._export import _generators, _hugging_face
from ._large_arrays import kept_rows, stacked

if TYPE_CHECKING:
    import pandas as pd

FORMS = "a pair (x, y) of tensors or arrays, a DataFrame, a Dataset, or a list or dict of those"
IGNORED_TARGET = -100
_GREY_MODES = ("1", "L", "LA")
_OF_A_TOKENIZER = ("input_ids", "attention_mask", "token_type_ids")


@dataclass
class Arrays:
    x: Any
    """An array, or a dict of named features. Rows that differ in length are still in a list."""
    y: Any
    channels: str | None = None
    """Where the images have theirs, if their source shows that."""
    columns: tuple[str, ...] = ()
    """Those of the features and of the label, if they were chosen among a record's."""
    users: Any = None
    """Whose each example is, if data.device names a column."""
    read_again: Callable[[int], tuple[Any, Any]] | None = None
    """It gives an example's features and target, if those are drawn anew each time."""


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
    if isinstance(x, Mapping):
        return isinstance(value, tuple) and not isinstance(y, Mapping)
    return is_array(x) or (is_frame(x) and (isinstance(value, tuple) or not is_frame(y)))


def is_tokenized(value: object) -> bool:
    """Whether it is a dict of columns, as a tokenizer gives."""
    return isinstance(value, Mapping) and _OF_A_TOKENIZER[0] in value


def read_examples(given: Any, key: str, settings: Mapping[str, Any]) -> Arrays | Table:
    if isinstance(given, DataLoader):
        raise ConfigError(f"{key} is a DataLoader; give its dataset, and set train.batch_size")
    given = _hugging_face.with_plain_rows(given)
    if type(given) is TensorDataset:
        given = given.tensors
    if is_tokenized(given):
        given = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    if is_frame(given):
        return Table(given)
    if is_pair(given):
        return _from_pair(given[0], given[1], key)
    is_dataset = hasattr(given, "__getitem__") or isinstance(given, Iterable)
    if not is_dataset or is_array(given) or isinstance(given, str | bytes | tuple | Mapping):
        raise ConfigError(f"{key} is {type(given).__name__}, but must be {FORMS}")
    is_streamed = isinstance(given, IterableDataset) or hasattr(given, "__iter__")
    before = _generators.states()
    rows = kept_rows(given if is_streamed else (given[index] for index in range(len(given))))
    if not rows:
        raise ConfigError(f"{key} holds no examples")
    # A transform that seldom acts still draws for every example, and then all are compared.
    tries = len(rows) if _generators.used_since(before) else 50
    changes = key.startswith("data.train") and _changes_when_read_again(given, rows, tries)
    examples = _from_rows(given, rows, key, settings)
    if not changes:
        return examples
    refusal = ConfigError(
        f"{key} gives other examples each time that it is read, as with a random transform. "
        "Starling can draw anew only from a Dataset with an index, one array of features and fixed "
        "targets. Give one fixed draw, as list(dataset)"
    )
    is_indexed = hasattr(given, "__getitem__") and not isinstance(given, IterableDataset)
    if not is_indexed or isinstance(examples, Table) or isinstance(examples.x, dict):
        raise refusal

    def read_again(index: int) -> tuple[Any, Any]:
        row = given[index]
        x, y = (
            row
            if isinstance(row, tuple | list)
            else (row[examples.columns[0]], row[examples.columns[1]])
        )
        is_grey = _is_picture(x) and examples.x.ndim == 4 and x.mode in _GREY_MODES
        return _array(x.convert("RGB") if is_grey else x), _array(y)

    if not all(
        np.array_equal(read_again(index)[1], examples.y[index])
        for index in range(min(len(rows), 50))
    ):
        raise refusal

    def seeded_draws() -> list[int]:
        with _generators.seeded(0):
            return [_content(read_again(index)[0]) for index in range(min(tries, len(rows)))]

    if seeded_draws() != seeded_draws():
        raise ConfigError(
            f"{key} draws from a generator of its own, or counts its readings, so a run could "
            "neither repeat nor resume. Draw from the global generator of torch, NumPy or random, "
            "which Starling seeds, or give one fixed draw, as list(dataset)"
        )
    return replace(examples, read_again=read_again)


def _from_rows(
    given: Any, rows: Sequence[Any], key: str, settings: Mapping[str, Any]
) -> Arrays | Table:
    if isinstance(rows[0], Mapping):
        return _from_records(given, rows, key, settings)
    for index, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise ConfigError(f"{key}: example {index} must be a pair (x, y), or a dict")
    if not isinstance(rows[0][0], Mapping):
        return _stack(rows, key)
    return _named(
        {name: [x[name] for x, _ in rows] for name in rows[0][0]}, [y for _, y in rows], key
    )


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
    if isinstance(x, Mapping):
        return _named(x, y, key)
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


def _column(values: Any) -> Any:
    """An array, or else a list of those of the rows."""
    if is_array(values) and values.dtype != object:
        return _array(values)
    rows = [_array(value) for value in values]
    return stacked(rows) if len({row.shape for row in rows}) == 1 else rows


def _named(features: Mapping[str, Any], targets: Any, key: str) -> Arrays:
    arrays = Arrays(
        {str(name): _column(values) for name, values in features.items()}, _column(targets)
    )
    for name, column in arrays.x.items():
        if len(column) != len(arrays.y) or not len(column):
            raise ConfigError(
                f"{key} has {len(column)} examples of {name}, and {len(arrays.y)} targets"
            )
        if any(
            part.dtype.kind not in "biuf"
            for part in (column if isinstance(column, list) else [column])
        ):
            raise ConfigError(f"{key}: its feature {name} must be numbers; tokenize text first")
    return arrays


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
    # Photographs in colour mostly have a few grey ones among them.
    has_colour = any(_is_picture(x) and x.mode == "RGB" for x, _ in rows)
    columns: tuple[list[Any], list[Any]] = ([], [])
    for index, (x, y) in enumerate(rows):
        is_grey = _is_picture(x) and x.mode in _GREY_MODES
        row = (x.convert("RGB") if has_colour and is_grey else x, y)
        for column, value in zip(columns, row, strict=True):
            column.append(_array(value))
            if column[-1].shape != column[0].shape:
                raise ConfigError(
                    f"{key}: example {index} has the shape {list(column[-1].shape)}, but the "
                    f"first has {list(column[0].shape)}; resize them to one, or give "
                    "each as a dict, whose sequences are padded and get a mask"
                )
    if len({array.dtype == np.uint8 for array in columns[0]}) > 1:
        raise ConfigError(f"{key}: some of its examples are bytes, and others are not")
    arrays = Arrays(stacked(columns[0]), stacked(columns[1]), _channels_of(rows[0][0]))
    return _checked(arrays, key)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _from_records(
    given: Any, rows: Sequence[Any], key: str, settings: Mapping[str, Any]
) -> Arrays | Table:
    """A row's arrays or images are its features. Rows of plain values make a table."""
    first = rows[0]
    usual = (
        "labels" if "labels" in first and "label" not in first and is_tokenized(first) else "label"
    )
    label, device = settings.get("label", usual), settings.get("device")
    others = [*listed(label), device, *listed(settings.get("ignore"))]
    found = (
        [name for name in _OF_A_TOKENIZER if name in first] if is_tokenized(first) else list(first)
    )
    names = [name for name in listed(settings.get("features", found)) if name not in others]
    arrays = [name for name in names if name in first and _array(first[name]).ndim > 0]
    indicators = _label_indicators(given, rows, label)
    if not arrays:
        return _table_of_records(given, rows, label, indicators)
    learns_its_text = is_tokenized(first) and "label" not in settings and label not in first
    wanted = [("device", device), *[("features", name) for name in names]]
    for option, column in wanted if learns_its_text else [("label", label), *wanted]:
        if column is not None and (not isinstance(column, str) or column not in first):
            raise ConfigError(
                f"{key} has no column {column}; set data.{option} to one of {list(first)}"
            )
    if len(names) > 1 and "features" not in settings and not is_tokenized(first):
        raise ConfigError(
            f"{key} has the columns {names}; set data.features to those to learn from"
        )
    if learns_its_text:
        targets = [_tokens_to_predict(row) for row in rows]
    else:
        targets = [row[label] for row in rows] if indicators is None else indicators
    shapes = {_array(row[names[0]]).shape for row in rows if not _is_picture(row[names[0]])}
    if len(names) > 1 or len(shapes) > 1 or (is_tokenized(first) and _array(targets[0]).ndim):
        examples = _named({name: [row[name] for row in rows] for name in names}, targets, key)
    else:
        examples = _stack([(row[names[0]], y) for row, y in zip(rows, targets, strict=True)], key)
    users = None if device is None else np.stack([_array(row[device]) for row in rows])
    if users is not None and users.dtype == object:
        raise ConfigError(f"{key}: some of its examples have no {device}")
    return replace(examples, columns=(*names, label), users=users)


def _tokens_to_predict(row: Mapping[str, Any]) -> Any:
    """A text without labels has its own tokens as those, but for its padding."""
    tokens = _array(row["input_ids"])
    return np.where(_array(row.get("attention_mask", 1)) != 0, tokens, IGNORED_TARGET)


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


class Redrawn:
    """Reads a Dataset with a random transform again for every minibatch, as a DataLoader would.

    Its rows are in the order in which the engine has read them.
    """

    def __init__(self, parts: Sequence[Arrays], has_channels_last: bool) -> None:
        self._parts, self._has_channels_last = parts, has_channels_last
        self._starts = [0, *accumulate(len(part.y) for part in parts)]
        self.rows = self._starts[-1]

    def draw(self, rows: Sequence[int], key: int) -> Any:
        """It gives the words for an exception in place of raising it."""
        try:
            with _generators.seeded(key):
                drawn = np.stack([self._row(row) for row in rows])
        except Exception as error:
            return record(error)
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
