"""Losses of one's own: those of a strategy, and those that `train.loss` names."""

import copy
import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch

from . import _core, _errors
from ._code._fingerprint import Fingerprint, fingerprint
from ._code._op_reads import reads_of
from ._core import Weights
from ._examples import IGNORED_TARGET
from ._export._arguments import EACH_EXAMPLE, Arguments, Input, InputKind, Types
from ._export._functions import Trace, Traced
from ._export._in_python import Tensors
from ._export._loss_tracing import LossTracer
from ._stand_ins import Batch, Calls, Model

forms: dict[Hashable, _core.ModelForm] = {}
"""Those of this call. Each keeps its model alive, so that no other takes its identity."""


def _form_of(model: Weights) -> Hashable:
    if (identity := _core.ModelForm.identity_of(model)) not in forms:
        forms[identity] = _core.ModelForm.of(model)
    return identity


def _call_name(function: Any, *facts: Any) -> str:
    """It is the same in any process, so that a checkpoint's graph is found again."""
    code = fingerprint(function, is_users_own=False).digest
    return hashlib.sha256(repr((code, facts)).encode()).hexdigest()


class Loss(Traced):
    """A function of a model and a batch. `@starling.loss` makes one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, "loss")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """Binds what the function takes after the model and the batch.

        Within another loss it is given those two as well, and then gives its value.
        """
        if arguments and isinstance(arguments[0], Model | torch.nn.Module):
            return self.function(*arguments, **named)
        given = Arguments(arguments, named, has_models=True)
        given.settle(self._title)
        return BoundLoss(self, given)

    def _objective(self, model: Weights, given: Arguments) -> tuple[Any, ...]:
        models = [model, *given.of_type(Weights)]
        trace, varying = self._trace_for(models, given)
        return trace, models[1:], given.handles(), given.of_type(*varying)

    def _trace_for(self, models: list[Weights], given: Arguments) -> tuple[Trace, Types]:
        """Floats are inputs of the graph, unless it needs their values."""
        shared = reads_of(self.function), tuple(map(_form_of, models))
        if trace := self._known((shared, given.key((float,)), "in Python")):
            return trace, (float,)
        for varying in ((float,), ()):
            key = shared, given.key(varying)
            if trace := self._known(key) or self._trace(
                key, self._tracer(models, given, varying).compiled
            ):
                return trace, varying
        tracer = self._tracer(models, given, (float,))
        tracer.compiled()
        facts = [
            (form.features, form.targets, form.blocks, form.has_shifted_labels)
            for form in tracer.forms
        ]
        call = _call_name(self.function, facts, given.key((float,)))
        trace = self._trace(
            (shared, given.key((float,)), "in Python"), lambda: tracer.in_python(call)
        )
        assert trace is not None
        return trace, (float,)

    def _tracer(self, models: list[Weights], given: Arguments, varying: Types) -> LossTracer:
        own, signature = [forms[_form_of(each)] for each in models], given.signature(varying)

        def body(tensors: Tensors, calls: Calls, has_plain_numbers: bool) -> Any:
            batch = Batch(tensors, own[0], calls)
            trained, *frozen = (Model(number, form, batch) for number, form in enumerate(own))

            def bound(*arguments: Any, **named: Any) -> Any:
                return self.function(trained, batch, *arguments, **named)

            return signature.call(bound, tensors[3:], frozen, has_plain_numbers)

        places = Input(InputKind.PLACES, (EACH_EXAMPLE,), is_whole=True)
        inputs = [Input(*own[0].features), Input(*own[0].targets), places, *signature.inputs]
        sizes = [each.size for each in models]
        return LossTracer(self._title, self.function, body, inputs, own, sizes, signature.numbers)


@dataclass(frozen=True)
class BoundLoss:
    """A loss with its further arguments, for `train`, `gradient` or `compute`."""

    _loss: Loss
    _arguments: Arguments


def objective(given: BoundLoss | Loss | None, model: Weights) -> tuple[Any, ...] | None:
    """As the engine takes it."""
    if given is None:
        return None
    bound = given() if isinstance(given, Loss) else given
    if not isinstance(bound, BoundLoss):
        raise TypeError(
            f"the loss is {type(given).__name__}, but must be a function with @starling.loss. A "
            "PyTorch loss goes in the config, as train.loss"
        )
    trace, *rest = bound._loss._objective(model, bound._arguments)
    return trace.function, *rest


def loss(function: Callable[..., Any]) -> Loss:
    """Turns a function of a `Model` and a `Batch` into a loss that a device can train on.

    Calling it with its further arguments binds those: `round.train(loss=distil(teacher, 2.0))`.
    `Weights` arrive as frozen models, and other handles and floats as tensors. It returns one
    number, and may return further tensors after that, which `round.sums` adds up.

    It is compiled if it can be. Otherwise it runs in Python, and `profile=True` says why. Either
    way it must depend on nothing but its arguments, and change nothing.
    """
    return Loss(function)


def _as_pytorchs_take_them(output: torch.Tensor, target: torch.Tensor, task: str) -> Tensors:
    """Where their shapes differ, PyTorch's losses would fail or, worse, broadcast."""
    rows = output.reshape(output.size(0), -1)
    if task != "classification":
        return rows, target.reshape(rows.shape)
    return (rows, target) if rows.size(1) > 1 else (rows[:, 0], target.to(rows.dtype))


