"""Keeps devices and runs from sharing state through the attributes of a strategy's class."""

import inspect
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ._fingerprint import Hasher

_ALWAYS_CHECKED = 16
_CALLS_BETWEEN_CHECKS = 1024


def data_of(kind: type) -> dict[str, Any]:
    """Its attributes but for methods and properties, by their paths."""
    return {
        f"{owner.__name__}.{name}": value
        for owner in kind.__mro__
        if owner.__module__.partition(".")[0] not in ("starling", "builtins", "typing")
        for name, value in vars(owner).items()
        if not name.startswith(("__", "_abc")) and not hasattr(value, "__get__")
    }


class ClassState:
    """A class's data as it was when a call first made a device of it."""

    def __init__(self, kind: type, parameters: Iterable[str]) -> None:
        self._kind = kind
        self._digests = self._present_digests()
        self._has_data = bool({path.partition(".")[2] for path in self._digests} - set(parameters))
        self._calls = 0

    def _present_digests(self) -> dict[str, bytes]:
        return {path: Hasher("__main__").digest(each) for path, each in data_of(self._kind).items()}

    def fault(self) -> str:
        """It is empty while nothing has changed."""
        for path, digest in self._present_digests().items():
            if digest != self._digests.get(path):
                return (
                    f"{path} has changed. It belongs to the class, so all devices and all runs "
                    f"share it. Give each device its own, by setting self.{path.partition('.')[2]} "
                    "in __init__, and record figures with self.log_metric"
                )
        return ""

    def watch(self, device: object, hooks: Iterable[str]) -> None:
        """Its run then fails soon after a change."""
        for hook in hooks if self._has_data else ():
            setattr(device, hook, self._checking(weakref.ref(device), hook))

    def _checking(self, device: Callable[[], object], hook: str) -> Callable[..., Any]:
        method = inspect.getattr_static(self._kind, hook)

        def call(*arguments: Any, **named: Any) -> Any:
            self._calls += 1
            is_due = self._calls.bit_count() == 1 or self._calls % _CALLS_BETWEEN_CHECKS == 0
            if (is_due or self._calls < _ALWAYS_CHECKED) and (fault := self.fault()):
                self._calls = 0
                raise ValueError(fault)
            return method.__get__(device())(*arguments, **named)

        return call


watched: dict[type, ClassState] = {}
"""The classes that this call has made devices of."""
