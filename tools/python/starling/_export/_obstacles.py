"""Notices what a graph would leave out of a module or a loss, which must then run in Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _generators


def backward_steps(output: torch.Tensor) -> Iterator[Any]:
    waiting: list[Any] = [output.grad_fn]
    seen: set[Any] = {None}
    while waiting:
        if (step := waiting.pop()) not in seen:
            seen.add(step)
            yield step
            waiting += [earlier for earlier, _ in step.next_functions]


class _HooksOnActivations(TorchFunctionMode):
    def __init__(self, found: Callable[[Any], None]) -> None:
        super().__init__()
        self._found = found

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.register_hook:
            args, kwargs = (args[0], self._watched(*args[1:], **(kwargs or {}))), {}
        return func(*args, **(kwargs or {}))

    def _watched(self, hook: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
        def watched(gradient: torch.Tensor) -> Any:
            version, result = gradient._version, hook(gradient)
            # A hook that only looks at a gradient does no harm.
            if result is not None or gradient._version != version:
                self._found(hook)
            return result

        return watched


class Obstacles:
    """`first` says why in a sentence, with the cure, and is empty while there is none."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.first = ""

    def add(self, cause: str) -> None:
        self.first = self.first or f"{self._name} {cause}"

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A hook that is made meanwhile shows itself later, in the backward pass."""
        with _generators.borrowed() as generators_used, _HooksOnActivations(self._add_hook):
            yield
            if used := [each for each in generators_used() if each != "torch"]:
                self.add(
                    f"draws from {used[0]}, and its graph would keep one draw for ever. Draw with "
                    "torch.rand or torch.randn"
                )

    def look_behind(self, output: torch.Tensor) -> None:
        for step in backward_steps(output):
            if isinstance(step, torch.autograd.function.BackwardCFunction):
                self.add(
                    f"has a backward pass of its own, {type(step).__name__}, which its graph would "
                    "leave out. Write it with detach(), as in x + (x.round() - x).detach()"
                )

    def _add_hook(self, hook: Any) -> None:
        self.add(
            f"has a hook on a gradient, {getattr(hook, '__qualname__', hook)}, which its graph "
            "would leave out. Write it with detach(): 2 * x.detach() - x reverses the gradient of x"
        )
