"""The decorators that give strategies and aggregators the names by which a config chooses them."""

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

from . import _core, _eager_client
from ._code import _class_state
from ._code._fingerprint import Fingerprint, fingerprint
from ._devices import Device, Learner, Participant
from ._eager_client import EagerClient
from ._errors import ConfigError
from ._federated import Client, Selector, Server, SynchronousServer
from ._graphs import FreeDevice, RoundDevice
from ._parameters import NO_DEFAULT, Parameter, parameters_from

Class = TypeVar("Class", bound=type[Participant] | type[EagerClient])
Function = TypeVar("Function", bound=Callable[..., Any])

_HOOKS: dict[type, tuple[str, ...]] = {
    Client: ("fit", "on_accepted", "personal_model", "serve"),
    EagerClient: ("fit",),
    SynchronousServer: ("choose", "extras", "aggregate", "advance"),
    Server: ("run", "choose"),
    Selector: ("choose",),
    RoundDevice: ("start_round", "end_round"),
    FreeDevice: ("run_freely", "serve"),
    Device: ("on_contact", "serve", "on_message"),
}
"""By base class. The first of an eager client's, a server's or a graph device's must be there."""


class _Part:
    """A class in its role."""

    def __init__(self, kind: type[Any], strategy: str) -> None:
        base = next(
            (base for base in _HOOKS if inspect.isclass(kind) and issubclass(kind, base)), None
        )
        if base is None:
            raise TypeError(
                f"{kind!r} must derive from starling.Device, Client, Server or the like"
            )
        self.kind, self._strategy, self.is_eager = kind, strategy, base is EagerClient
        self.role = base.__name__.removeprefix("Eager")
        own = {name for name in dir(kind) if getattr(kind, name) is not getattr(base, name, None)}
        self.overrides = own & set(_HOOKS[base])
        self._require_hooks(base, own)
        hints = get_type_hints(kind, include_extras=True)
        given = EagerClient.__annotations__ if self.is_eager else ()
        annotated = {
            name: (hints[name], getattr(kind, name, NO_DEFAULT))
            for name in hints
            if name not in given
        }
        self.parameters = parameters_from(kind.__name__, annotated)
        # Only the strategy itself calls a Learner's methods, so it may give up one, such as loss.
        names = [each.name for each in self.parameters if each.name not in vars(Learner)]
        if taken := [name for name in names if hasattr(base, name)]:
            raise TypeError(
                f"{kind.__name__}.{taken[0]} would hide that of starling.{base.__name__}"
            )
        if self.is_eager:
            _eager_client.kinds[strategy] = kind

    def _require_hooks(self, base: type, own: set[str]) -> None:
        """A hook that nothing calls would leave a strategy that silently learns nothing."""
        hooks, title = _HOOKS[base], self.kind.__name__
        for name in own - set(hooks):
            is_near = difflib.get_close_matches(name, set(hooks) - own, cutoff=0.85)
            if callable(getattr(self.kind, name)) and name[0] != "_" and is_near:
                raise TypeError(
                    f"nothing calls {title}.{name}. The hooks of starling.{base.__name__} are "
                    f"{', '.join(hooks)}"
                )
        if base in (EagerClient, Server, RoundDevice, FreeDevice) and hooks[0] not in own:
            raise TypeError(f"{title} needs a method {hooks[0]}")
        if self.is_eager and inspect.iscoroutinefunction(self.kind.fit):
            raise TypeError(f"{title}.fit is an ordinary loop, and must not be async")
        if self.is_eager and (others := own & set(_HOOKS[Client][1:])):
            raise TypeError(
                f"nothing calls {title}.{min(others)}, which only a starling.Client has"
            )
        if not self.overrides and any(name[0] != "_" for name in own):
            raise TypeError(f"{title} has none of the hooks {', '.join(hooks)}")

    def make(self, actor: int) -> Participant:
        values = {
            each.name: each.value(
                (_core.setting_text if each.is_text else _core.setting_number)(actor, each.name)
            )
            for each in self.parameters
        }
        if self.kind not in _class_state.watched:
            _class_state.watched[self.kind] = _class_state.ClassState(self.kind, values)
        made: Participant = object.__new__(_eager_client.Driver if self.is_eager else self.kind)
        made._actor = actor
        if isinstance(made, _eager_client.Driver):
            made.strategy, made.parameters = self._strategy, values
            return made
        for name, value in values.items():
            setattr(made, name, value)
        _class_state.watched[self.kind].watch(made, self.overrides)
        self.kind.__init__(made)
        return made


@dataclass
class _Strategy:
    name: str
    source: Any
    parts: list[_Part]
    base: str | None
    evaluated: bool | None
    private: list[str]
    sends_model: bool

    @property
    def summary(self) -> str:
        return _summary_of(self.source)

    @property
    def parameters(self) -> list[Parameter]:
        return list({each.name: each for part in self.parts for each in part.parameters}.values())

    def fingerprint(self) -> Fingerprint:
        facts = self.base, self.evaluated, self.private, self.sends_model
        hooked = [part.kind for part in self.parts if not part.is_eager]
        has_eager = len(hooked) < len(self.parts)
        whole = fingerprint(*(part.kind for part in self.parts), *facts, is_seeded=has_eager)
        if has_eager and hooked and not whole.unseen_input:
            return whole._replace(unseen_input=fingerprint(*hooked).unseen_input)
        return whole

    def add_to(self, catalog: _core.Catalog) -> None:
        catalog.add_strategy(self)


