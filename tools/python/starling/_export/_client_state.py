"""Stores an eager client's attributes as bytes between its fits."""

import io
import itertools
import pickle
from collections.abc import Iterable, Mapping
from typing import Any

import torch

_classes: dict[str, type] = {}
"""Those that pickle cannot find by their names, such as one that a function defines."""


def _parts_of(net: torch.nn.Module) -> dict[str, Any]:
    return dict(itertools.chain(net.named_modules(), net.named_parameters(), net.named_buffers()))


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _tensor(
    content: bytearray, like: tuple[Any, ...], requires_grad: bool, is_parameter: bool
) -> torch.Tensor:
    shape, dtype, device = like
    numbers = torch.frombuffer(content, dtype=dtype).view(shape).to(device)
    return (
        torch.nn.Parameter(numbers, requires_grad)
        if is_parameter
        else numbers.requires_grad_(requires_grad)
    )


class _Writer(pickle.Pickler):
    """What belongs to `net` is stored by its name, so that an optimizer goes on with the next."""

    def __init__(self, file: io.BytesIO, net: torch.nn.Module) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._names = {id(part): name for name, part in _parts_of(net).items()}

    def persistent_id(self, thing: Any) -> tuple[bool, str] | None:
        if isinstance(thing, type) and "<locals>" in thing.__qualname__:
            _classes[_name_of(thing)] = thing
            return False, _name_of(thing)
        name = self._names.get(id(thing))
        return None if name is None else (True, name)

    def reducer_override(self, thing: Any) -> Any:
        """PyTorch's own way is slow, and stores all the memory that a view is a part of."""
        is_plain = (
            type(thing) in (torch.Tensor, torch.nn.Parameter) and thing.layout == torch.strided
        )
        if not is_plain or not thing.numel():
            return NotImplemented
        content = bytearray(thing.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        like = tuple(thing.shape), thing.dtype, thing.device.type
        return _tensor, (content, like, thing.requires_grad, type(thing) is torch.nn.Parameter)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, net: torch.nn.Module) -> None:
        super().__init__(file)
        self._parts = _parts_of(net)
        _classes.update({_name_of(type(each)): type(each) for each in net.modules()})

    def persistent_load(self, saved: tuple[bool, str]) -> Any:
        is_of_net, name = saved
        if not is_of_net and name not in _classes:
            raise TypeError(f"a client keeps a {name}; define that class outside any function")
        return self._parts[name] if is_of_net else _classes[name]


def stored(
    attributes: Mapping[str, Any], left_out: Iterable[str], net: torch.nn.Module
) -> torch.Tensor:
    own = {name: attributes[name] for name in attributes if name not in set(left_out)}
    try:
        _Writer(file := io.BytesIO(), net).dump(own)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(
            f"a client's attributes are kept between fits by pickle, which fails: {error}"
        ) from error
    return torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)


def restored(state: torch.Tensor, net: torch.nn.Module) -> dict[str, Any]:
    attributes: dict[str, Any] = _Reader(io.BytesIO(state.cpu().numpy().data), net).load()
    return attributes
