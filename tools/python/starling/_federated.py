"""Clients, servers and selectors."""

import math
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core, _waiting
from ._arithmetic import add_change, mean
from ._core import Tensor, Weights
from ._devices import (
    AnyLoss,
    Learner,
    Peer,
    Profile,
    Transform,
    require_one_length,
    training_options,
)
from ._messages import Update, decode, encode


@dataclass(frozen=True)
class LocalRound:
    """One client's part in one round."""

    _actor: int
    _call: int
    number: int
    """Rounds count from 0."""
    model: Weights
    """The server's model, as it arrived. If the strategy sends none, it is the client's own."""
    extras: list[Weights]
    """The further vectors that the server sent."""
    steps: int
    """Those that the config asks for, or as many as the deadline leaves time for."""
    lr: float
    """The learning rate of this round."""
    tensors: list[Tensor]
    """The tensors that the server sent."""

    @property
    def sums(self) -> list[Tensor]:
        """What the loss gave after its value, each added up over the steps of the last `train`."""
        return _core.sums(self._call)

    def train(
        self,
        model: Weights | None = None,
        *,
        steps: int | None = None,
        epochs: int | None = None,
        gain: float = 1.0,
        l2: float = 0.0,
        offset: Weights | None = None,
        transform: Transform | None = None,
        loss: AnyLoss | None = None,
        public: bool = False,
    ) -> Awaitable[Weights]:
        """Gives a model after training, through an optimizer that is new in each round.

        By default it trains the server's model for the round's steps. The other arguments are those
        of `Device.train`.
        """
        require_one_length(steps, epochs)
        if steps is None:
            steps = (
                _core.steps_in(self._actor, epochs, public)
                if public or epochs is not None
                else self.steps
            )
        start = self.model if model is None else model
        given = training_options(start, gain, l2, offset, transform, loss, public)
        _core.train_in_round(self._call, start, steps, given)
        return _waiting.outcome()


class Client(Peer):
    """The base of a federated client. It lives for the whole run, unless it crashes.

    `self.model` is a model of its own, which the server's does not replace. `self.train` and
    `self.apply_gradient` use an optimizer that is new in each round, at that round's rate.
    """

    async def fit(self, round: LocalRound) -> Weights | tuple[Weights, Sequence[Weights | Tensor]]:
        """A hook that gives the trained model, whose change from `round.model` is uploaded.

        It may also give the model and a list of further handles. Vectors become the `Update`'s
        `extras`, and tensors its `tensors`.
        """
        return await round.train()

    def on_accepted(self, update: Update) -> None:
        """A hook that runs once the server has taken an update, with what it decoded.

        An upload may be lost or turned away, so state that the server mirrors must change here.
        """

    def personal_model(self, shared: Weights) -> Weights:
        """A hook that gives the model which this client would use, for `personal_accuracy`.

        `shared` is the server's model, with this client's private parameters. The hook only
        observes, so it must not train or change anything.
        """
        return shared

    async def _personal_model(self, call: int, shared: Weights) -> Weights:
        return self.personal_model(shared)

    async def _fit(self, call: int, request: tuple[Any, ...]) -> tuple[Any, Any]:
        result = await _waiting.result_of(self.fit(LocalRound(self._actor, call, *request)))
        if result is None:
            raise TypeError(f"{type(self).__name__}.fit must return the trained model")
        return (result[0], list(result[1])) if isinstance(result, tuple) else (result, [])

    def _on_accepted(self, call: int, update: Any) -> Any:
        return self.on_accepted(decode(update))


