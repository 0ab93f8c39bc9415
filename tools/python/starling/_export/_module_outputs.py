"""Picks what a task reads from all that a module returns."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import _pytree

from .._errors import ConfigError

_MAIN_NAME = re.compile(r"(out(put)?|logit|pred(iction)?|score|y)s?")


def _require_a_clear_first(tensors: dict[Any, torch.Tensor]) -> None:
    first, *others = tensors or [""]
    alike = [key for key in others if tensors[key].shape[1:] == tensors[first].shape[1:]]
    if alike and not _MAIN_NAME.fullmatch(str(first)):
        raise ConfigError(
            f"the module returns {first} and {alike[0]}, and either could be its prediction. Name "
            "that one logits"
        )


def _logits_in(outputs: Any) -> Any:
    """The one named logits, or else the first tensor."""
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return outputs["logits"]
    if not isinstance(outputs, torch.Tensor) and hasattr(outputs, "logits"):
        return outputs.logits
    if isinstance(outputs, Mapping):
        _require_a_clear_first(
            {key: each for key, each in outputs.items() if torch.is_tensor(each)}
        )
    leaves = _pytree.tree_leaves(outputs)
    return next((leaf for leaf in leaves if isinstance(leaf, torch.Tensor)), outputs)


def keep_only_logits(module: torch.nn.Module) -> None:
    """The rest may be what no graph can hold, such as a language model's cache."""
    module.register_forward_hook(lambda _module, _inputs, outputs: _logits_in(outputs))


def tensors_in(outputs: Any) -> tuple[list[torch.Tensor], int]:
    """Also gives the place of the one that is trained on: the one named loss, or else the first."""
    leaves = _pytree.tree_flatten_with_path(outputs)[0]
    found = [
        (_pytree.keystr(path), leaf) for path, leaf in leaves if isinstance(leaf, torch.Tensor)
    ]
    if not found:
        raise TypeError(f"it returns {type(outputs).__name__}, and no tensor")
    named = (place for place, (path, _) in enumerate(found) if path.endswith(("['loss']", ".loss")))
    return [tensor for _, tensor in found], next(named, 0)
