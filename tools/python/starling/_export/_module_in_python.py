"""Gives a module that cannot be compiled a graph of one node, which calls it in Python."""

import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

from .._code._fingerprint import fingerprint
from . import _in_python
from ._exporting import Batch, program_of
from ._in_python import Tensors
from ._module_copy import are_equal, saved_tensors, snapshot_of
from ._module_fingerprint import attributes_of, behaviour_of
from ._module_inputs import rows_of
from ._module_state import counts_batches
from ._named_inputs import names_of_inputs, with_inputs

Copies = Callable[[], torch.nn.Module]
_SIZES = (3, 5)


def _distinct(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A tensor with several names comes under its first."""
    names: dict[int, str] = {}
    tensors = saved_tensors(module)
    return {
        name: each for name, each in tensors.items() if names.setdefault(id(each), name) == name
    }


class _Bound:
    """A copy of the module, into which each pass puts the tensors of its own device."""

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        self.module = module
        tensors = saved_tensors(module)
        places = {id(tensors[name]): place for place, name in enumerate(names)}
        self._slots = [
            (holder, name, places[id(each)])
            for part in module.modules()
            for holder in (part._parameters, part._buffers)
            for name, each in holder.items()
            if id(each) in places
        ]

    def take(self, tensors: Tensors) -> None:
        for holder, name, place in self._slots:
            holder[name] = tensors[place]  # type: ignore[assignment]

    def assigned(self, tensors: Tensors) -> list[tuple[int, Any]]:
        """The places of the tensors that forward() has replaced, and what it put there."""
        pairs = ((place, holder[name]) for holder, name, place in self._slots)
        return [(place, now) for place, now in pairs if now is not tensors[place]]


class _Mode:
    """The module as it trains, or as it evaluates."""

    def __init__(self, make: Copies, batch: Batch, call: str, why: str, is_training: bool) -> None:
        self._make, self._call, self._why, self._inputs = make, call, why, len(batch)
        self._copies: dict[Any, _Bound] = {}
        module = make()
        start = snapshot_of(module)
        with torch.set_grad_enabled(is_training):
            few, more = (_pytree.tree_flatten(module(*rows_of(batch, size))) for size in _SIZES)
        self._leaves, self._structure = [torch.is_tensor(each) for each in few[0]], few[1]
        tensors = _distinct(module)
        counting = {
            f"{path}.num_batches_tracked"
            for path, part in module.named_modules()
            if counts_batches(part)
        }
        self._unread = {name for name in tensors if name.endswith("num_batches_tracked")} - counting
        self._changed = [
            name
            for name, each in tensors.items()
            if name not in self._unread and not are_equal(each, start[name])
        ]
        self._others = [name for name in tensors if name not in self._changed]
        results = [[each for each in leaves if torch.is_tensor(each)] for leaves, _ in (few, more)]
        _in_python.callees[call] = _in_python.Callee(
            self._prepare, _in_python.outline_of(results[0], results[1], _SIZES)
        )

    def _prepare(self, given: Tensors, buffers: Tensors) -> Callable[[], Tensors]:
        inputs, others = given[: self._inputs], given[self._inputs :]
        like = next(each for each in others if each.is_floating_point())
        if (key := (like.device, like.dtype)) not in self._copies:
            self._copies[key] = _Bound(self._make().to(*key), self._others + self._changed)
        bound = self._copies[key]
        pairs = zip(self._others, others, strict=True)
        tensors = [
            *(each.clone() if name in self._unread else each for name, each in pairs),
            *buffers,
        ]
        bound.take(tensors)

        def run() -> Tensors:
            versions = [each._version for each in others]
            outputs = _pytree.tree_leaves(bound.module(*inputs))
            assigned = {place: now.detach().clone() for place, now in bound.assigned(tensors)}
            for place, (name, each) in enumerate(zip(self._others, others, strict=True)):
                if each._version != versions[place] or (
                    place in assigned and name not in self._unread
                ):
                    raise ValueError(
                        f"forward() changes {name}, which it did not when it was tried"
                    )
            for place, now in assigned.items():
                tensors[place].data.copy_(now)
            return [each for each in outputs if torch.is_tensor(each)]

        return run

    def program(self, batch: Batch) -> Any:
        module = self._make()

        def forward(*inputs: torch.Tensor) -> Any:
            tensors = saved_tensors(module)
            given = [*inputs, *(tensors[name] for name in self._others)]
            buffers = [tensors[name] for name in self._changed]
            results = iter(torch.ops.starling.eager(given, buffers, self._call, self._why, 0))
            leaves = [next(results) if is_tensor else None for is_tensor in self._leaves]
            return _pytree.tree_unflatten(leaves, self._structure)

        names = names_of_inputs(module) or [f"input_{place}" for place in range(len(batch))]
        # The copy that runs in Python has the hooks.
        module._forward_hooks.clear()
        module._forward_pre_hooks.clear()
        module._backward_hooks.clear()
        module._backward_pre_hooks.clear()
        module.forward = with_inputs(forward, names)
        shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in batch)
        return program_of(module, rows_of(batch, 2), shapes)


def programs_in_python(
    in_training: Copies, in_evaluation: Copies, batch: Batch, why: str
) -> dict[str, Any]:
    """The words by which they call it cover its code, and so a run's id does too."""
    module = in_training()
    kinds = dict.fromkeys(map(type, module.modules()))
    facts = (
        fingerprint(*kinds, is_users_own=False).digest,
        attributes_of(module),
        behaviour_of(module, batch),
    )
    call = hashlib.sha256(repr((facts, [each.shape[1:] for each in batch])).encode()).hexdigest()
    return {
        mode: _Mode(make, batch, f"{mode} {call}", why, mode == "train").program(batch)
        for mode, make in (("train", in_training), ("eval", in_evaluation))
    }