class Selector(Learner):
    """The base of a way to choose clients. It runs on the server, whose model is `self.model`."""

    @property
    def clients(self) -> list[int]:
        """The numbers of the server's clients, in rising order."""
        return _core.clients(self._actor)

    @property
    def round(self) -> int:
        """How many rounds the server has finished."""
        return _core.round_number(self._actor)

    def profile_of(self, client: int) -> Profile:
        """A client's examples, size and speed."""
        return Profile(*_core.client_profile(self._actor, client))

    def can_ask(self, client: int) -> bool:
        """Whether a client is online, and has no open request."""
        return _core.can_ask(self._actor, client)

    def draw(self, count: int) -> Awaitable[list[int]]:
        """Gives up to `count` clients that can be asked, drawn uniformly without replacement.

        If there is none and no request is open either, it waits until there is one.
        """
        _core.draw_clients(self._actor, count)
        return _waiting.outcome()

    def poll(
        self, clients: Iterable[int], question: object, deadline: float = math.inf
    ) -> Awaitable[dict[int, Any]]:
        """Asks some clients at once, and gives the answers that came by that virtual time."""
        _core.poll(self._actor, list(clients), encode(question), deadline)
        return _waiting.answers()

    async def choose(self, count: int) -> Iterable[int]:
        """A hook that gives up to `count` clients for a round."""
        return await self.draw(count)

    async def _choose(self, call: int, count: int) -> list[int]:
        return list(await _waiting.result_of(self.choose(count)))


class SynchronousServer(Selector):
    """The base of a server with rounds. As it stands it is FedAvg's, and has that one's keys.

    In each round it chooses clients, sends them its model and its extras, aggregates their updates
    and advances its model.
    """

    shared_tensors: Sequence[Tensor] = ()
    """Set it to have every client get these as `round.tensors`, from the next round on."""

    def extras(self) -> Sequence[Weights | Tensor]:
        """A hook that gives the vectors and tensors to send with the model. It takes no time."""
        return self.shared_tensors

    async def aggregate(self, updates: dict[int, Update]) -> Weights | None:
        """A hook that makes one change of the round's updates, which are by client.

        If it gives None, the model does not advance.
        """
        changes = [update.change for update in updates.values()]
        return mean(changes, [update.examples for update in updates.values()])

    async def advance(self, change: Weights) -> None:
        """A hook that moves `self.model`, in a round in which some update came."""
        self.model = add_change(self.model, change)

    async def _extras(self, call: int) -> list[Weights | Tensor]:
        return list(await _waiting.result_of(self.extras()))

    def _aggregate(self, call: int, arrived: list[tuple[int, Any]]) -> Any:
        return self.aggregate({client: decode(update) for client, update in arrived})

    async def _advance(self, call: int, change: Weights) -> None:
        if await _waiting.result_of(self.advance(change)) is not None:
            raise TypeError(f"{type(self).__name__}.advance must set self.model, not return it")


class Server(Selector):
    """The base of a server that runs its own loop, such as an asynchronous one."""

    async def run(self) -> None:
        """A hook that goes on from time 0 until the run stops."""

    def choose_clients(self, count: int) -> Awaitable[list[int]]:
        """Asks the strategy's selector, or this server's own `choose`."""
        _core.choose_clients(self._actor, count)
        return _waiting.outcome()

    def ask(self, clients: int | Iterable[int], request: object) -> None:
        """Sends a request, such as a `TrainingRequest`. A client may have one open at a time."""
        ids = list(clients) if isinstance(clients, Iterable) else [clients]
        _core.ask_clients(self._actor, ids, encode(request))

    def next_reply(self, deadline: float = math.inf) -> Awaitable[tuple[int, Any] | None]:
        """Gives the client and the answer of the next request to end.

        The answer is None if it was refused or lost. The whole is None if no request is open, or
        once the virtual time `deadline` has passed.
        """
        _core.next_reply(self._actor, deadline)
        return _waiting.reply()

    def hang_up(self) -> None:
        """Gives up on all open requests, and cuts what is on the air."""
        _core.hang_up(self._actor)

    def finish_round(self) -> Awaitable[None]:
        """Counts a round, at which the run may evaluate the model or stop."""
        _core.finish_round(self._actor)
        return _waiting.outcome()

    def _run(self, call: int) -> Any:
        return self.run()
