"""Watches a module run in PyTorch, to find what no graph of it could show."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._errors import ConfigError
from . import _generators
from ._exporting import Batch
from ._module_copy import are_equal, gradients_of, restore, saved_tensors, snapshot_of
from ._module_fingerprint import State, attributes_of, reads_of_code
from ._module_inputs import rows_of
from ._module_outputs import tensors_in
from ._obstacles import Obstacles, backward_steps

_FEW = 3


class _Draws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Notes the state of the generator at each random op."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.states: set[bytes] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in func.tags:
            generator = (kwargs or {}).get("generator") or torch.default_generator
            self.states.add(generator.get_state().numpy().tobytes())
        return func(*args, **(kwargs or {}))


def _sets_a_seed(module: torch.nn.Module, batch: Batch) -> bool:
    states = []
    for seed in (1, 2):
        with _generators.borrowed(seed), torch.no_grad(), _Draws() as draws:
            for is_training in (False, True):
                module.train(is_training)
                module(*rows_of(batch, _FEW))
        states.append(draws.states)
    return bool(states[0] & states[1])


def _require_registered_leaves(module: torch.nn.Module, output: torch.Tensor, name: str) -> None:
    own = {id(each) for each in module.parameters()}
    for step in backward_steps(output):
        if hasattr(step, "variable") and id(step.variable) not in own:
            _refuse_if_kept(module, step.variable, name)


def _refuse_if_kept(module: torch.nn.Module, tensor: torch.Tensor, name: str) -> None:
    """A leaf that the pass made itself, such as its input, trains nothing in PyTorch either."""
    paths = [
        f"{path}.{attribute}".removeprefix(".")
        for path, part in module.named_modules()
        for attribute, value in vars(part).items()
        if any(leaf is tensor for leaf in tree_leaves(value))
    ]
    if paths or isinstance(tensor, torch.nn.Parameter):
        what = paths[0] if paths else f"a Parameter of the shape {list(tensor.shape)}"
        raise ConfigError(
            f"{name} uses {what}, which needs a gradient but is not among its parameters(), and so "
            "would never train. Register it, as nn.ModuleList and nn.Parameter do, compute it in "
            "forward(), or call requires_grad_(False) on it"
        )


class _Passes:
    """Trains and evaluates, always from the same saved numbers."""

    def __init__(self, module: torch.nn.Module, name: str) -> None:
        self._module, self._name = module, name
        self._start = snapshot_of(module)
        self.obstacles = Obstacles(name)

    def run(self, batch: Batch) -> None:
        module, name = self._module, self._name
        with self.obstacles.watching():
            output = self._forward(batch, dict(module.named_parameters()), "the parameter {}")
        self.obstacles.look_behind(output)
        _require_registered_leaves(module, output, name)
        if output.requires_grad:
            with _generators.borrowed():
                gradients_of(output.sum(), list(module.parameters()))
        module.eval()
        with self.obstacles.watching(), torch.no_grad():
            self._forward(batch, saved_tensors(module), "{} while it evaluates")
        restore(module, self._start)

    def _forward(self, batch: Batch, fixed: dict[str, torch.Tensor], kind: str) -> torch.Tensor:
        def marks(tensor: torch.Tensor) -> tuple[int, int]:
            return tensor._version, tensor.data_ptr()

        before = {path: (marks(each), each.detach().clone()) for path, each in fixed.items()}
        outputs, main = tensors_in(self._module(*batch))
        after = saved_tensors(self._module)
        for path, (mark, numbers) in before.items():
            now = after.get(path, numbers)
            is_parameter = isinstance(now, torch.nn.Parameter)
            if (is_parameter and marks(now) != mark) or not are_equal(now, numbers):
                cure = (
                    "Constrain it with torch.nn.utils.parametrize, or make it a buffer"
                    if is_parameter
                    else "Change it only under `if self.training`"
                )
                raise ConfigError(f"forward() of {self._name} changes {kind.format(path)}. {cure}")
        return outputs[main]


def counts_batches(part: torch.nn.Module) -> bool:
    """Whether it is a batch norm that reads its num_batches_tracked."""
    is_a_norm = isinstance(part, torch.nn.modules.batchnorm._BatchNorm) and part.training
    return bool(is_a_norm and part.track_running_stats and part.momentum is None)


def obstacle_in(module: torch.nn.Module, batch: Batch, name: str) -> str:
    """Says why it must run in Python, if it must, and refuses one that cannot even do that.

    It changes the module. What a pass merely leaves behind, or fills in once, is no state.
    """
    passes = _Passes(module, name)
    for path, part in module.named_modules():
        if counts_batches(part):
            passes.obstacles.add(
                f"has a batch norm with momentum=None, {path}, which torch.export cannot turn into "
                "a graph. Give it a momentum"
            )
    passes.run(rows_of(batch, _FEW, first=_FEW))

    def state_of_a_pass() -> State:
        with reads_of_code(module) as reads:
            passes.run(rows_of(batch, _FEW))
        return attributes_of(module) | reads

    passes.run(rows_of(batch, _FEW))
    before = state_of_a_pass()
    for path, digest in state_of_a_pass().items():
        if digest != before.get(path):
            raise ConfigError(
                f"{name} keeps state in Python: {path} changes from one pass to the next, and all "
                "devices would share it. Keep it in a tensor, with register_buffer and without "
                "persistent=False"
            )
    if _sets_a_seed(module, batch):
        passes.obstacles.add(
            "sets a seed in forward(), and its graph would draw anew in every pass. Draw what "
            "should stay fixed in __init__, and keep it with register_buffer"
        )
    return passes.obstacles.first
