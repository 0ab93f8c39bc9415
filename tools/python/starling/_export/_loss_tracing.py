"""Turns a loss into a graph, or else into a graph that calls it in Python."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from .. import _core
from .._errors import gist_and_place
from .._stand_ins import Calls
from . import _generators, _in_python
from ._arguments import Input, InputKind
from ._exporting import cure_for
from ._functions import Result, ResultKind, Trace, loaded, program_of_function
from ._in_python import Tensors
from ._model_calls import GraphCalls, PythonCalls, Step, TrialCalls, made_ahead
from ._obstacles import Obstacles
from ._placement import on_the_cpu

_SIZES_TRIED = ((3, 5, 7), (32, 34, 36))
"""A loss may need some examples, as one that takes the five hardest of them does."""


class _GradientTakenError(Exception):
    pass


class _NoGradientWithin(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.autograd.grad:
            raise _GradientTakenError
        return func(*args, **(kwargs or {}))


@dataclass
class _Trial:
    results: Tensors
    flops: tuple[int, int]
    """Of the forward pass, and of both."""


@dataclass
class LossTracer:
    """It runs the loss on a few made-up examples first, where its errors are plain ones."""

    title: str
    source: Callable[..., Any]
    body: Callable[[Tensors, Calls, bool], Any]
    """It is told whether the loss should get Python's numbers in place of tensors."""
    inputs: Sequence[Input]
    forms: Sequence[_core.ModelForm] = ()
    sizes: Sequence[int] = ()
    numbers: Sequence[float] = ()

    def __post_init__(self) -> None:
        self._obstacles = Obstacles(self.title)
        self._steps: list[Step] = []
        self._examples = _SIZES_TRIED[0]

    def try_once(self) -> None:
        with (
            on_the_cpu(),
            _generators.borrowed(),
            torch.enable_grad(),
            suppress(_GradientTakenError),
        ):
            self._with_stand_ins(self._made_up(_SIZES_TRIED[1][0]))

    def compiled(self) -> Trace | None:
        with on_the_cpu(), _generators.borrowed(), torch.enable_grad():
            try:
                outline, flops = self._measured(self._with_stand_ins)
            except _GradientTakenError:
                self._obstacles.add("takes a gradient itself")
            if self._obstacles.first:
                return None
            calls = GraphCalls(self.forms, self._examples[0])
            try:
                return self._loaded(
                    lambda given: self._results(given, calls, False), outline, flops
                )
            except Exception as error:
                self._obstacles.add(
                    f"cannot be turned into a graph: {gist_and_place(error)}{cure_for(error)}"
                )
        return None

    def in_python(self, call: str) -> Trace:
        """It follows `compiled`. `call` must tell it from any other function."""
        count, steps = len(self.inputs), self._steps

        def prepare(given: Tensors, _: Tensors) -> Callable[[], Tensors]:
            calls = PythonCalls(self.forms, given, steps, given[count:])
            return lambda: self._results(given[:count], calls, True)

        def graph(given: Tensors) -> Any:
            ahead = made_ahead(steps, self.forms, given, self._examples[0])
            return torch.ops.starling.eager([*given, *ahead], [], call, self._obstacles.first, 0)

        with on_the_cpu(), _generators.borrowed(), torch.enable_grad():
            outline, flops = self._measured(lambda given: prepare(self._with_ahead(given), ())())
            _in_python.callees[call] = _in_python.Callee(prepare, outline)
            return self._loaded(graph, outline, flops)

    def _results(self, given: Tensors, calls: Calls, has_plain_numbers: bool) -> Tensors:
        results = self.body(given, calls, has_plain_numbers)
        results = list(results) if isinstance(results, tuple | list) else [results]
        if wrong := [type(each).__name__ for each in results if not torch.is_tensor(each)]:
            raise TypeError(f"{self.title} must give tensors, but gives {wrong[0]}")
        return results

    def _made_up(self, examples: int) -> Tensors:
        def made_up(form: Input) -> torch.Tensor:
            sizes = form.sizes(examples)
            if form.kind == InputKind.NUMBERS:
                return torch.tensor(self.numbers, dtype=torch.float64)
            if not form.is_whole:
                return torch.rand(sizes, requires_grad=form.wants_gradient)
            return torch.arange(np.prod(sizes)).view(sizes) % (
                2 if form.kind == InputKind.TARGETS else 1
            )

        return [made_up(form) for form in self.inputs]

    def _with_stand_ins(self, given: Tensors) -> Tensors:
        calls = TrialCalls(self.forms, given)
        with self._obstacles.watching(), _NoGradientWithin():
            results = self._results(given, calls, True)
        self._obstacles.look_behind(results[0])
        self._steps = calls.steps
        return results

    def _with_ahead(self, given: Tensors) -> Tensors:
        calls = TrialCalls(self.forms, given)
        for step in self._steps:
            if step.of_step is None:
                calls.forward(step.model, "", step.end, given[0])
            else:
                calls.loss(calls.values[step.of_step], given[1])
        blocks = [
            calls.parameter(model, name)
            for model, form in enumerate(self.forms)
            for name, _, _ in form.blocks
        ]
        return [*given, *calls.values, *blocks]

    def _measured(
        self, run: Callable[[Tensors], Tensors]
    ) -> tuple[_in_python.Outline, list[float]]:
        """The FLOPs are a fixed part, one for each example and one for each pair, for both passes."""

        def trial(examples: int) -> _Trial:
            given = self._made_up(examples)
            with FlopCounterMode(display=False) as counter:
                results = run(given)
                forward = counter.get_total_flops()
                if results[0].requires_grad:
                    results[0].sum().backward()  # type: ignore[no-untyped-call]
                return _Trial(results, (forward, counter.get_total_flops()))

        try:
            self._examples = _SIZES_TRIED[0]
            first = trial(self._examples[0])
        except (RuntimeError, IndexError):
            self._examples = _SIZES_TRIED[1]
            first = trial(self._examples[0])
        is_fixed = not first.flops[1] and not any(each.ndim for each in first.results)
        trials = [first, *(first if is_fixed else trial(size) for size in self._examples[1:])]
        powers = np.vander(self._examples, increasing=True)
        terms = np.linalg.solve(powers, [each.flops for each in trials]).round(3)
        outline = _in_python.outline_of(first.results, trials[1].results, self._examples[:2])
        return outline, terms.T.flatten().tolist()

    def _loaded(
        self, graph: Callable[[Tensors], Any], outline: _in_python.Outline, flops: list[float]
    ) -> Trace:
        program = program_of_function(graph, self.source, self.inputs, self._examples[0])
        results = [
            Result(ResultKind.TENSOR, shape, not kind.is_floating_point) for shape, kind in outline
        ]
        name = self.title.rpartition(" ")[2]
        return loaded(program, name, self.inputs, results, self.sizes, flops)
