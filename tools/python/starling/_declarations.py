"""The decorators that give strategies and aggregators the names by which a config chooses them."""

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

from . import _core
from ._code import _class_state
from ._code._fingerprint import Fingerprint, fingerprint
from ._devices import Device, Participant
from ._errors import ConfigError
from ._federated import Client, Selector, Server, SynchronousServer
from ._graphs import FreeDevice, RoundDevice
from ._parameters import NO_DEFAULT, Parameter, parameters_from

Class = TypeVar("Class", bound=type[Participant])
Function = TypeVar("Function", bound=Callable[..., Any])

_HOOKS: dict[type, tuple[str, ...]] = {
    Client: ("fit", "on_accepted", "personal_model", "serve"),
    SynchronousServer: ("choose", "extras", "aggregate", "advance"),
    Server: ("run", "choose"),
    Selector: ("choose",),
    RoundDevice: ("start_round", "end_round"),
    FreeDevice: ("run_freely", "serve"),
    Device: ("on_contact", "serve", "on_message"),
}
"""By base class. The first of a server's or a graph device's must be there."""


class _Part:
    """A class in its role."""

    def __init__(self, kind: type[Participant]) -> None:
        base = next(
            (base for base in _HOOKS if inspect.isclass(kind) and issubclass(kind, base)), None
        )
        if base is None:
            raise TypeError(
                f"{kind!r} must derive from starling.Device, Client, Server or the like"
            )
        self.kind, self.role = kind, base.__name__
        own = {name for name in dir(kind) if getattr(kind, name) is not getattr(base, name, None)}
        self.overrides = own & set(_HOOKS[base])
        self._require_hooks(base, own)
        hints = get_type_hints(kind, include_extras=True)
        annotated = {name: (hints[name], getattr(kind, name, NO_DEFAULT)) for name in hints}
        self.parameters = parameters_from(kind.__name__, annotated)
        if taken := [each.name for each in self.parameters if hasattr(base, each.name)]:
            raise TypeError(f"{kind.__name__}.{taken[0]} would hide that of starling.{self.role}")

    def _require_hooks(self, base: type, own: set[str]) -> None:
        """A hook that nothing calls would leave a strategy that silently learns nothing."""
        hooks, title = _HOOKS[base], self.kind.__name__
        for name in own - set(hooks):
            is_near = difflib.get_close_matches(name, set(hooks) - own, cutoff=0.85)
            if callable(getattr(self.kind, name)) and name[0] != "_" and is_near:
                raise TypeError(
                    f"nothing calls {title}.{name}. The hooks of starling.{self.role} are "
                    f"{', '.join(hooks)}"
                )
        if base in (Server, RoundDevice, FreeDevice) and hooks[0] not in own:
            raise TypeError(f"{title} needs a method {hooks[0]}")
        if not self.overrides and any(name[0] != "_" for name in own):
            raise TypeError(f"{title} has none of the hooks {', '.join(hooks)}")

    def make(self, actor: int) -> Participant:
        made = object.__new__(self.kind)
        made._actor = actor
        for each in self.parameters:
            read = _core.setting_text if each.is_text else _core.setting_number
            setattr(made, each.name, each.value(read(actor, each.name)))
        if self.kind not in _class_state.watched:
            names = [each.name for each in self.parameters]
            _class_state.watched[self.kind] = _class_state.ClassState(self.kind, names)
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

    @property
    def summary(self) -> str:
        return _summary_of(self.source)

    @property
    def parameters(self) -> list[Parameter]:
        return list({each.name: each for part in self.parts for each in part.parameters}.values())

    def fingerprint(self) -> Fingerprint:
        kinds = [part.kind for part in self.parts]
        return fingerprint(*kinds, self.base, self.evaluated, self.private)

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
    client: type[Client] | None = None,
    server: type[Server] | type[SynchronousServer] | None = None,
    selector: type[Selector] | None = None,
    base: str | None = None,
    evaluated: bool | None = None,
    private: Sequence[str] = (),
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
    """
    _slug(name)
    patterns = [private] if isinstance(private, str) else list(private)

    def declare(kind: Class) -> Class:
        parts = [_Part(each) for each in (kind, client, server, selector) if each is not None]
        declaration = _Strategy(name, kind, parts, _base_for(parts, base), evaluated, patterns)
        if base is not None and (fault := _core.fault_of_base(declaration)):
            raise ConfigError(fault)
        _declare(declaration)
        return kind

    return declare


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
