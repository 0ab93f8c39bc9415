"""Exports a module in both of its modes, and checks the graphs against it."""

import re
from collections.abc import Callable
from typing import Any

import torch

from .._errors import ConfigError, gist_and_place
from ._exporting import Batch, Members, cure_for, members_in, packaged, program_of
from ._module_check import disagreement, nudge
from ._module_copy import are_equal, saved_tensors, snapshot_of
from ._module_in_python import programs_in_python
from ._module_inputs import rows_of
from ._module_state import obstacle_in
from ._module_tracing import traceable

Copies = Callable[[], torch.nn.Module]
"""Each call gives a module that nothing has run yet."""
_LARGEST_BATCH_TRIED = 4096
_MOST_BOUNDS_TRIED = 4


class NotCompiledError(Exception):
    """No graph computes what the module does, but it may run in Python."""


def compiled(
    make: Copies, batch: Batch, name: str, longest: int | None = None
) -> tuple[bytes, bool]:
    """Gives a .pt2 file, and whether forward() compares the batch's size with a bound.

    With `longest`, the inputs are sequences that may have any length up to that.
    """
    if why := obstacle_in(make(), batch, name):
        raise NotCompiledError(why)
    programs = {
        "train": _program(make(), batch, name, longest, is_training=True),
        "eval": _program(_for_evaluation(make), batch, name, longest, is_training=False),
    }
    content, sizes = packaged(programs), _sizes_at_bounds(list(programs.values()))
    del programs
    if why := disagreement(make(), members_in(content), batch, sizes, name):
        raise NotCompiledError(why)
    return content, bool(sizes)


def run_in_python(make: Copies, batch: Batch, name: str, why: str) -> Members:
    def in_evaluation() -> torch.nn.Module:
        return _for_evaluation(make)

    members = members_in(packaged(programs_in_python(make, in_evaluation, batch, why)))
    if fault := disagreement(make(), members, batch, (), name):
        raise ConfigError(fault)
    return members


def _for_evaluation(make: Copies) -> torch.nn.Module:
    """Some modules change their weights in eval(), as LoRA's layers do when they merge.

    Both graphs read the weights as training has them. So such a module gets only the flags that
    eval() would set, and the check shows whether that gives the same outputs.
    """
    tried = make()
    nudge(tried, 0.1, torch.Generator().manual_seed(0))
    before = snapshot_of(tried)
    tried.eval()
    after, module = saved_tensors(tried), make()
    if all(are_equal(each, after.get(name, each)) for name, each in before.items()):
        module.eval()
    else:
        for part, like in zip(module.modules(), tried.modules(), strict=True):
            part.training = like.training
    return module


def _program(
    module: torch.nn.Module, batch: Batch, name: str, longest: int | None, is_training: bool
) -> Any:
    lengths = {1: torch.export.Dim("length", min=2, max=longest)} if longest else {}
    shapes = tuple({0: torch.export.Dim.DYNAMIC, **lengths} for _ in batch)
    try:
        with torch.set_grad_enabled(is_training), traceable(module):
            return program_of(module, rows_of(batch, 2), shapes)
    except Exception as error:
        raise NotCompiledError(
            f"torch.export cannot turn {name} into a graph: {gist_and_place(error)}{cure_for(error)}"
        ) from error


def _sizes_at_bounds(programs: list[Any]) -> list[int]:
    """Where forward() compared the batch's size with a number, the graph holds for one side."""
    conditions: list[str] = []
    for program in programs:
        inputs = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
        lengths = {str(size) for each in inputs for size in getattr(each, "shape", ())[1:]}
        ranges = program.range_constraints.items()
        conditions += [str(bounds) for symbol, bounds in ranges if str(symbol) not in lengths]
        conditions += [
            each
            for each in getattr(program, "_guards_code", ())
            if "size()[1]" not in each or "size()[0]" in each
        ]
    numbers = {int(each) for each in re.findall(r"(?<![\w\[])\d+", " ".join(conditions))}
    bounds = sorted(each for each in numbers if 1 < each <= _LARGEST_BATCH_TRIED)
    return [size for bound in bounds[:_MOST_BOUNDS_TRIED] for size in (bound, bound + 1)]
