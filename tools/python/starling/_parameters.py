"""The config keys of a strategy or an aggregator, which its annotations declare."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

Seconds = Annotated[float, "seconds"]
"""A parameter that a config gives with a unit, such as `10min`, and that Python gets in seconds."""

NO_DEFAULT = object()
_TYPES = {bool: "bool", int: "int", float: "float", str: "str", Seconds: "Seconds"}
_ENGINE_KEYS = ("name", "uplink", "downlink", "aggregator")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: str | None

    @property
    def is_text(self) -> bool:
        return self.type in ("bool", "str")

    def value(self, setting: Any) -> Any:
        """From the engine's text or number."""
        if self.type == "bool":
            return setting == "true"
        if self.type == "Seconds":
            return setting / 1e9
        return int(setting) if self.type == "int" else setting


def parameters_from(owner: str, annotated: Mapping[str, tuple[Any, Any]]) -> list[Parameter]:
    """Each name has its annotation and its default. Those of other types are no parameters."""
    parameters = []
    for name, (annotation, default) in annotated.items():
        kind = next((word for each, word in _TYPES.items() if each == annotation), None)
        if kind is None or name.startswith("_"):
            continue
        if name in _ENGINE_KEYS or default is None or default == "":
            raise TypeError(f"{owner}.{name} needs another name or another default")
        written = f"{default}s" if kind == "Seconds" else str(default)
        parameters.append(Parameter(name, kind, None if default is NO_DEFAULT else written))
    return parameters
