"""Runs the engine on a thread of its own, while the caller's shows progress and hears Ctrl-C."""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from typing import Any, TypeVar

from . import _core, _errors, _losses, _messages
from ._code import _class_state
from ._export import _functions, _in_python, _nets

Result = TypeVar("Result")

LOG = logging.getLogger("starling")
_TICK_SECONDS = 0.1
_SECONDS_FOR_RUNNING_OPS = 0.5
_SECONDS_TO_UNWIND = 0.3

# Calls take turns, since each borrows LibTorch's settings and the engine's log.
_turn = threading.Lock()


class _Display:
    def __init__(self, call: _core.Call, shows_progress: bool) -> None:
        self._call = call
        self._shows_progress = shows_progress
        self._bar: Any = None

    def update(self) -> None:
        if lines := self._call.take_log():
            with self._bar.external_write_mode(sys.stderr) if self._bar else nullcontext():
                for level, line in lines:
                    getattr(LOG, level)("%s", line)
        if self._shows_progress and (progress := self._call.progress()) and progress[1] > 0:
            done, runs = progress
            self._bar = self._bar or _progress_bar(runs)
            self._bar.update(max(min(done, runs) - self._bar.n, 0))

    def close(self, is_complete: bool) -> None:
        self.update()
        if self._bar:
            self._bar.update(self._bar.total - self._bar.n if is_complete else 0)
            self._bar.close()


def _progress_bar(runs: int) -> Any:
    from tqdm import tqdm

    # As it comes, tqdm leaves a thread and a lock between processes behind.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})
    of_runs = f"of {runs} run{'' if runs == 1 else 's'}"
    layout = f"{{percentage:3.0f}}% {of_runs} |{{bar:30}}| {{elapsed}}, {{remaining}} left"
    return bar(total=runs, bar_format=layout, smoothing=0, miniters=0)


def is_watched() -> bool:
    """Whether the standard error goes to a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _stop(call: _core.Call, outcome: "Future[Any]") -> None:
    call.interrupt()
    wait([outcome], _SECONDS_FOR_RUNNING_OPS)
    while _core.is_saving():
        wait([outcome], _TICK_SECONDS)
    if not outcome.done():
        call.give_up()
        wait([outcome], _SECONDS_TO_UNWIND)


def _forget_the_call() -> None:
    _functions.forget_traces()
    _nets.forget_all()
    for registry in (_errors.raised, _class_state.watched, _in_python.callees, _losses.forms):
        registry.clear()


def supervised(work: Callable[[_core.Call], Result], shows_progress: bool = False) -> Result:
    """What cannot be stopped at once, such as a download, ends in the background."""
    outcome: Future[Result] = Future()

    def do_work() -> None:
        try:
            try:
                _messages.declare_all()
                result = work(call)
            finally:
                _forget_the_call()
                call.close()
                _turn.release()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)

    _turn.acquire()
    call = _core.Call()
    worker = threading.Thread(target=do_work, name="starling")
    display = _Display(call, shows_progress)
    try:
        worker.start()
        while not wait([outcome], _TICK_SECONDS).done:
            display.update()
    except BaseException as interruption:
        _stop(call, outcome)
        if folder := call.out():
            interruption.add_note(
                f"The runs that had finished are in {folder}, and resume=True does the rest."
            )
        display.close(is_complete=False)
        raise
    worker.join()
    display.close(is_complete=outcome.exception() is None)
    return outcome.result()
