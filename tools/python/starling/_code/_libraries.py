"""Tells installed code from a user's own, and knows which of it reads the world outside."""

import functools
import hashlib
import re
import sys
import sysconfig
from pathlib import Path

_PLACES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_OF_THE_BUILD = {"starling", "torch"}
_KNOWN_BY_VERSION = {"numpy", "pandas", "scipy", "pyarrow", "sklearn"}

_COMPUTING = {
    *("abc", "array", "ast", "asyncio", "base64", "binascii", "bisect", "builtins", "calendar"),
    *("cmath", "collections", "contextlib", "contextvars", "copy", "copyreg", "csv", "dataclasses"),
    *("datetime", "decimal", "difflib", "enum", "fnmatch", "fractions", "functools", "graphlib"),
    *("hashlib", "heapq", "itertools", "json", "logging", "math", "numbers", "operator", "pathlib"),
    *("argparse", "pickle", "pprint", "queue", "random", "re", "reprlib", "statistics", "string"),
    *("struct", "textwrap", "thread", "threading", "time", "traceback", "types", "typing"),
    *("unicodedata", "warnings", "weakref", "zlib", "blake2", "sha2", "sha3", "future"),
}
"""The modules of the standard library that only compute. Any other may reach outside."""
_FETCHING = {"requests", "httpx", "aiohttp", "urllib3", "boto3", "fsspec", "redis", "sqlalchemy"}
_READERS = re.compile(
    r"(?:^|[._])(?:open|load(?:mat|txt)?|(?:im)?read|fetch|download|connect|from_?file|genfromtxt"
    r"|memmap|hub)(?:$|[._])|File$|^builtins\.(?:input|eval|exec|globals)$"
    r"|^builtins\.__import__$"
)
_HARMLESS = re.compile(r"^sys\.(?:std(?:out|err)|maxsize|float_info)|load_state_dict")


def is_installed(package: str) -> bool:
    """It goes by where the package lies, since a user's file may take a library's name."""
    if package == "starling":
        return True
    module = sys.modules.get(package)
    places = list(
        filter(None, [getattr(module, "__file__", None), *getattr(module, "__path__", ())])
    )
    if not places:
        return package in sys.stdlib_module_names
    return any(each.startswith(_PLACES) or "-packages/" in each for each in places)


@functools.cache
def is_library(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    return package != "__main__" and is_installed(package)


@functools.cache
def edition_of(package: str) -> str:
    """A small package may be a user's own, installed again after an edit under the same version."""
    if package in _OF_THE_BUILD or package in sys.stdlib_module_names:
        return ""
    module = sys.modules.get(package)
    digest = hashlib.sha256(str(getattr(module, "__version__", "")).encode())
    if package not in _KNOWN_BY_VERSION:
        folders = map(Path, getattr(module, "__path__", ()))
        files = sorted(file for folder in folders for file in folder.rglob("*.py"))
        for file in files or filter(None, [getattr(module, "__file__", None)]):
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()


def reads_outside(name: str) -> bool:
    """Whether a library's dotted name may give what lies in a file, the environment or a server."""
    package = name.partition(".")[0]
    if _HARMLESS.search(name):
        return False
    if package in sys.stdlib_module_names and package.strip("_") not in _COMPUTING:
        return True
    return package in _FETCHING or _READERS.search(name) is not None
