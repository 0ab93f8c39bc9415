"""The package's errors, and the way back from the user's exceptions to the caller."""

import re
import traceback
from pathlib import Path


class ConfigError(ValueError):
    """A config, or a file, module or data that it names, is wrong. Nothing has run."""


class RunError(RuntimeError):
    """A run failed. The other runs of its sweep went on, and `starling.load` has their results."""


class Unwinding(BaseException):
    """Ends a hook whose run has been interrupted or has failed elsewhere."""


ConfigError.__module__ = RunError.__module__ = "starling"

raised: dict[str, BaseException] = {}
"""What strategies have raised during this call, by the words that their runs failed with."""


def gist(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _place_of(error: BaseException) -> str:
    """The last line of the user's own that it passed, in brackets."""
    library = (str(Path(__file__).parent), "site-packages/torch", "contextlib.py")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not any(part in frame.filename for part in library)]
    return f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""


def gist_and_place(error: BaseException) -> str:
    return gist(error) + _place_of(error)


def record(error: BaseException) -> str:
    """Keeps an exception for the caller, and gives the words for summary.csv."""
    words = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    words += _place_of(error)
    words = words.encode(errors="backslashreplace").decode()
    raised.setdefault(words, error)
    return words


def for_the_engine(error: BaseException) -> RuntimeError:
    """What an op that runs in Python raises in place of the user's exception."""
    return RuntimeError(record(error))


def error_for(run: str, failure: str) -> BaseException:
    """`failure` is the run's error in summary.csv, which starts with the device and the time."""
    for words, error in raised.items():
        if words in failure:
            where = re.match(r"(?:(?!: ).)+ at [^:]+", failure)
            by = f"by {where[0]} of virtual time, " if where else ""
            error.add_note(f"It was raised {by}in the run {run}.")
            return error
    return RunError(f"the run {run} failed: {failure}")
