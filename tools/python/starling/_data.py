"""Turns the examples of a config into what the engine's readers of files take."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np

from ._errors import ConfigError
from ._examples import (
    Arrays,
    Redrawn,
    Table,
    is_array,
    is_pair,
    is_tokenized,
    listed,
    read_examples,
)
from ._export import _generators, _hugging_face
from ._large_arrays import npy_file
from ._padding import pad_all

SETS = ("train", "test", "validation", "public", "server")
"""The keys of data that may hold examples, as each of data.tests may."""
_TARGETS = "all targets"
"""No feature can have this name."""
Files = dict[str, Any]
"""Arrays of bytes, by name."""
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
    has_names: bool = False


def is_a_setting(value: object) -> bool:
    """Whether a further set is given as a share or a path."""
    return value is None or isinstance(value, str | os.PathLike | int | float | np.number)


def _take_sets(settings: dict[str, Any]) -> dict[str, Any]:
    """Moves the examples out of the settings."""
    sets = {key: settings.pop(key, None) for key in SETS[:2]}
    sets |= {key: settings.pop(key) for key in SETS[2:] if not is_a_setting(settings.get(key))}
    if isinstance(tests := settings.get("tests"), Mapping):
        sets |= {f"tests.{name}": each for name, each in tests.items() if not is_a_setting(each)}
        settings["tests"] = {name: each for name, each in tests.items() if is_a_setting(each)}
    elif tests is not None:
        raise ConfigError("data.tests must be a dict from names to examples or paths")
    return sets


def read_data(
    given: Mapping[str, Any],
) -> tuple[GivenData, dict[str, Any], dict[str, Files], Redrawn | None]:
    """Also gives the keys that are left for the engine, and the files of each set."""
    settings = dict(given)
    if clash := {"name", "format", "path", "test_path"} & set(settings):
        raise ConfigError(f"data has examples in train, so it takes no {min(clash)}")
    with _generators.borrowed():
        sets = {
            key: _read_split(each, f"data.{key}", settings)
            for key, each in _take_sets(settings).items()
        }
    sets = {key: split for key, split in sets.items() if split or key != "test"}
    train, test = sets["train"], sets.get("test")
    if empty := [key for key, split in sets.items() if not split]:
        raise ConfigError(f"data.{empty[0]} holds no examples")
    if None not in train:
        settings.setdefault("partition", "natural")
    if test and None not in test and set(test) != set(train):
        raise ConfigError("data.test is given device by device, but not for those of data.train")
    parts = [part for split in sets.values() for part in split.values()]
    if len({type(part) for part in parts}) > 1:
        raise ConfigError("data has both tables and arrays; give all its examples in one form")
    if isinstance(parts[0], Table):
        _settle_columns(parts, settings)
        return (
            GivenData("csv"),
            settings,
            {key: _table_files(split) for key, split in sets.items()},
            None,
        )
    data = _settle_arrays(parts, settings)
    files = {key: _array_files(split) for key, split in sets.items()}
    if not any(part.read_again for part in train.values()):
        return data, settings, files, None
    shape = parts[0].x.shape
    is_last = len(shape) == 4 and settings.get("channels", "last" if shape[1] > 4 else "") == "last"
    return data, settings, files, Redrawn(list(train.values()), is_last)


def _settle_arrays(parts: list[Arrays], settings: dict[str, Any]) -> GivenData:
    first = parts[0]
    if any(part.columns for part in parts):
        for key in ("label", "device", "ignore"):
            settings.pop(key, None)
        if "features" in settings:
            settings["features"] = "all"
    elif "label" in settings:
        raise ConfigError("data.label names a column, but the examples are pairs; leave it out")
    if any(isinstance(part.x, dict) for part in parts):
        for part in parts:
            # One column is a named one where its rows differ in length, if only in another part.
            part.x = part.x if isinstance(part.x, dict) else dict.fromkeys(part.columns[:1], part.x)
        pad_all(parts)
        if settings.get("features", "all") == "all":
            settings["features"] = list(first.x)
        settings["y"] = _TARGETS
        return GivenData("npz", None, first.y.shape[1:], first.y.dtype.kind != "f", has_names=True)
    if first.channels and first.x.ndim == 4:
        settings.setdefault("channels", first.channels)
    _require_alike(parts)
    data = GivenData("npz", first.x.shape[1:], first.y.shape[1:], first.y.dtype.kind != "f")
    data.are_byte_arrays = first.x.dtype == np.uint8 and first.channels != "last"
    return data


def _read_split(given: Any, key: str, settings: Mapping[str, Any]) -> dict[Owner, Any]:
    if given is None:
        return {}
    given = _hugging_face.by_device(_hugging_face.with_plain_rows(given))
    if isinstance(given, Mapping) and not is_tokenized(given):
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
        x = next(iter(first[0].values())) if isinstance(first[0], Mapping) else first[0]
        return bool(
            getattr(x, "ndim", 0) >= 2
            and (isinstance(first[1], list) or getattr(first[1], "ndim", 0))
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
    parts = list(split.values())
    targets = [part.y.reshape(len(part.y), -1) for part in parts]
    if isinstance(parts[0].x, dict):
        arrays = {name: [part.x[name] for part in parts] for name in parts[0].x} | {
            _TARGETS: targets
        }
    else:
        # The reader knows rows and images. A module gets any other shape back.
        arrays = {
            "x": [
                part.x if 2 <= part.x.ndim <= 4 else part.x.reshape(len(part.x), -1)
                for part in parts
            ],
            "y": targets,
        }
    if all(part.users is not None for part in parts):
        arrays["users"] = [part.users for part in parts]
    elif None not in split:
        arrays["users"] = [np.repeat(list(split), [len(part.y) for part in parts])]
    return {f"{name}.npy": npy_file(own) for name, own in arrays.items()}


def _table_files(split: dict[Owner, Table]) -> Files:
    files = {}
    for owner, table in split.items():
        if table.frame.empty:
            raise ConfigError("a DataFrame of the data holds no examples")
        # The reader takes a file's name, with its escapes undone, for its user's.
        name = "" if owner is None else quote(str(owner), safe=" ").replace(".", "%2E")
        files[name] = np.frombuffer(table.frame.to_csv(index=False).encode(), np.uint8)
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
