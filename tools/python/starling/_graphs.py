"""Devices that work on a graph of permanent links."""

from collections.abc import Awaitable, Iterable
from typing import Any

from . import _core, _waiting
from ._devices import Peer
from ._messages import decode, encode


class Neighbours:
    """The devices that one shares a permanent link with."""

    _is_round: bool

    def __init__(self, call: int) -> None:
        self._call = call

    @property
    def neighbours(self) -> list[int]:
        """Their numbers."""
        return _core.neighbours(self._call, self._is_round)

    def draw_neighbours(self, count: int) -> list[int]:
        """Up to `count` of them, drawn without replacement."""
        return _core.draw_neighbours(self._call, self._is_round, count)


class Round(Neighbours):
    """What a `RoundDevice` may do in a round."""

    _is_round = True

    def send(self, neighbours: int | Iterable[int], message: object) -> None:
        """Sends weights or a message, which lands before the round ends unless it is lost."""
        ids = list(neighbours) if isinstance(neighbours, Iterable) else [neighbours]
        _core.send(self._call, ids, encode(message))

    def send_to_all(self, message: object) -> None:
        """Sends it to every neighbour."""
        self.send(self.neighbours, message)


class Neighbourhood(Neighbours):
    """What a `FreeDevice` may do."""

    _is_round = False

    def ask(self, neighbour: int, request: object) -> Awaitable[Any]:
        """Gives the answer of its `serve`, or None if it refuses, is offline or is not heard."""
        _core.ask_neighbour(self._call, neighbour, encode(request))
        return _waiting.message()

    def finish_iteration(self) -> Awaitable[None]:
        """Counts an iteration. As many of these as there are devices make a round."""
        _core.finish_iteration(self._call)
        return _waiting.outcome()


class RoundDevice(Peer):
    """The base of a strategy that acts once a round, in step with all others that are online."""

    async def start_round(self, round: Round) -> None:
        """A hook that trains and sends."""

    def end_round(self, received: list[tuple[int, Any]]) -> None:
        """A hook that gets each sender and its message, once all have landed. It takes no time."""

    def _start_round(self, call: int) -> Any:
        return self.start_round(Round(call))

    def _end_round(self, call: int, arrived: list[tuple[int, Any]]) -> Any:
        return self.end_round([(sender, decode(message)) for sender, message in arrived])


class FreeDevice(Peer):
    """The base of a strategy that acts at its own pace."""

    async def run_freely(self, around: Neighbourhood) -> None:
        """A hook that goes on from the device's birth until the run stops."""

    def _run_freely(self, call: int) -> Any:
        return self.run_freely(Neighbourhood(call))
