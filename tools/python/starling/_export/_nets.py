"""Gives an eager client the model as an nn.Module, and takes its weights back."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from .. import _core
from .._stand_ins import ended, joined
from ._model_calls import run_model
from ._module_copy import Memo, copy_of, saved_tensors

makers: dict[str, Callable[[], torch.nn.Module]] = {}
"""Each gives a new copy of a module of this call, and is listed under the digest of its graph."""
_templates: dict[tuple[Hashable, ...], "Template"] = {}


def forget_all() -> None:
    makers.clear()
    _templates.clear()


def _form_of_the_fit() -> _core.ModelForm:
    """A module keeps none, so that a copy of it can be stored and used in another process."""
    identity = _core.ModelForm.identity_of_fit()
    return next(each.form for (own, *_), each in _templates.items() if own == identity)


class Net(torch.nn.Module):
    """A built-in or an exported model, whose tensors have their usual names."""

    def __init__(self, blocks: Sequence[tuple[str, Sequence[int], bool]]) -> None:
        super().__init__()
        self._places: list[tuple[dict[str, Any], str]] = []
        for whole_name, shape, trains in blocks:
            path, _, name = whole_name.rpartition(".")
            owner: torch.nn.Module = self
            for part in filter(None, path.split(".")):
                owner = owner._modules.setdefault(part, torch.nn.Module())  # type: ignore[assignment]
            if trains:
                owner.register_parameter(name, torch.nn.Parameter(torch.empty(shape)))
            else:
                owner.register_buffer(name, torch.empty(shape))
            self._places.append((owner._parameters if trains else owner._buffers, name))

    def forward(self, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        form = _form_of_the_fit()
        return ended(self._until("", form, inputs, named), form.ending)

    def features(self, *inputs: torch.Tensor, **named: torch.Tensor) -> torch.Tensor:
        """What its last dense layer or convolution gets."""
        return self._until("features", _form_of_the_fit(), inputs, named)

    def _until(self, end: str, form: _core.ModelForm, inputs: Any, named: Any) -> torch.Tensor:
        blocks = [holder[name] for holder, name in self._places]
        given = [joined(named, form), *inputs] if named else inputs
        return run_model(form, blocks, given, self.training, end)


def _stay_in_evaluation(part: torch.nn.Module, _inputs: Any) -> None:
    part.training = False


class Template:
    """The module from which each fit's own is copied. All copies share its frozen parameters."""

    @staticmethod
    def of_the_fit(like: torch.Tensor) -> "Template":
        key = _core.ModelForm.identity_of_fit(), like.dtype, like.device
        if key not in _templates:
            _templates[key] = Template(_core.ModelForm.of_fit(), like)
        return _templates[key]

    def __init__(self, form: _core.ModelForm, like: torch.Tensor) -> None:
        self.form, self._blocks = form, form.blocks
        self._versions: list[int] = []
        module = makers[form.digest]() if form.digest in makers else Net(self._blocks)
        self.module = module.to(like.device, like.dtype)
        tensors, travelling = saved_tensors(module), {name for name, _, _ in self._blocks}
        self._travelling = [tensors[name] for name, _, _ in self._blocks]
        # The config may have frozen more of it, and taken its numbers from a file.
        kept = {name: tensors[name] for name in form.kept if name in tensors.keys() - travelling}
        for name, tensor in kept.items():
            tensor.requires_grad_(False).data = torch.ops.starling.kept_tensor(
                form.address, name, like
            )
        for path, part in module.named_modules():
            if f"{path}.running_mean" in kept:
                part.register_forward_pre_hook(_stay_in_evaluation)
        self._frozen = {
            name: each for name, each in kept.items() if isinstance(each, torch.nn.Parameter)
        }

    def with_weights(self, weights: torch.Tensor) -> torch.nn.Module:
        parts = torch.split(weights, [math.prod(shape) for _, shape, _ in self._blocks])
        memo: Memo = {
            id(each): torch.nn.Parameter(each.detach(), False) for each in self._frozen.values()
        }
        self._versions = [each._version for each in self._frozen.values()]
        for own, part, (_, shape, trains) in zip(
            self._travelling, parts, self._blocks, strict=True
        ):
            numbers = part.view(shape).to(own.dtype, copy=True)
            memo[id(own)] = torch.nn.Parameter(numbers) if trains else numbers
        return copy_of(self.module, memo)

    def weights_of(self, net: torch.nn.Module, like: torch.Tensor) -> torch.Tensor:
        for (name, each), version in zip(self._frozen.items(), self._versions, strict=True):
            if each._version != version:
                raise ValueError(f"fit changed {name}, which is frozen and shared by all devices")
        tensors = saved_tensors(net)
        for name, shape, _ in self._blocks:
            if name not in tensors or list(tensors[name].shape) != list(shape):
                raise ValueError(f"after fit, net must still have {name}, of the shape {shape}")
        return torch.cat([tensors[name].detach().flatten().to(like) for name, _, _ in self._blocks])
