"""Holds a module's graph, as the engine runs it, against the module itself in PyTorch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from .. import _core
from . import _generators, _in_python
from ._exporting import Batch, Members
from ._generators import FixedDraws
from ._module_copy import are_equal, gradients_of, restore, saved_tensors, snapshot_of
from ._module_inputs import rows_of
from ._module_outputs import tensors_in

Findings = dict[str, torch.Tensor]
"""What a pass gives, by the words that a message has for it."""
_BATCH_SIZES = (5, 4, 1)
_ATTEMPTS = 3
_GRADIENT = "the gradient of "
_BUFFER = "the buffer "
_WHAT_A_GRAPH_MISSES = (
    "A graph holds one path through forward(), so it misses what depends on earlier calls or on "
    "the batch's size, and what torch.inference_mode, autocast or a hook on a gradient does"
)


class _CannotRunError(Exception):
    pass


@contextmanager
def _in_the_engine() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _CannotRunError(error) from None


def nudge(module: torch.nn.Module, share: float, draws: torch.Generator) -> None:
    """It stands in for a step of training, and wakes layers that start at zero."""
    for each in module.parameters():
        if each.requires_grad:
            size = _length(each.detach()) / math.sqrt(max(each.numel(), 1)) or 1.0
            each.detach().add_(
                torch.rand(each.shape, generator=draws).sub_(0.5), alpha=3 * share * size
            )


def _length(tensor: torch.Tensor) -> float:
    """Of its finite numbers."""
    length = float(tensor.norm())
    return length if math.isfinite(length) else float(tensor.nan_to_num(0, 0, 0).double().norm())


def _call(module: torch.nn.Module, batch: Batch, is_training: bool) -> Any:
    """To evaluate, PyTorch has shortcuts that it takes only if nothing watches its functions."""
    if not is_training:
        # A module that names a GPU fails without the watcher that keeps it on the CPU.
        with suppress(Exception), torch._C.DisableTorchFunction():
            return module(*rows_of(batch, len(batch[0])))
    return module(*rows_of(batch, len(batch[0])))


class _Comparison:
    def __init__(self, module: torch.nn.Module, members: Members) -> None:
        self._module = module
        types = {each.dtype for each in module.parameters() if each.is_floating_point()}
        self._type = torch.float64 if types == {torch.float64} else torch.float32
        with _in_the_engine():
            self._probe = _core.Catalog.ModuleProbe(members, self._type == torch.float64)
        self._names = self._probe.names()
        self._rounding = max(torch.finfo(each).eps for each in types | {torch.float32})
        self._draws = torch.Generator().manual_seed(0)

    def fault(self, batch: Batch, is_training: bool) -> str:
        """Rounding may turn a ReLU on or off, but not again at other weights."""
        for _ in range(_ATTEMPTS):
            nudge(self._module, 0.1, self._draws)
            if not (fault := self._attempt(batch, is_training)):
                break
        return fault

    def _attempt(self, batch: Batch, is_training: bool) -> str:
        start = snapshot_of(self._module)
        try:
            expected, main = self._in_pytorch(batch, is_training, start)
        except Exception:
            # A batch norm takes no lone example, and a module may take only some sizes.
            restore(self._module, start)
            if len(batch[0]) == _BATCH_SIZES[0]:
                raise
            return ""
        for is_compiled in (False, True) if len(batch[0]) == _BATCH_SIZES[0] else (True,):
            try:
                found = self._in_starling(start, batch, main, is_training, is_compiled)
            except _CannotRunError:
                if len(batch[0]) > 1:
                    raise
                return ""  # Most runs meet no such batch, and one that does fails in these words.
            if self._difference(expected, found, start, {}):
                noise = self._noise(batch, is_training, start, expected)
                if fault := self._difference(expected, found, start, noise):
                    return fault
        return ""

    def _in_pytorch(self, batch: Batch, is_training: bool, start: Findings) -> tuple[Findings, int]:
        module = self._module
        module.train(is_training)
        with _generators.seeded(0), FixedDraws(), torch.set_grad_enabled(is_training):  # type: ignore[no-untyped-call]
            outputs, main = tensors_in(_call(module, batch, is_training))
            findings = _named([each.detach().clone() for each in outputs], main)
            if is_training:
                findings |= self._gradients(outputs[main].flatten())
        module.train()
        tensors = saved_tensors(module)
        travelling = {id(tensors[name]) for name in self._names}
        for name, each in tensors.items():
            is_an_alias = id(each) in travelling and name not in self._names
            if not is_training or is_an_alias or isinstance(each, torch.nn.Parameter):
                continue
            # A batch norm counts its batches, and never reads the count.
            is_unread = name.endswith("num_batches_tracked")
            if name in self._names or not (is_unread or are_equal(each, start.get(name, each))):
                findings[_BUFFER + name] = each.detach().clone()
        return findings, main

    def _gradients(self, output: torch.Tensor) -> Findings:
        tensors = saved_tensors(self._module)
        trained = {name: tensors[name] for name in self._names if tensors[name].requires_grad}
        trained = {name: each for name, each in trained.items() if each.is_leaf}
        gradients: Sequence[Any] = [None] * len(trained)
        if output.requires_grad:
            loss = (output * torch.arange(len(output), dtype=torch.float64).square().cos()).sum()
            gradients = gradients_of(loss, list(trained.values()))
        return {
            _GRADIENT + name: torch.zeros_like(each) if gradient is None else gradient.to_dense()
            for (name, each), gradient in zip(trained.items(), gradients, strict=True)
        }

    def _in_starling(
        self, start: Findings, batch: Batch, main: int, is_training: bool, is_compiled: bool
    ) -> Findings:
        vector = torch.cat([start[name].to(self._type).flatten() for name in self._names])
        inputs = [each.double().contiguous().numpy() for each in batch]
        with _in_the_engine(), _in_python.with_fixed_draws():
            outputs = self._probe.run(vector.numpy(), inputs, main, is_training, is_compiled)
        findings = _named([torch.tensor(np.frombuffer(each)) for each in outputs], main)
        parts = torch.split(vector, [start[name].numel() for name in self._names])
        tensors = saved_tensors(self._module)
        for name, part in zip(self._names, parts, strict=True):
            is_parameter = isinstance(tensors[name], torch.nn.Parameter)
            findings[(_GRADIENT if is_parameter else _BUFFER) + name] = part
        return findings

    def _noise(
        self, batch: Batch, is_training: bool, start: Findings, expected: Findings
    ) -> dict[str, float]:
        """How far PyTorch moves from itself when the weights change by a rounding."""
        restore(self._module, start)
        nudge(self._module, self._rounding, self._draws)
        again = self._in_pytorch(batch, is_training, start)[0]
        return {
            what: _length(again[what].double() - each.double())
            for what, each in expected.items()
            if what in again and again[what].shape == each.shape
        }

    def _difference(
        self, expected: Findings, found: Findings, start: Findings, noise: dict[str, float]
    ) -> str:
        gradients = [_length(each) for what, each in expected.items() if what.startswith(_GRADIENT)]
        for what, given in expected.items():
            right = given.to(self._type).flatten()
            # A buffer that does not travel stays as it was.
            other = found.get(what, start.get(what.removeprefix(_BUFFER), right[:0]))
            other = other.to(self._type).flatten()
            if len(other) != len(right):
                return f"{what} has {len(right)} numbers in PyTorch, and {len(other)} in its graph"
            # Some gradients should cancel to zero, as that of a bias before a batch norm does.
            scale = _length(right) + (0.1 * max(gradients) if what.startswith(_GRADIENT) else 0)
            allowed = max(1e-5, 4 * self._rounding) * scale + 4 * noise.get(what, 0)
            if float(torch.dist(other, right)) <= allowed:
                continue
            if _length(other - right) > allowed or not torch.equal(
                other.isfinite(), right.isfinite()
            ):
                worst = (other - right).abs().nan_to_num(torch.inf).argmax()
                return (
                    f"{what} has {right[worst]:.6g} in PyTorch, and {other[worst]:.6g} in its graph"
                )
        return ""


def _named(outputs: list[torch.Tensor], main: int) -> Findings:
    return {
        "its output" if place == main else f"its output number {place + 1}": each
        for place, each in enumerate(outputs)
    }


def _likely_cause(module: torch.nn.Module, mode: str) -> str:
    if mode == "evaluation" and any(
        getattr(each, "use_nested_tensor", 0) for each in module.modules()
    ):
        return (
            "A TransformerEncoder gives zeros for padding when it evaluates, unlike when it trains. "
            "Make it with enable_nested_tensor=False"
        )
    return _WHAT_A_GRAPH_MISSES


def disagreement(
    module: torch.nn.Module, members: Members, batch: Batch, sizes: Sequence[int], name: str
) -> str:
    """It is empty if there is none. It changes the module. `sizes` are those of further batches."""
    try:
        comparison = _Comparison(module, members)
        for step, size in enumerate(dict.fromkeys([*_BATCH_SIZES, *sizes])):
            for mode in ("training", "evaluation"):
                if fault := comparison.fault(rows_of(batch, size, 3 * step), mode == "training"):
                    return (
                        f"{name} would not compute what it does in PyTorch. In {mode} on a batch "
                        f"of {size}, {fault}. {_likely_cause(module, mode)}"
                    )
    except _CannotRunError as error:
        return f"{name} cannot be used: {error}"
    return ""
