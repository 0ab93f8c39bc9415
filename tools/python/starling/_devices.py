"""What every device can do, and devices that act at contacts."""

import functools
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np
import torch

from . import _core, _waiting
from ._core import Minibatch, Number, Tensor, Weights
from ._losses import BoundLoss, Loss, objective
from ._messages import decode, encode
from ._ops import Op

Transform = Callable[..., Any]
AnyLoss = BoundLoss | Loss
Offer = TypeVar("Offer")


@dataclass(frozen=True)
class Profile:
    """What a device tells those it meets, and what a server knows of a client."""

    examples: int
    _label_counts: list[int] | None
    size: int
    """The width of its model."""
    power: int
    """The largest size that it can train for another."""
    step_time: float
    """In seconds."""
    speed: float
    """In FLOP/s."""

    @property
    def label_counts(self) -> list[int]:
        """How many examples it has of each label. Under privacy nobody may know that."""
        if self._label_counts is None:
            raise ValueError(
                "label_counts come from private examples, which epsilon does not cover"
            )
        return self._label_counts


class Contact:
    """One device's end of a link to a peer. It lasts as long as the hook that gets it."""

    __slots__ = ("_call",)

    def __init__(self, call: int) -> None:
        self._call = call

    @property
    def peer_id(self) -> int:
        """The other device's number."""
        return _core.peer_id(self._call)

    @property
    def peer(self) -> Profile:
        """What the other device said of itself in its greeting."""
        return Profile(*_core.peer(self._call))

    @property
    def end(self) -> float:
        """The virtual time at which this device expects it to end, in seconds.

        It is exact unless `contacts.duration_known` says otherwise. It is infinite on a permanent
        link, and if the device has nothing to go by.
        """
        return _core.contact_end(self._call)

    def fits(self, seconds: float) -> bool:
        """Whether something that starts now and takes that long is over by that end."""
        return _core.fits(self._call, seconds)

    def time_to_send(self, message: object) -> float:
        """The seconds that the message would take to the peer, if the link were free."""
        return _core.time_to_send(self._call, encode(message))

    def time_to_receive(self, message: object) -> float:
        """The seconds that such a message would take from the peer, if the link were free."""
        return _core.time_to_receive(self._call, encode(message))

    def time_to_swap(self, message: object) -> float:
        """The seconds if both sides sent it at once. On a radio they share the channel."""
        return _core.time_to_swap(self._call, encode(message))

    def swap(self, offer: Offer) -> Awaitable[Offer | None]:
        """Sends weights or a message, and gives the peer's offer of the same kind.

        It gives None if that is lost or the contact ends first. A peer that makes no offer answers
        with its model.
        """
        _core.swap(self._call, encode(offer))
        return _waiting.offer_like(type(offer))

    def ask(self, request: object) -> Awaitable[Any]:
        """Gives the answer of the peer's `serve`, or None if it refuses or a message is lost."""
        _core.ask_peer(self._call, encode(request))
        return _waiting.message()


class Participant:
    """What the code of any strategy knows. Its methods work only while one of its hooks runs."""

    _actor: int

    @property
    def id(self) -> int:
        """Its number. Servers come after all other devices."""
        return _core.device_id(self._actor)

    @property
    def now(self) -> float:
        """The virtual time, in seconds."""
        return _core.now(self._actor)

    @property
    def model(self) -> Weights:
        """Its own model, which is the one that is evaluated."""
        return _core.model(self._actor)

    @model.setter
    def model(self, model: Weights) -> None:
        _core.set_model(self._actor, model)

    @functools.cached_property
    def profile(self) -> Profile:
        """Its own examples, size and speed."""
        return Profile(*_core.profile(self._actor))

    @functools.cached_property
    def tensors(self) -> dict[str, slice]:
        """Where each named tensor of the model lies in the flat tensor that an op gets."""
        return {name: slice(at, at + count) for name, at, count in _core.tensors(self._actor)}

    @functools.cached_property
    def random(self) -> random.Random:
        """Its own stream from the run's seed. Draw from no other, or runs will not repeat."""
        return random.Random(_core.draw_key(self._actor))

    @overload
    def read(self, handle: Number) -> float: ...
    @overload
    def read(self, handle: Tensor) -> torch.Tensor: ...
    @overload
    def read(self, handle: Weights) -> dict[str, torch.Tensor]: ...
    def read(self, handle: Number | Tensor | Weights) -> Any:
        """Gives a handle's value: a float, a tensor, or a state dict of the tensors that travel.

        The simulation stands still until that is ready, so this is slow, and no dry run can do it.
        """
        if isinstance(handle, Number):
            return _core.read(self._actor, handle)
        content, bits, blocks = _core.read_numbers(self._actor, handle)
        numbers = torch.tensor(
            np.frombuffer(content), dtype=torch.double if bits == 64 else torch.float
        )
        if isinstance(handle, Tensor):
            return (
                numbers.view(handle.shape).long() if handle.is_whole else numbers.view(handle.shape)
            )
        parts = torch.split(numbers, [math.prod(shape) for _, shape, _ in blocks])
        return {
            name: part.view(shape) for (name, shape, _), part in zip(blocks, parts, strict=True)
        }

    def log_metric(self, name: str, value: float | Number) -> None:
        """Adds a row to metrics.csv. It costs nothing, and never waits for a `Number`."""
        _core.log_metric(self._actor, name, value)

    def note(self, event: str, reason: str = "", *, staleness: int = -1) -> None:
        """Counts a choice for choices.csv, such as `("used")` or `("declined", "time")`."""
        _core.note(self._actor, event, reason, staleness)

    def pause(self, seconds: float) -> Awaitable[None]:
        """Lets virtual time pass."""
        _core.pause(self._actor, seconds)
        return _waiting.outcome()


