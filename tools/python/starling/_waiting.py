"""The awaitable side of a hook's waits. The engine has been told what to wait for just before."""

import inspect
import types
from collections.abc import Generator
from typing import Any

from ._messages import decode


@types.coroutine
def outcome() -> Generator[None, Any, Any]:
    return (yield)


@types.coroutine
def one_or_several() -> Generator[None, Any, Any]:
    results = yield
    return results[0] if len(results) == 1 else tuple(results)


@types.coroutine
def message() -> Generator[None, Any, Any]:
    return decode((yield))


@types.coroutine
def offer_like(own: type) -> Generator[None, Any, Any]:
    theirs = decode((yield))
    return theirs if type(theirs) is own else None


@types.coroutine
def answers() -> Generator[None, Any, dict[int, Any]]:
    return {sender: decode(answer) for sender, answer in (yield)}


@types.coroutine
def reply() -> Generator[None, Any, tuple[int, Any] | None]:
    return next(((sender, decode(answer)) for sender, answer in (yield)), None)


async def result_of(returned: Any) -> Any:
    """A hook may be written with `def` or with `async def`."""
    return await returned if inspect.isawaitable(returned) else returned
