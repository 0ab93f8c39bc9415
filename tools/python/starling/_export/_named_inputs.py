"""Hands the data's named features to a module, as Hugging Face's models take them."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._errors import ConfigError
from ._exporting import Batch

MASK = "attention_mask"
_TARGETS = "labels"
_CHECKED_LENGTH = 12
_Kind = inspect.Parameter


def with_inputs(function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """torch.export names a graph's inputs after the parameters of forward()."""
    parameters = [_Kind(name, _Kind.POSITIONAL_OR_KEYWORD) for name in names]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    return function


def names_of_inputs(module: torch.nn.Module) -> list[str]:
    """There are none unless `give_by_name` has been applied to it."""
    signature = getattr(module.forward, "__signature__", None)
    return list(signature.parameters) if signature else []


def _way_of_calling(
    forward: Callable[..., Any], names: Sequence[str], has_targets: bool, name: str
) -> Callable[..., Any]:
    """It takes a dict of the features, and the targets if the module computes its own loss.

    They go by name if they can, or else in order, or else as one dict.
    """
    own = inspect.signature(forward).parameters
    plain = [
        key
        for key, each in own.items()
        if each.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
    ]
    needed = [key for key in plain if own[key].default is _Kind.empty]
    takes_any = any(each.kind == _Kind.VAR_KEYWORD for each in own.values())
    rest = [key for key in needed if key not in names]
    if all(key in plain or takes_any for key in names) and len(rest) <= has_targets:
        return lambda named, *targets, **more: forward(
            **named, **dict(zip(rest or [_TARGETS], targets, strict=False)), **more
        )
    if len(needed) == len(names) + has_targets and all(
        key == own or key not in names for key, own in zip(needed, [*names, ""], strict=False)
    ):
        return lambda named, *targets: forward(*named.values(), *targets)
    if len(needed) == 1 + has_targets and needed[0] not in names:
        return forward
    raise ConfigError(
        f"forward() of {name} takes {', '.join(plain)}, but the data's features are "
        f"{', '.join(names)}. Give its parameters those names"
        + (
            f". Rows that differ in length are padded, and {MASK} is 0 there"
            if MASK in names
            else ""
        )
    )


def give_by_name(
    module: torch.nn.Module, names: Sequence[str], has_targets: bool, name: str
) -> None:
    """The module must be a copy. It then takes those features in order, and then any targets."""
    if odd := [each for each in names if not each.isidentifier() or each == _TARGETS]:
        raise ConfigError(
            f"the feature {odd[0]!r} needs a name that an argument of forward() can have"
        )
    forward, config = module.forward, getattr(module, "config", None)
    call = _way_of_calling(forward, names, has_targets, name)
    is_hugging_faces = hasattr(config, "model_type")
    padding = getattr(config, "pad_token_id", None) if {"input_ids", MASK} <= set(names) else None
    # A cache is for generating text, and only takes memory here.
    more = {"use_cache": False} if is_hugging_faces and getattr(config, "use_cache", False) else {}

    @functools.wraps(forward)
    def by_name(*inputs: torch.Tensor) -> Any:
        named = dict(zip(names, inputs, strict=False))
        if padding:
            # Some models find a row's end by this token, and the data is padded with zeros.
            is_padding = (named[MASK] == 0) & (named["input_ids"] == 0)
            named["input_ids"] = named["input_ids"].masked_fill(is_padding, padding)
        outputs = call(named, *inputs[len(names) :], **more)
        has_loss = has_targets and is_hugging_faces and isinstance(outputs, Mapping)
        return outputs["loss"] if has_loss else outputs

    module.forward = with_inputs(by_name, [*names, *[_TARGETS] * has_targets])


def shortened(batch: Batch, names: Sequence[str]) -> Batch:
    """Short sequences, some of them padded, show as much of a module as long ones, and sooner."""
    length = min(_CHECKED_LENGTH, batch[0].size(1))
    ends = (length - 2 * (torch.arange(len(batch[0])) % 3)).clamp_min(1)
    mask = torch.arange(length) < ends[:, None]
    return tuple(
        mask.to(each.dtype) if name == MASK else each[:, :length].contiguous()
        for name, each in zip(names, batch, strict=True)
    )
