"""Copies a user's module, so that trying and exporting it leaves theirs alone."""

import copy
import itertools
import types
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._errors import ConfigError, gist
from ._placement import move_attributes

Memo = dict[int, Any]
"""As copy.deepcopy keeps it: each copy, by the id of its original."""


class _ComputedTensors(TorchFunctionMode):
    """PyTorch will not copy a tensor that was computed from parameters, as a pruned weight is."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return copy.deepcopy(args[0].detach(), args[1]).requires_grad_()
        return func(*args, **(kwargs or {}))


def _can_be_copied(value: object) -> bool:
    if isinstance(value, torch.Tensor | torch.nn.Module | dict | set | int):
        return True
    try:
        value.__reduce_ex__(4)
    except TypeError:
        return False
    return True


def _with_copied_closure(value: Any, memo: Memo) -> Any:
    """A lambda that mentions `self` must mean the copy."""
    if not isinstance(value, types.FunctionType) or not (value.__closure__ or value.__defaults__):
        return value
    if memo.get(id(value), value) is not value:
        return memo[id(value)]
    cells = tuple(types.CellType() for _ in value.__closure__ or ())
    defaults = tuple(memo.get(id(each), each) for each in value.__defaults__ or ())
    made = types.FunctionType(value.__code__, value.__globals__, value.__name__, defaults, cells)
    made.__kwdefaults__ = value.__kwdefaults__
    vars(made).update(vars(value))
    memo[id(value)] = made
    for cell, original in zip(cells, value.__closure__ or (), strict=True):
        if original != types.CellType():
            content = original.cell_contents
            cell.cell_contents = _with_copied_closure(memo.get(id(content), content), memo)
    return made


def _copy_closures(memo: Memo) -> None:
    # The memo's own entry is the list of the originals.
    for key, made in list(memo.items()):
        if key in (id(memo), id(made)):
            continue
        if isinstance(made, list):
            made[:] = [_with_copied_closure(each, memo) for each in made]
        for members in (made, getattr(made, "__dict__", None)):
            if not isinstance(members, dict):
                continue
            for name, value in list(members.items()):
                if isinstance(value, types.FunctionType):
                    members[name] = _with_copied_closure(value, memo)


def _require_copyable(module: torch.nn.Module, name: str) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        raise ConfigError(
            f"{name} is a TorchScript module. PyTorch has deprecated those, and Starling cannot "
            "check what they compute. Give the nn.Module from which it was made"
        )
    for path, parameter in module.named_parameters():
        if torch.nn.parameter.is_lazy(parameter):
            raise ConfigError(
                f"{name} has lazy layers; call it on a batch once, to give them weights"
            )
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise ConfigError(
                f"{name} has a hook on a gradient, that of {path}, which its graph would leave out"
            )
    extents = sorted(
        (str(each.device), each.data_ptr(), _end_of(each), path, each.requires_grad)
        for path, each in itertools.chain(module.named_parameters(), module.named_buffers())
        if type(each) in (torch.Tensor, torch.nn.Parameter)
        and each.layout == torch.strided
        and each.numel()
    )
    for one, other in itertools.pairwise(extents):
        if one[0] == other[0] and other[1] < one[2] and (one[4] or other[4]):
            raise ConfigError(
                f"{name} has {one[3]} and {other[3]}, which are different views of the same "
                "numbers. To tie them, give both the same Parameter, or keep one and take the view "
                "in forward()"
            )


def _end_of(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.element_size()


def saved_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Those of its state_dict, as they are and by the names that a graph has for them."""
    buffers = {
        f"{path}.{name}".removeprefix("."): buffer
        for path, part in module.named_modules(remove_duplicate=False)
        for name, buffer in part.named_buffers(recurse=False, remove_duplicate=False)
        if name not in part._non_persistent_buffers_set
    }
    return dict(module.named_parameters(remove_duplicate=False)) | buffers


def snapshot_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: each.detach().clone() for name, each in saved_tensors(module).items()}


def restore(module: torch.nn.Module, snapshot: dict[str, torch.Tensor]) -> None:
    """It first calls train(), which may itself change the weights."""
    module.train()
    for name, each in saved_tensors(module).items():
        if name in snapshot and each.shape == snapshot[name].shape:
            each.detach().copy_(snapshot[name])


def gradients_of(loss: torch.Tensor, leaves: Sequence[torch.Tensor]) -> list[torch.Tensor | None]:
    """It takes backward(), since torch.autograd.grad fails on re-entrant checkpoints."""
    loss.backward()  # type: ignore[no-untyped-call]
    gradients = [each.grad for each in leaves]
    for each in leaves:
        each.grad = None
    return gradients


def are_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Here NaN equals NaN."""
    return torch.equal(one, other) or (
        one.shape == other.shape and torch.equal(one.nan_to_num(), other.nan_to_num())
    )


def copy_of(module: torch.nn.Module, memo: Memo) -> torch.nn.Module:
    """`memo` has the copies that the caller has made of some of its tensors."""
    for part in module.modules():
        memo |= {id(each): each for each in vars(part).values() if not _can_be_copied(each)}
    # A Parameter's own way of copying would cut it off from attributes that are views of it.
    for each in module.parameters():
        if type(each) is torch.nn.Parameter and id(each) not in memo:
            memo[id(each)] = torch.nn.Parameter(copy.deepcopy(each.data, memo), each.requires_grad)
    with _ComputedTensors():
        made = copy.deepcopy(module, memo)
    _copy_closures(memo)
    return made


def training_copy(module: torch.nn.Module, name: str) -> torch.nn.Module:
    """It is on the CPU, and as `train()` leaves it."""
    _require_copyable(module, name)
    try:
        made = copy_of(module, {})
    except Exception as error:
        raise ConfigError(
            f"{name} is tried on a copy, and cannot be copied: {gist(error)}. Take that out of "
            "the module"
        ) from error
    made.cpu()
    move_attributes(made)
    made.train()
    return made
