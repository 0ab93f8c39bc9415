"""The three ways in which a loss reaches its models: in a graph, in a trial, and in Python."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .. import _core
from ._in_python import Tensors, library

for _schema in (
    "forward(Tensor x, int model, str start, str end, int rows, int[] shape) -> Tensor",
    "parameter(int model, str name, int[] shape) -> Tensor",
    "loss(Tensor output, Tensor target) -> Tensor",
):
    library.define(_schema)  # type: ignore[no-untyped-call]


# The engine writes the models in their place, so these give only shapes.
@torch.library.register_fake("starling::forward")  # type: ignore[untyped-decorator]
def _forward(
    x: torch.Tensor, model: int, start: str, end: str, rows: int, shape: list[int]
) -> torch.Tensor:
    return x.new_empty([x.size(0), *shape[1:]] if shape else [], dtype=torch.float)


@torch.library.register_fake("starling::parameter")  # type: ignore[untyped-decorator]
def _parameter(model: int, name: str, shape: list[int]) -> torch.Tensor:
    return torch.empty(shape)


@torch.library.register_fake("starling::loss")  # type: ignore[untyped-decorator]
def _loss(output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return output.new_empty([])


def _shape_at(form: _core.ModelForm, place: str) -> list[int]:
    if form.task == "custom" and not place:
        return []
    if not (shape := form.shape_at(place)):
        raise ValueError("the first axis of the model's output does not run over the examples")
    return shape


def _block_shape(form: _core.ModelForm, name: str) -> list[int]:
    return next(shape for own, shape, _ in form.blocks if own == name)


def run_model(
    form: _core.ModelForm, blocks: Tensors, inputs: Tensors, is_training: bool, end: str
) -> torch.Tensor:
    """Its dropout draws from PyTorch's generator."""
    key = int(torch.randint(2**62, ())) if is_training else 0
    output: torch.Tensor = torch.ops.starling.run_model.default(
        form.address, blocks, inputs, is_training, end, key
    )
    return output.mean() if form.task == "custom" and not end else output


class GraphCalls:
    def __init__(self, forms: Sequence[_core.ModelForm], examples: int) -> None:
        self._forms, self._examples = forms, examples

    def forward(self, model: int, start: str, end: str, x: torch.Tensor) -> torch.Tensor:
        count = x.size(0)
        rows = (
            -max(round(count.node.hint / self._examples), 1)
            if isinstance(count, torch.SymInt)
            else count
        )
        shape = _shape_at(self._forms[model], end)
        result: torch.Tensor = torch.ops.starling.forward(x, model, start, end, rows, shape)
        return result

    def parameter(self, model: int, name: str) -> torch.Tensor:
        shape = _block_shape(self._forms[model], name)
        result: torch.Tensor = torch.ops.starling.parameter(model, name, shape)
        return result

    def loss(self, output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = torch.ops.starling.loss(output, target)
        return result


class Step(NamedTuple):
    """A call on the batch as it came, which a graph can make ahead of the Python code."""

    model: int
    end: str
    records_gradient: bool
    of_step: int | None = None
    """If set, this is the task's loss of that earlier step's output."""


class TrialCalls:
    """It gives random numbers in place of running a model, and notes what was asked."""

    def __init__(self, forms: Sequence[_core.ModelForm], batch: Tensors) -> None:
        self._forms, self._batch = forms, batch
        self._parameters: dict[tuple[int, str], torch.Tensor] = {}
        self._anchor = torch.zeros((), requires_grad=True)
        self.steps: list[Step] = []
        self.values: list[torch.Tensor] = []

    def forward(self, model: int, start: str, end: str, x: torch.Tensor) -> torch.Tensor:
        shape = _shape_at(self._forms[model], end)
        value = torch.rand([len(x), *shape[1:]] if shape else []) + 0 * x.sum()
        if model == 0:
            value = value + self._anchor
        if x is self._batch[0] and not start:
            self._note(Step(model, end, torch.is_grad_enabled()), value)
        return value

    def parameter(self, model: int, name: str) -> torch.Tensor:
        if (model, name) not in self._parameters:
            shape = _block_shape(self._forms[model], name)
            self._parameters[model, name] = torch.rand(shape, requires_grad=model == 0)
        return self._parameters[model, name]

    def loss(self, output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        value = output.mean()
        if (earlier := _place_among(self.values, output)) is not None and target is self._batch[1]:
            self._note(Step(0, "", torch.is_grad_enabled(), earlier), value)
        return value

    def _note(self, step: Step, value: torch.Tensor) -> None:
        self.steps.append(step)
        self.values.append(value)


def _place_among(tensors: Tensors, tensor: torch.Tensor) -> int | None:
    return next((place for place, each in enumerate(tensors) if each is tensor), None)


def made_ahead(
    steps: Sequence[Step], forms: Sequence[_core.ModelForm], batch: Tensors, examples: int
) -> list[torch.Tensor]:
    """In a graph: the values of the steps, and then the blocks of every model."""
    calls, values = GraphCalls(forms, examples), list[torch.Tensor]()
    for step in steps:
        with torch.set_grad_enabled(step.records_gradient):
            values.append(
                calls.forward(step.model, "", step.end, batch[0])
                if step.of_step is None
                else calls.loss(values[step.of_step], batch[1])
            )
    return values + [
        calls.parameter(model, name)
        for model, form in enumerate(forms)
        for name, _, _ in form.blocks
    ]


class PythonCalls:
    """It hands out what `made_ahead` gave, and runs a model itself for anything else."""

    def __init__(
        self,
        forms: Sequence[_core.ModelForm],
        batch: Tensors,
        steps: Sequence[Step],
        ahead: Tensors,
    ) -> None:
        self._forms, self._batch, self._values = forms, batch, ahead[: len(steps)]
        self._unused = dict(enumerate(steps))
        self._is_training = torch.is_grad_enabled()
        blocks = iter(ahead[len(steps) :])
        self._blocks = [{name: next(blocks) for name, _, _ in form.blocks} for form in forms]

    def _take(self, step: Step) -> torch.Tensor | None:
        for place, own in self._unused.items():
            if own == step or (not self._is_training and own[:2] == step[:2] and own[3] == step[3]):
                del self._unused[place]
                return self._values[place]
        return None

    def forward(self, model: int, start: str, end: str, x: torch.Tensor) -> torch.Tensor:
        form, is_training = self._forms[model], self._is_training and model == 0
        if start:
            raise TypeError("model.after works only in a loss that can be compiled")
        step = Step(model, end, torch.is_grad_enabled())
        if x is self._batch[0] and (value := self._take(step)) is not None:
            return value
        if is_training and not all(trains for _, _, trains in form.blocks):
            raise TypeError(
                "a model with running statistics can be trained only on batch.x itself, unless "
                "the loss can be compiled"
            )
        inputs = [x, self._batch[1]] if form.task == "custom" else [x]
        return run_model(form, list(self._blocks[model].values()), inputs, is_training, end)

    def parameter(self, model: int, name: str) -> torch.Tensor:
        return self._blocks[model][name]

    def loss(self, output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        earlier = _place_among(self._values, output)
        if earlier is not None and target is self._batch[1]:
            value = self._take(Step(0, "", torch.is_grad_enabled(), earlier))
            if value is not None:
                return value
        raise TypeError(
            "in a loss that cannot be compiled, batch.loss takes only model(batch.x) itself, and in "
            "every pass. Use a loss of torch.nn.functional"
        )
