"""Turns a user's module into graphs that are known to compute what it does in PyTorch."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from .._data import GivenData
from .._errors import ConfigError, gist, gist_and_place
from .._stand_ins import Column
from . import _generators, _module_cache, _nets
from ._exporting import Batch, Members, digest_of, members_in, without_trained_weights
from ._module_copy import training_copy
from ._module_graphs import Copies, NotCompiledError, compiled, run_in_python
from ._module_inputs import Examples, Shape, as_batch, fitting_batch, fitting_named_batch, varied
from ._module_outputs import keep_only_logits
from ._named_inputs import give_by_name, shortened
from ._placement import on_the_cpu

Model = torch.nn.Module | Callable[[], torch.nn.Module]


def export(
    module: torch.nn.Module, example: torch.Tensor | Batch, path: str | os.PathLike[str]
) -> None:
    """Saves a module for `model: {name: exported, path: ...}`, in both of its modes.

    Args:
        module: It is left as it is. The file has it as after `train()` and as after `eval()`.
        example: A batch of inputs, of any length. For `task: custom` it is `(inputs, targets)`.
            The file is checked against the module on these, so real examples are best.
        path: The file to write, whose name should end in `.pt2`.

    Raises:
        ConfigError: The file would not compute what the module does. Nothing is written.
    """
    name, batch = type(module).__name__, as_batch(example)
    with _trying(name):
        try:
            content, _ = compiled(_copies_of(module, name, len(batch) > 1), varied(batch), name)
        except NotCompiledError as error:
            raise ConfigError(str(error)) from error.__cause__
    with open(path, "wb") as file:
        file.write(content)


def capture(
    model: Model,
    name: str,
    example: Any,
    given: Sequence[GivenData],
    seed: int,
    shape: Shape,
    task: str,
    has_whole_targets: bool,
    are_pixels: bool,
    features: bytes,
    targets: bytes,
    columns: Sequence[Column],
    has_lengths: bool,
) -> tuple[Members, str, str]:
    """The engine calls it with all from `seed` on, once it has read the data."""

    def original() -> torch.nn.Module:
        return model if isinstance(model, torch.nn.Module) else _made_by(model, name, seed)

    with _trying(name):
        x = torch.tensor(np.frombuffer(features)).view(-1, int(np.prod(shape)))
        y = torch.tensor(np.frombuffer(targets)).view(len(x), len(targets) // 8 // len(x))
        examples = Examples(shape, task, has_whole_targets, are_pixels, x, y)
        names = [column[0] for column in columns]
        make = _copies_of(original(), name, task == "custom", names)
        if columns and example is not None:
            raise ConfigError("model.example would have no effect, since data.features has names")
        if columns:
            batch = fitting_named_batch(make(), examples, columns, given)
        elif example is None:
            (scratch := make()).eval()
            batch = fitting_batch(scratch, name, examples, given)
            del scratch
        else:
            batch = examples.like(as_batch(example))
        members = None
        if has_lengths and task != "custom" and shape[-1] > 2:
            # A graph for one length may do where there is none for all.
            with suppress(NotCompiledError):
                members = _cached(make, shortened(batch, names), name, longest=shape[-1])
        try:
            members = members or _cached(make, batch, name)
        except NotCompiledError as error:
            members = run_in_python(make, batch, name, str(error))
    digest = digest_of(members)
    _nets.makers[digest] = lambda: training_copy(original(), name)
    return members, digest, digest_of(without_trained_weights(members))


def _cached(make: Copies, batch: Batch, name: str, longest: int | None = None) -> Members:
    key = _module_cache.key_of(fresh := make(), make(), batch, longest)
    if (members := _module_cache.load(key, fresh)) is None:
        content, has_bounds = compiled(make, batch, name, longest)
        members = members_in(content)
        # The key has not seen what the module does beyond a bound.
        if not has_bounds:
            _module_cache.store(key, fresh, members)
    return members


@contextmanager
def _trying(name: str) -> Iterator[None]:
    try:
        with on_the_cpu(), _generators.borrowed(), torch.inference_mode(False), torch.enable_grad():
            yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"{name} cannot be used. On a few examples, it fails with: {gist_and_place(error)}"
        ) from error


def _made_by(function: Callable[[], object], name: str, seed: int) -> torch.nn.Module:
    try:
        with _generators.borrowed(seed):
            module = function()
    except Exception as error:
        raise ConfigError(
            f"{name} is called without arguments to make the model for seed {seed}, and raises "
            f"{type(error).__name__}: {gist(error)}"
        ) from error
    if not isinstance(module, torch.nn.Module):
        raise ConfigError(f"{name} must return an nn.Module, but returns {type(module).__name__}")
    return module


def _copies_of(
    module: torch.nn.Module, name: str, has_own_loss: bool, features: Sequence[str] = ()
) -> Copies:
    def make() -> torch.nn.Module:
        copy = training_copy(module, name)
        if features:
            give_by_name(copy, features, has_own_loss, name)
        if not has_own_loss:
            keep_only_logits(copy)
        return copy

    return make
