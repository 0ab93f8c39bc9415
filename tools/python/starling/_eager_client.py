"""Clients whose training is an ordinary PyTorch loop."""

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import torch

from . import _core, _errors, _waiting
from ._core import Weights
from ._devices import Profile
from ._export import _client_state, _generators
from ._export._in_python import library
from ._export._nets import Template
from ._federated import Client, LocalRound
from ._stand_ins import as_given, columns_in


@dataclass(frozen=True)
class EagerRound:
    """One eager client's part in one round."""

    number: int
    """Rounds count from 0."""
    steps: int
    """How many minibatches there are."""
    lr: float
    """The learning rate of this round."""


class Batches:
    """A round's minibatches, as pairs (x, y), for all of `train.epochs` or `train.steps`.

    They are those that any other client would get. With named features, x is a dict.
    """

    def __init__(self, steps: int, form: _core.ModelForm) -> None:
        self._steps, self._left, self._form = steps, steps, form

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[tuple[Any, torch.Tensor]]:
        if self._left == 0:
            raise ValueError(
                "batches has all the epochs of a round, and is used up; set train.epochs"
            )
        return self

    def __next__(self) -> tuple[Any, torch.Tensor]:
        if self._left == 0:
            raise StopIteration
        self._left -= 1
        x, y = torch.ops.starling.next_minibatch()
        columns = self._form.columns
        return (columns_in(x, columns) if columns else x), as_given(y, self._form)


class EagerClient:
    """The base of a federated client that trains with a loop of its own.

    Its attributes last from round to round, and must be such as pickle can save. The global
    generators of PyTorch, NumPy and Python are seeded for each fit, and it may draw from those.
    """

    id: int
    """Its number."""
    profile: Profile
    """Its own examples, size and speed."""

    def fit(self, net: torch.nn.Module, batches: Batches, round: EagerRound) -> None:
        """A hook that trains `net`, which holds the server's weights. Its change is uploaded.

        It takes the virtual time of the products and convolutions that it computes.
        """
        raise NotImplementedError


kinds: dict[str, type[EagerClient]] = {}
"""By the names of their strategies."""


class Driver(Client):
    """It stands for an eager client in the simulation, and has the engine run each fit as an op."""

    strategy: str
    parameters: dict[str, Any]

    async def fit(self, round: LocalRound) -> Weights:
        facts = (round.number, round.steps, round.lr)
        call = [self.strategy, self.parameters, self.id, astuple(self.profile), facts]
        _core.train_eagerly(round._call, round.model, round.steps, json.dumps(call))
        trained: Weights = await _waiting.outcome()
        return trained


def _fitted(
    call: str, weights: torch.Tensor, state: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    strategy, parameters, number, profile, facts = json.loads(call)
    given = parameters | {"id": number, "profile": Profile(*profile)}
    template, round = Template.of_the_fit(weights), EagerRound(*facts)
    net, client = template.with_weights(weights), object.__new__(kinds[strategy])
    vars(client).update(given)
    if state is None:
        client.__init__()  # type: ignore[misc]
    else:
        vars(client).update(_client_state.restored(state, net))
    with torch.enable_grad():
        result = client.fit(net, Batches(round.steps, template.form), round)  # type: ignore[func-returns-value]
    if result is not None and result is not net:
        raise TypeError(f"{type(client).__name__}.fit must change net, and return nothing")
    unchanged = [name for name, value in given.items() if vars(client).get(name) == value]
    return template.weights_of(net, weights), _client_state.stored(vars(client), unchanged, net)


def _fit(call: str, weights: torch.Tensor, state: torch.Tensor | None, key: int) -> tuple[Any, ...]:
    try:
        with _generators.seeded(key):
            return *_fitted(call, weights, state), ""
    except BaseException as error:
        return weights, weights, _errors.record(error)


library.define("fit(str call, Tensor weights, Tensor? state, int key) -> (Tensor, Tensor, str)")  # type: ignore[no-untyped-call]
library.impl("fit", _fit, "CompositeImplicitAutograd")  # type: ignore[no-untyped-call]
