"""The models and the batch that a loss is given."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import torch

from . import _core

Column = tuple[str, Sequence[int], bool]
"""A named feature's name, its shape, and whether it holds integers."""


class Calls(Protocol):
    """The way to a loss's models, which are numbered from the trained one on."""

    def forward(self, model: int, start: str, end: str, x: torch.Tensor) -> torch.Tensor: ...
    def parameter(self, model: int, name: str) -> torch.Tensor: ...
    def loss(self, output: torch.Tensor, target: torch.Tensor) -> torch.Tensor: ...


def columns_in(x: torch.Tensor, columns: Sequence[Column]) -> dict[str, torch.Tensor]:
    """The engine keeps an example's named features as one row, or as one row for each sequence."""
    if x.ndim == 3:
        parts: Sequence[torch.Tensor] = x.unbind(1)
    else:
        flat = torch.split(x, [math.prod(shape) for _, shape, _ in columns], 1)
        parts = [
            each.reshape(-1, *shape) for each, (_, shape, _) in zip(flat, columns, strict=True)
        ]
    real = x.dtype if x.is_floating_point() else torch.float
    return {
        name: part.to(torch.long if is_whole else real).contiguous()
        for part, (name, _, is_whole) in zip(parts, columns, strict=True)
    }


def joined(named: Mapping[str, torch.Tensor], form: _core.ModelForm) -> torch.Tensor:
    if set(named) != {name for name, _, _ in form.columns}:
        raise TypeError(
            f"the model takes {[name for name, _, _ in form.columns] or 'one tensor'}, "
            f"but was given {list(named)}"
        )
    parts = [named[name] for name, _, _ in form.columns]
    if len(form.features[1]) == 3:
        return torch.stack(parts, 1)
    return torch.cat([part.reshape(part.size(0), -1) for part in parts], 1)


def as_given(targets: torch.Tensor, form: _core.ModelForm) -> torch.Tensor:
    """Code that is written for Hugging Face's labels shifts them itself, so it gets them unshifted."""
    return targets.roll(1, -1) if form.has_shifted_labels else targets


def ended(logits: torch.Tensor, ending: str) -> torch.Tensor:
    """The engine runs a module only up to its logits, and `ending` names what came after them."""
    if not ending:
        return logits
    result: torch.Tensor = logits.sigmoid() if ending == "sigmoid" else getattr(logits, ending)(-1)
    return result


class Batch:
    """The examples of one minibatch."""

    x: torch.Tensor
    """Their features, as a model takes them."""
    y: torch.Tensor
    """Their targets. Classes are numbered from 0, and other targets have the shape that you gave."""
    places: torch.Tensor
    """Where each stands among those that it was drawn from, as in the rows of `outputs`."""

    def __init__(
        self, tensors: Sequence[torch.Tensor], form: _core.ModelForm, calls: Calls
    ) -> None:
        self.x, self._targets, self.places = tensors[:3]
        self.y = as_given(self._targets, form)
        self._form, self._calls = form, calls
        self._inputs: dict[str, torch.Tensor] = {}
        self._logits: list[tuple[torch.Tensor, torch.Tensor]] = []

    @property
    def inputs(self) -> dict[str, torch.Tensor]:
        """The columns of `data.features`, by name, if it names several."""
        if not self._form.columns:
            raise TypeError("the data has no named features; use batch.x")
        self._inputs = self._inputs or columns_in(self.x, self._form.columns)
        return dict(self._inputs)

    def loss(self, output: torch.Tensor, target: torch.Tensor | None = None) -> torch.Tensor:
        """The loss that the config describes, of a model's output. By default the target is `y`."""
        logits = next((own for given, own in self._logits if given is output), None)
        if logits is None:
            inverse = {"sigmoid": torch.logit, "softmax": torch.log}.get(self._form.ending)
            logits = inverse(output) if inverse else output
        if target is None or target is self.y:
            target = self._targets
        elif self._form.has_shifted_labels:
            target = torch.nn.functional.pad(target[..., 1:], (0, 1), value=-100)
        return self._calls.loss(logits, target)


class Model:
    """One of a loss's models. The first one trains, and the others are in evaluation mode."""

    def __init__(self, number: int, form: _core.ModelForm, batch: Batch) -> None:
        self._number, self._form, self._batch = number, form, batch

    def __call__(self, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        """Its output. Under `task: custom` that is its loss on the batch's targets."""
        if self._form.task == "custom" and inputs and inputs[-1] is self._batch.y:
            inputs = inputs[:-1]
        return self._to_the_end("", self._features_in(inputs, named))

    def features(self, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        """What its last dense layer or convolution gets."""
        return self.until("features", *inputs, **named)

    def until(self, place: str, /, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        """What the layer of that name gives, or with "before NAME", what it gets."""
        return self._batch._calls.forward(self._number, "", place, self._features_in(inputs, named))

    def after(self, place: str, hidden: torch.Tensor) -> torch.Tensor:
        """Its output, from a value such as `until` gives for that place."""
        return self._to_the_end(place, hidden)

    def named_parameters(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Those that training changes."""
        return ((name, self.get_parameter(name)) for name, _, trains in self._form.blocks if trains)

    def parameters(self) -> Iterator[torch.Tensor]:
        """Those that training changes."""
        return (parameter for _, parameter in self.named_parameters())

    def get_parameter(self, name: str) -> torch.Tensor:
        """One of those."""
        names = [name for name, _, trains in self._form.blocks if trains]
        if name not in names:
            raise KeyError(f"the model trains no {name}, but {', '.join(names)}")
        return self._batch._calls.parameter(self._number, name)

    def _to_the_end(self, start: str, x: torch.Tensor) -> torch.Tensor:
        logits = self._batch._calls.forward(self._number, start, "", x)
        self._batch._logits.append((output := ended(logits, self._form.ending), logits))
        return output

    def _features_in(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> torch.Tensor:
        if len(inputs) + bool(named) != 1:
            raise TypeError("a model takes one tensor, such as batch.x, or else **batch.inputs")
        if inputs:
            features: torch.Tensor = inputs[0]
            return features
        own = self._batch._inputs
        if named.keys() == own.keys() and all(named[name] is own[name] for name in own):
            return self._batch.x
        return joined(named, self._form)
