"""Turns the examples of a config into what the engine's readers of files take."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np

from ._errors import ConfigError
from ._examples import Arrays, Table, is_array, is_pair, listed, read_examples
from ._export import _generators, _hugging_face

Files = dict[str, bytes]
Owner = int | str | None
"""The device that holds some examples, if they were given device by device."""


@dataclass
class GivenData:
    """What a module needs to know of it, to be given the examples in their own shape."""

    format: str
    example_shape: tuple[int, ...] | None = None
    target_shape: tuple[int, ...] | None = None
    has_integer_targets: bool = False
    are_byte_arrays: bool = False
    """They are of uint8, and not pictures, so a loop in PyTorch could hand them to a module."""


def read_data(given: Mapping[str, Any]) -> tuple[GivenData, dict[str, Any], Files, Files]:
    """Also gives the keys that are left for the engine, and the training and the test files."""
    settings = {key: value for key, value in given.items() if key not in ("train", "test")}
    if clash := {"name", "format", "path", "test_path"} & set(settings):
        raise ConfigError(f"data has examples in train, so it takes no {min(clash)}")
    with _generators.borrowed():
        train, test = (
            _read_split(given.get(key), f"data.{key}", settings) for key in ("train", "test")
        )
    if not train:
        raise ConfigError("data.train holds no examples")
    if None not in train:
        settings.setdefault("partition", "natural")
    if test and None not in test and set(test) != set(train):
        raise ConfigError("data.test is given device by device, but not for those of data.train")
    parts = [*train.values(), *test.values()]
    if len({type(part) for part in parts}) > 1:
        raise ConfigError("data has both tables and arrays; give all its examples in one form")
    first = parts[0]
    if isinstance(first, Table):
        _settle_columns(parts, settings)
        return GivenData("csv"), settings, _table_files(train), _table_files(test)
    if any(part.from_records for part in parts):
        for key in ("label", "device", "ignore"):
            settings.pop(key, None)
        if "features" in settings:
            settings["features"] = "all"
    elif "label" in settings:
        raise ConfigError("data.label names a column, but the examples are pairs; leave it out")
    if first.channels and first.x.ndim == 4:
        settings.setdefault("channels", first.channels)
    _require_alike(parts)
    data = GivenData("npz", first.x.shape[1:], first.y.shape[1:], first.y.dtype.kind != "f")
    data.are_byte_arrays = first.x.dtype == np.uint8 and first.channels != "last"
    return data, settings, _array_files(train), _array_files(test)


def _read_split(given: Any, key: str, settings: Mapping[str, Any]) -> dict[Owner, Any]:
    if given is None:
        return {}
    given = _hugging_face.by_device(_hugging_face.with_plain_rows(given))
    if isinstance(given, Mapping):
        if "train" in given:
            raise ConfigError(
                f"{key} is a dict of splits, which would be taken for devices; give one of "
                f"{list(given)}"
            )
        owners = [(str(name), part) for name, part in given.items()]
    elif isinstance(given, list) and given and _is_dict_of_splits(given[0]):
        raise ConfigError(
            f'{key} has a dict of splits for each device; give [part["train"] for part in parts] '
            'as data.train, and [part["test"] for part in parts] as data.test'
        )
    elif _lists_devices(given):
        owners = list(enumerate(given))  # type: ignore[arg-type]
    else:
        return {None: read_examples(given, key, settings)}
    return {owner: read_examples(part, f"{key}[{owner!r}]", settings) for owner, part in owners}


def _is_dict_of_splits(given: Any) -> bool:
    return isinstance(given, Mapping) and hasattr(given.get("train"), "features")


def _lists_devices(given: Any) -> bool:
    """A list may also be a Dataset, of single examples."""
    if not isinstance(given, list | tuple) or is_pair(given) or not given:
        return False
    first = given[0]
    if is_pair(first):
        return bool(
            first[0].ndim >= 2 and (isinstance(first[1], list) or getattr(first[1], "ndim", 0))
        )
    if isinstance(first, list | tuple):
        return not first or all(isinstance(item, list | tuple | Mapping) for item in first)
    return not isinstance(first, Mapping) and not is_array(first)


def _require_alike(parts: list[Arrays]) -> None:
    def likeness(part: Arrays) -> str:
        pixels = "bytes" if part.x.dtype == np.uint8 and part.x.ndim > 2 else "numbers"
        labels = "text" if part.y.dtype.kind in "US" else "numbers"
        return (
            f"{pixels} of the shape {list(part.x.shape[1:])} with "
            f"{math.prod(part.y.shape[1:])} target {labels}"
        )

    if len(kinds := sorted({likeness(part) for part in parts})) > 1:
        raise ConfigError(f"some of the data's examples are {kinds[0]}, and others {kinds[1]}")


def _array_files(split: dict[Owner, Arrays]) -> Files:
    if not split:
        return {}
    x = np.concatenate([part.x for part in split.values()])
    arrays = {
        # The reader knows rows and images. A module gets any other shape back.
        "x": x if 2 <= x.ndim <= 4 else x.reshape(len(x), -1),
        "y": np.concatenate([part.y.reshape(len(part.y), -1) for part in split.values()]),
    }
    if all(part.users is not None for part in split.values()):
        arrays["users"] = np.concatenate([part.users for part in split.values()])
    elif None not in split:
        arrays["users"] = np.repeat(list(split), [len(part.x) for part in split.values()])
    files = {}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array)
        files[f"{name}.npy"] = buffer.getvalue()
    return files


def _table_files(split: dict[Owner, Table]) -> Files:
    files = {}
    for owner, table in split.items():
        if table.frame.empty:
            raise ConfigError("a DataFrame of the data holds no examples")
        # The reader takes a file's name, with its escapes undone, for its user's.
        name = "" if owner is None else quote(str(owner), safe=" ").replace(".", "%2E")
        files[name] = table.frame.to_csv(index=False).encode()
    return files


def _settle_columns(tables: list[Table], settings: dict[str, Any]) -> None:
    """CSV has no types, so columns that only look like numbers are listed as categories."""
    import pandas as pd

    frame, label = tables[0].frame, tables[0].label
    if label:
        settings["label"] = label if len(label) > 1 else label[0]
    named = {key: listed(settings.get(key)) for key in ("label", "device", "features", "ignore")}
    if not all(isinstance(name, str) for name in frame.columns) and any(
        str(name).isdigit() for names in named.values() for name in names
    ):
        raise ConfigError(
            "a number could be a column's name or its place in this DataFrame; name its columns "
            "with text"
        )
    not_features = {*(named["label"] or ["label"]), *named["device"], *named["ignore"]}
    features = set(named["features"] or frame.columns)
    codes = [
        str(name)
        for name, column in frame.items()
        if name not in not_features
        and name in features
        and (
            isinstance(column.dtype, pd.CategoricalDtype)
            or pd.api.types.infer_dtype(column) == "string"
            and pd.to_numeric(column.dropna(), errors="coerce").notna().all()
        )
    ]
    if not codes:
        return
    given = settings.get("categorical")
    if given in ("codes", "one-hot"):
        given = {"encoding": given}
    merged = dict(given) if isinstance(given, Mapping) else {"columns": given}
    columns = listed(merged.get("columns"))
    settings["categorical"] = merged | {"columns": list(dict.fromkeys(columns + codes))}