def require_one_length(steps: int | None, epochs: int | None) -> None:
    if steps is not None and epochs is not None:
        raise ValueError("give steps or epochs, not both")


def _hook(transform: Transform | None, model: Weights) -> Any:
    if transform is None:
        return None
    named: dict[str, Any] = {}
    if isinstance(transform, functools.partial) and not transform.args:
        named, transform = transform.keywords, transform.func
    if not isinstance(transform, Op):
        raise TypeError("transform must be an op, or a functools.partial of one with named values")
    return transform._as_transform(model, named)


def training_options(
    model: Weights,
    gain: float,
    l2: float,
    offset: Weights | None,
    transform: Transform | None,
    loss: AnyLoss | None,
    public: bool,
) -> tuple[Any, ...]:
    return gain, l2, offset, _hook(transform, model), objective(loss, model), public


class Learner(Participant):
    """A participant with data and a processor. It computes one thing at a time."""

    def train(
        self,
        steps: int | None = None,
        *,
        epochs: int | None = None,
        gain: float = 1.0,
        l2: float = 0.0,
        offset: Weights | None = None,
        transform: Transform | None = None,
        loss: AnyLoss | None = None,
        public: bool = False,
    ) -> Awaitable[None]:
        """Trains `self.model` on its own data, through its own optimizer, and takes that time.

        Args:
            steps: How many minibatches to take.
            epochs: In place of `steps`. Without either, it is the config's `train.epochs`.
            gain: Multiplies each change.
            l2: Is added to the config's `train.l2`.
            offset: Is added to each gradient.
            transform: An op `(weights, gradient) -> gradient` that runs before each step.
            loss: A function with `@starling.loss`, in place of the task's loss.
            public: Trains on `data.public` in place of its own examples.
        """
        require_one_length(steps, epochs)
        if steps is None:
            steps = _core.steps_in(self._actor, epochs, public)
        given = training_options(self.model, gain, l2, offset, transform, loss, public)
        _core.train(self._actor, steps, given)
        return _waiting.outcome()

    def next_batch(self) -> Minibatch:
        """Its next minibatch, on which it can then make any number of passes. It takes no time."""
        return _core.next_batch(self._actor)

    def gradient(
        self, model: Weights, batch: Minibatch | None = None, *, loss: AnyLoss | None = None
    ) -> Awaitable[Weights]:
        """Gives any model's gradient on a minibatch, by default its next, and takes that time."""
        _core.compute_gradient(self._actor, model, batch, objective(loss, model))
        return _waiting.outcome()

    def outputs(
        self, model: Weights, place: str = "", *, public: bool = False
    ) -> Awaitable[Tensor]:
        """Gives a model's logits in evaluation mode, with a row for each of its own examples.

        Args:
            model: Any model.
            place: "features", or another place as for `Model.until`, gives the values there.
            public: Takes the examples of `data.public`.
        """
        _core.outputs(self._actor, model, public, place)
        return _waiting.outcome()

    def compute(
        self,
        function: AnyLoss,
        model: Weights,
        batch: Minibatch | None = None,
        *,
        public: bool = False,
    ) -> Awaitable[Any]:
        """Gives the `Tensor`, or the tuple of them, that a function with `@starling.loss` makes.

        The model is in evaluation mode. Without `batch`, the function gets all of the device's
        examples at once, or with `public` those of `data.public`.
        """
        _core.compute(self._actor, model, batch, public, objective(function, model))
        return _waiting.one_or_several()

    def apply_gradient(self, gradient: Weights, gain: float = 1.0) -> None:
        """Takes one step on `self.model` through its own optimizer, at no cost in time."""
        _core.apply_gradient(self._actor, gradient, gain)

    def loss(self, model: Weights) -> Awaitable[Number]:
        """Gives any model's mean loss on all of its examples, and takes that time."""
        _core.measure_loss(self._actor, model)
        return _waiting.outcome()

    def time_for(self, steps: int) -> float:
        """The seconds from now until that many more steps would be done."""
        return _core.time_for(self._actor, steps)


class Peer(Learner):
    """A learner that others can ask."""

    async def serve(self, contact: Contact, request: Any) -> Any:
        """A hook that answers another's `ask` with weights or a message. None refuses."""

    async def _serve(self, call: int, request: Any) -> Any:
        answer = await _waiting.result_of(self.serve(Contact(call), decode(request)))
        return None if answer is None else encode(answer)


class Device(Peer):
    """The base of a strategy that acts when devices meet. Each device is one instance."""

    async def on_contact(self, contact: Contact) -> None:
        """A hook that runs on both sides of a contact, once each has the other's greeting."""

    def on_message(self, sender: int, message: Any) -> None:
        """A hook that gets what a peer broadcast. It may take no virtual time."""

    def broadcast(self, message: object) -> Awaitable[None]:
        """Sends one message to all in range, and waits until it has landed or is cut."""
        if type(self).on_message is Device.on_message:
            raise TypeError(f"{type(self).__name__} broadcasts, so it needs a method on_message")
        _core.broadcast(self._actor, encode(message))
        return _waiting.outcome()

    def _on_contact(self, call: int) -> Any:
        return self.on_contact(Contact(call))

    def _on_message(self, call: int, arrived: tuple[int, Any]) -> Any:
        return self.on_message(arrived[0], decode(arrived[1]))