def _paired(function: Any, output: torch.Tensor, target: torch.Tensor, task: str) -> Tensors:
    """A user's own function gets both in the shapes that their own loop would give it."""
    is_pytorchs = str(getattr(function, "__module__", "")).startswith("torch.")
    if task != "next-token":
        return _as_pytorchs_take_them(output, target, task) if is_pytorchs else (output, target)
    rows, tokens = output.flatten(0, -2), target.flatten() if output.ndim > 2 else target[:, -1]
    if is_pytorchs and getattr(function, "ignore_index", None) == IGNORED_TARGET:
        return rows, tokens
    counts = tokens != IGNORED_TARGET
    return rows[counts], tokens[counts]


@dataclass
class TaskLoss:
    """A function of an output and its target, under the name that the config has for it."""

    name: str
    function: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.function, is_users_own=False, is_seeded=True)

    def trace(self, output: Any, targets: Any, task: str) -> _core.Function | str:
        """It gives the words for an exception in place of raising it."""
        is_module = isinstance(self.function, torch.nn.Module)
        function: Any = copy.deepcopy(self.function) if is_module else self.function

        def body(tensors: Tensors, _calls: Calls, _has_plain_numbers: bool) -> torch.Tensor:
            given = tensors[:2]
            # PyTorch wants a loss's own weights to have the output's type.
            buffers = function.buffers() if is_module else ()
            if weights := [each for each in buffers if each.is_floating_point()]:
                given = [
                    each.to(weights[0].dtype) if each.is_floating_point() else each
                    for each in given
                ]
            value = function(*_paired(function, given[0], given[1], task))
            if not isinstance(value, torch.Tensor) or value.ndim:
                raise TypeError("train.loss must give a tensor of one number, such as a mean")
            return value.to(tensors[0].dtype)

        def state_after_a_call(tracer: LossTracer) -> str:
            tracer.try_once()
            return fingerprint(function, is_users_own=False).digest

        try:
            if not output[1]:
                raise ValueError("train.loss needs an output whose first axis is the examples")
            if is_module and any(each.requires_grad for each in function.parameters()):
                raise ValueError(
                    "train.loss has parameters, which nothing would train. Freeze them with "
                    "requires_grad_(False), or put them in a model that computes its own loss"
                )
            source = getattr(function, "forward", function)
            tracer = LossTracer(f"the {self.name}", source, body, [Input(*output), Input(*targets)])
            if state_after_a_call(tracer) != state_after_a_call(tracer):
                raise ValueError(
                    "train.loss changes something with each call, such as a counter, but all devices "
                    "share it. Write it with @starling.loss, and pass what changes as an argument"
                )
            call = _call_name(self.function, output, targets, task)
            return (tracer.compiled() or tracer.in_python(call)).function
        except Exception as error:
            return _errors.record(error)
