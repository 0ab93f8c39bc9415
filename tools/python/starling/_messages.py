"""Messages: named records, whose bytes on the wire follow from their members' types."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import (
    Annotated,
    Any,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from . import _core
from ._core import Number, Tensor, Weights

Change = Annotated[Weights, "change"]
"""In a message, weights that are a difference or a gradient, and not a model."""

Record = TypeVar("Record")
_ENGINE_TYPES = {int: 0, float: 0, bool: 0, Weights: 1, Change: 2, Number: 3, Tensor: 4}
"""Places in the binding's DeclaredMessage::Item. The engine lays out the members from these."""
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class _Member:
    name: str
    type: Any
    is_list: bool
    may_be_absent: bool

    def encode(self, value: Any) -> list[Any]:
        if value is None and self.may_be_absent:
            return []
        items = list(value) if self.is_list else [value]
        for item in items:
            if self.type is int and abs(operator.index(item)) > _LARGEST_EXACT:
                raise ValueError(f"{item} would be rounded in a message, whose fields are float64")
            if self.type is Number and not isinstance(item, Number):
                raise TypeError(
                    f"{self.name} must be a starling.Number, but is {type(item).__name__}"
                )
        return items if _ENGINE_TYPES[self.type] else [self.type(item) * 1.0 for item in items]

    def decode(self, items: list[Any]) -> Any:
        items = items if _ENGINE_TYPES[self.type] else list(map(self.type, items))
        return items if self.is_list else next(iter(items), None)


@dataclass
class _Kind:
    name: str
    record: type
    members: list[_Member]
    code: int | None = None


_by_name: dict[str, _Kind] = {}


def _members_of(record: Any, optional: str) -> list[_Member]:
    hints = get_type_hints(record, include_extras=True)
    members: list[_Member] = []
    for each in fields(record):
        hint = hints[each.name]
        is_list = get_origin(hint) in (list, Sequence)
        item = get_args(hint)[0] if is_list else hint
        if item not in _ENGINE_TYPES:
            raise TypeError(
                f"{record.__name__}.{each.name} cannot travel. A message's members are int, float, "
                "bool, Weights, Change, Tensor or Number, or lists of those"
            )
        members.append(_Member(each.name, item, is_list, each.name == optional))
    return members


def _declare(record: Any, name: str, optional: str = "") -> None:
    _by_name[name] = _Kind(name, record, _members_of(record, optional))
    record._message_name = name


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def message(record: type[Record]) -> type[Record]:
    """Makes a class a frozen dataclass that can be sent. transfers.csv shows its name.

    An `int`, a `float`, a `bool` or a `Number` takes 8 bytes. `Weights`, a `Change` and a `Tensor`
    go through the strategy's codec. A model alone needs no class, since `Weights` can be sent as they are.
    """
    if record.__name__.islower():
        raise TypeError(f"{record.__name__} needs a capital letter, which no built-in message has")
    _declare(dataclass(frozen=True)(record), record.__name__)
    return record


def declare_all() -> None:
    """The engine's table of names may change only while nothing runs."""
    for kind in _by_name.values():
        kind.code = _core.declare_message(
            kind.name,
            [(_ENGINE_TYPES[each.type], each.is_list, each.may_be_absent) for each in kind.members],
        )


def encode(given: Any) -> Any:
    if type(given) is Weights:
        return given
    kind = _by_name.get(getattr(given, "_message_name", ""))
    if kind is None or kind.code is None:
        raise TypeError(
            f"cannot send {type(given).__name__}. A message is Weights, or of a class that had "
            "@starling.message before the run began"
        )
    if kind.record is not type(given):
        raise TypeError(f"another message class has taken the name {kind.name}")
    return kind.code, [each.encode(getattr(given, each.name)) for each in kind.members]


def decode(arrived: Any) -> Any:
    if type(arrived) is not tuple:
        return arrived
    name, members = arrived
    if name not in _by_name:
        raise TypeError(f"it got a {name} message, which has no class in Python")
    kind = _by_name[name]
    pairs = zip(kind.members, members, strict=True)
    return kind.record(**{each.name: each.decode(items) for each, items in pairs})


@dataclass(frozen=True)
class TrainingRequest:
    """Has a client train a model. It answers with an `Update`."""

    model: Weights
    round: int = 0
    """It decides the learning rate, under a schedule."""
    finish_by: float = -1
    """The nanosecond by which the upload should have arrived, or below 0 for none."""
    extras: Sequence[Change] = ()
    tensors: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Update:
    """What a client sends back from its training."""

    change: Change
    """Its trained model, minus the one that it got. It is None if the strategy sends no model."""
    examples: float
    effective_steps: float
    """How many plain SGD steps move as far as those that it took."""
    extras: Sequence[Change] = ()
    tensors: Sequence[Tensor] = ()


@dataclass(frozen=True)
class LossRequest:
    """Asks any device for a model's mean loss on its own data. It answers with a `LossReport`."""

    model: Weights


@dataclass(frozen=True)
class LossReport:
    """The answer to a `LossRequest`."""

    loss: Number


_declare(TrainingRequest, "global_model", optional="model")
_declare(Update, "update", optional="change")
_declare(LossRequest, "loss_request")
_declare(LossReport, "loss_report")
