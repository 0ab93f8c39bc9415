"""Writes a config's values as YAML. Modules and data become names in the catalog."""

import json
import math
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from . import _core, _declarations
from ._data import SETS, GivenData, is_a_setting, read_data
from ._errors import ConfigError
from ._export._modules import Model, capture
from ._losses import Loss, TaskLoss


def _is_model(value: object, key: str) -> bool:
    """Any other key may hold a class or a function too, such as a strategy."""
    names_model = key.removesuffix(".name").rpartition(".")[2] == "model"
    return isinstance(value, torch.nn.Module) or (names_model and callable(value))


def _names_examples(key: str, value: object) -> bool:
    """A further set may also be a share or a path, or a sweep's list of those."""
    section, _, name = f".{key}".rpartition(".")
    if section.endswith(".data") and name in SETS[:2]:
        return True
    is_of_a_set = section.endswith(".data.tests") or (section.endswith(".data") and name in SETS)
    return is_of_a_set and not all(map(is_a_setting, value if isinstance(value, list) else [value]))


def _holds_examples(shape: tuple[int, ...], key: str) -> bool:
    """No key of data takes a matrix, and no setting at all is so large."""
    is_of_data = key.split(".")[-2:-1] == ["data"]
    return (is_of_data and len(shape) > 1) or math.prod(shape) > 1_000_000


def _title_of(model: Model) -> str:
    source = model.func if isinstance(model, partial) else model
    title = None if isinstance(source, torch.nn.Module) else getattr(source, "__name__", None)
    return (title or type(source).__name__).strip("<>")


class ConfigWriter:
    def __init__(self, catalog: _core.Catalog) -> None:
        self._catalog = catalog
        self._names: list[str] = []
        self._data: list[GivenData] = []
        self._module_names: dict[tuple[int, int], str] = {}

    def yaml(self, value: object, key: str = "") -> str:
        return json.dumps(self._plain(value, key), ensure_ascii=False)

    def _plain(self, value: Any, key: str) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if callable(value) and key.rpartition(".")[2] == "loss":
            return self._add_loss(value, key)
        if _is_model(value, key):
            return self._add_module(value, None)
        if isinstance(value, Mapping):
            return self._plain_map(dict(value), key)
        if _names_examples(key, value):
            raise ConfigError(
                f"{key} cannot be set alone; set all of data to a dict, with the examples in train "
                "and any others beside them"
            )
        if isinstance(value, np.ndarray | torch.Tensor) and _holds_examples(value.shape, key):
            raise ConfigError(
                f"{key} has an array of the shape {list(value.shape)}, but examples go only in "
                "data.train and data.test"
            )
        if isinstance(value, np.floating):
            return float(str(value))  # A float32 of 0.1 was meant as 0.1.
        if isinstance(value, np.generic | np.ndarray | torch.Tensor):
            return self._plain(list(value) if value.ndim else value.item(), key)
        if isinstance(value, list | tuple | range):
            return [self._plain(item, key) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if name := _declarations.name_of(value):
            return name
        raise ConfigError(
            f"{key} is {type(value).__name__ if not callable(value) else repr(value)}, which a "
            "config cannot hold. Examples go in data.train, a strategy needs @starling.strategy, "
            "and model takes an nn.Module or a function that makes one"
        )

    def _plain_map(self, values: dict[Any, Any], key: str) -> dict[str, Any]:
        if key.rpartition(".")[2] == "data" and "train" in values:
            values = self._add_data(values)
        elif _is_model(values.get("name"), key):
            values["name"] = self._add_module(values["name"], values.pop("example", None))
        return {
            str(name): self._plain(value, f"{key}.{name}".removeprefix("."))
            for name, value in values.items()
        }

    def _new_name(self, name: str) -> str:
        self._names.append(name.lower())
        uses = self._names.count(name.lower())
        return name if uses == 1 else f"{name} ({uses})"

    def _add_module(self, model: Model, example: Any) -> str:
        key = (id(model), id(example))
        if key not in self._module_names:
            # The first word keeps a class called CNN from replacing the built-in model.
            name = self._module_names[key] = self._new_name(f"module {_title_of(model)}")
            is_drawn = not isinstance(model, torch.nn.Module)
            self._catalog.add_module(
                name, partial(capture, model, name, example, self._data), is_drawn
            )
        return self._module_names[key]

    def _add_loss(self, function: Any, key: str) -> str:
        if isinstance(function, type | Loss):
            raise ConfigError(
                f"{key} takes a function of an output and its target, such as nn.L1Loss(). One "
                "with @starling.loss goes to a strategy's train"
            )
        name = self._new_name(f"loss {_title_of(function)}")
        self._catalog.add_loss(TaskLoss(name, function))
        return name

    def _add_data(self, values: dict[str, Any]) -> dict[str, Any]:
        data, settings, sets, redrawn = read_data(values)
        self._data.append(data)
        name = self._new_name("given table" if data.format == "csv" else "given arrays")
        self._catalog.add_data(name, data.format, sets, redrawn, data.target_shape)
        return {"name": name, **settings}
