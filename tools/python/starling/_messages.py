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
from ._core import Number, Weights

Change = Annotated[Weights, "change"]
"""In a message, weights that are a difference or a gradient, and not a model."""

Record = TypeVar("Record")
_FIELDS, _VECTORS, _NUMBERS = range(3)
_PLACES = {int: _FIELDS, float: _FIELDS, bool: _FIELDS, Weights: _VECTORS, Change: _VECTORS}
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class _Member:
    name: str
    type: Any
    place: int
    is_list: bool

    def encode(self, value: Any) -> Any:
        if self.place == _VECTORS:
            return value, self.type is not Weights
        if self.type is int and abs(operator.index(value)) > _LARGEST_EXACT:
            raise ValueError(f"{value} would be rounded in a message, whose fields are float64")
        if self.place == _NUMBERS and not isinstance(value, Number):
            raise TypeError(f"{self.name} must be a starling.Number, but is {type(value).__name__}")
        return self.type(value) * 1.0 if self.place == _FIELDS else value

    def decode(self, value: Any) -> Any:
        return self.type(value) if self.place == _FIELDS else value


@dataclass
class _Kind:
    name: str
    record: type
    members: list[_Member]
    code: int | None = None


_by_name: dict[str, _Kind] = {}


def _members_of(record: Any) -> list[_Member]:
    """Lists come last, since each takes what the other members of its place leave."""
    hints = get_type_hints(record, include_extras=True)
    members: list[_Member] = []
    for each in fields(record):
        hint = hints[each.name]
        is_list = get_origin(hint) in (list, Sequence)
        item = get_args(hint)[0] if is_list else hint
        place = _NUMBERS if item is Number else _PLACES.get(item)
        if place is None or is_list and any(m.is_list and m.place == place for m in members):
            raise TypeError(
                f"{record.__name__}.{each.name} cannot travel. A message's members are int, float, "
                "bool, Weights, Change or Number, with at most one list of plain numbers, one of "
                "weights and one of Numbers"
            )
        members.append(_Member(each.name, item, place, is_list))
    return sorted(members, key=lambda member: member.is_list)


def _declare(record: Any, name: str) -> None:
    _by_name[name] = _Kind(name, record, _members_of(record))
    record._message_name = name


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def message(record: type[Record]) -> type[Record]:
    """Makes a class a frozen dataclass that can be sent. transfers.csv shows its name.

    An `int`, a `float`, a `bool` or a `Number` takes 8 bytes. `Weights` and a `Change` go through
    the strategy's codec. A model alone needs no class, since `Weights` can be sent as they are.
    """
    if record.__name__.islower():
        raise TypeError(f"{record.__name__} needs a capital letter, which no built-in message has")
    _declare(dataclass(frozen=True)(record), record.__name__)
    return record


def declare_all() -> None:
    """The engine's table of names may change only while nothing runs."""
    for kind in _by_name.values():
        kind.code = _core.declare_message(kind.name)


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
    places: tuple[list[Any], ...] = ([], [], [])
    for member in kind.members:
        value = getattr(given, member.name)
        places[member.place].extend(map(member.encode, value if member.is_list else [value]))
    return kind.code, *places


def decode(arrived: Any) -> Any:
    if type(arrived) is not tuple:
        return arrived
    name, *places = arrived
    if name not in _by_name:
        raise TypeError(f"it got a {name} message, which has no class in Python")
    kind, left = _by_name[name], [iter(place) for place in places]
    values = {}
    for member in kind.members:
        items = map(member.decode, left[member.place])
        values[member.name] = list(items) if member.is_list else next(items)
    return kind.record(**values)


@dataclass(frozen=True)
class TrainingRequest:
    """Has a client train a model. It answers with an `Update`."""

    model: Weights
    round: int = 0
    """It decides the learning rate, under a schedule."""
    finish_by: float = -1
    """The nanosecond by which the upload should have arrived, or below 0 for none."""
    extras: Sequence[Change] = ()


@dataclass(frozen=True)
class Update:
    """What a client sends back from its training."""

    change: Change
    """Its trained model, minus the one that it got."""
    examples: float
    effective_steps: float
    """How many plain SGD steps move as far as those that it took."""
    extras: Sequence[Change] = ()


@dataclass(frozen=True)
class LossRequest:
    """Asks any device for a model's mean loss on its own data. It answers with a `LossReport`."""

    model: Weights


@dataclass(frozen=True)
class LossReport:
    """The answer to a `LossRequest`."""

    loss: Number


_declare(TrainingRequest, "global_model")
_declare(Update, "update")
_declare(LossRequest, "loss_request")
_declare(LossReport, "loss_report")