@dataclass
class _Aggregator:
    name: str
    source: Any
    parameters: list[Parameter]

    @property
    def summary(self) -> str:
        return _summary_of(self.source)

    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.source)

    def add_to(self, catalog: _core.Catalog) -> None:
        catalog.add_aggregator(self)

    def with_settings(self, settings: Mapping[str, Any]) -> Callable[[int], Any]:
        values = {each.name: each.value(settings[each.name]) for each in self.parameters}
        actor = SimpleNamespace(_aggregate=lambda _, given: self.source(*given, **values))
        return lambda _: actor


declared: dict[tuple[type, str], _Strategy | _Aggregator] = {}
"""A name that is declared again replaces the earlier one, as when a notebook's cell runs again."""


def _summary_of(source: Any) -> str:
    return " ".join(
        inspect.cleandoc(source.__doc__ or "Written in Python.").split("\n\n")[0].split()
    )


def _declare(declaration: _Strategy | _Aggregator) -> None:
    declared[type(declaration), _slug(declaration.name)] = declaration


def _slug(name: object) -> str:
    if not isinstance(name, str) or not (words := re.findall("[a-z0-9]+", name.lower())):
        raise TypeError('the decorator needs a name, as in @starling.strategy("my-gossip")')
    return "-".join(words)


def name_of(thing: object) -> str | None:
    return next((each.name for each in declared.values() if each.source is thing), None)


def add_all_to(catalog: _core.Catalog) -> None:
    for declaration in declared.values():
        declaration.add_to(catalog)


def strategy(
    name: str,
    *,
    client: type[Client] | type[EagerClient] | None = None,
    server: type[Server] | type[SynchronousServer] | None = None,
    selector: type[Selector] | None = None,
    base: str | None = None,
    evaluated: bool | None = None,
    private: Sequence[str] = (),
    sends_model: bool = True,
) -> Callable[[Class], Class]:
    """Gives a class a name, by which a config's `strategy` chooses it.

    Each attribute of the class that is annotated as `int`, `float`, `bool`, `str` or `Seconds`
    becomes a key of the config, with the attribute's value as its default.

    Args:
        name: If a built-in strategy has it, yours replaces that one.
        client: The clients of a federated strategy, if the decorated class is another part of it.
        server: The same for its server.
        selector: The same for its choice of clients.
        base: The built-in federated strategy that has the parts which no class is given for. By
            default it is "fedavg".
        evaluated: Whether its devices' own models are scored. Those of clients are not by default.
        private: Patterns of parameter names, such as "head.*", that never travel.
        sends_model: If False, only tensors travel. Each client then keeps the model that its `fit`
            gives, which is scored, and clients may differ in their architectures.
    """
    _slug(name)
    patterns = [private] if isinstance(private, str) else list(private)

    def declare(kind: Class) -> Class:
        parts = [_Part(each, name) for each in (kind, client, server, selector) if each is not None]
        if not sends_model:
            _require_tensors_alone(parts, base)
        declaration = _Strategy(
            name, kind, parts, _base_for(parts, base), evaluated, patterns, sends_model
        )
        if base is not None and (fault := _core.fault_of_base(declaration)):
            raise ConfigError(fault)
        _declare(declaration)
        return kind

    return declare


def _require_tensors_alone(parts: list[_Part], base: str | None) -> None:
    has_server = any(
        part.role == "SynchronousServer" and "aggregate" in part.overrides for part in parts
    )
    if base or not has_server or any(part.is_eager for part in parts):
        raise TypeError(
            "with sends_model=False, a strategy needs a SynchronousServer whose aggregate takes the "
            "clients' tensors, and has no base and no EagerClient"
        )


def _base_for(parts: list[_Part], base: str | None) -> str | None:
    roles = [part.role.removeprefix("Synchronous") for part in parts]
    if not set(roles) <= {"Client", "Server", "Selector"}:
        if len(parts) > 1 or base:
            raise TypeError("client, server, selector and base are for federated strategies")
        return None
    if len(set(roles)) < len(roles) or sum("choose" in part.overrides for part in parts) > 1:
        raise TypeError("a strategy has one client, one server and one way to choose clients")
    if any(part.role == "Server" for part in parts):
        if base:
            raise TypeError("a Server that runs its own loop has no base")
        return None
    if base is not None and base not in (known := _core.federated_strategies()):
        raise ConfigError(f"base is {base}, but must be one of {', '.join(known)}")
    return base or "fedavg"


def aggregator(name: str) -> Callable[[Function], Function]:
    """Gives a function a name, by which `strategy.aggregator` chooses it, for built-in strategies too.

    The function gets a list of models or changes as handles, and a list of the weights that a mean
    would give them. It returns one handle. Its further arguments become keys of the config, as a
    strategy's attributes do. It keeps nothing between calls, and takes no virtual time.
    """
    _slug(name)

    def declare(function: Function) -> Function:
        hints = get_type_hints(function, include_extras=True)
        annotated = {}
        for each in list(inspect.signature(function).parameters.values())[2:]:
            default = NO_DEFAULT if each.default is each.empty else each.default
            annotated[each.name] = (hints.get(each.name, type(default)), default)
        _declare(_Aggregator(name, function, parameters_from(name, annotated)))
        return function

    return declare
