"""Keeps the graphs of modules that have passed their check, without their weights."""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import zipfile
from pathlib import Path

import torch

from .. import _core
from ._exporting import Batch, Members
from ._module_copy import saved_tensors
from ._module_fingerprint import attributes_of, behaviour_of

_MOST_BYTES = 256 << 20


@functools.cache
def _edition() -> bytes:
    """Another PyTorch exports other graphs, and another Starling may run them differently."""
    files = [Path(_core.__file__), *sorted(Path(__file__).parents[1].rglob("*.py"))]
    marks = [(each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in files]
    return repr((torch.__version__, marks)).encode()


def key_of(
    module: torch.nn.Module, scratch: torch.nn.Module, batch: Batch, longest: int | None
) -> str:
    """`scratch` is a copy of the module that may be run. Saved numbers do not count."""
    forms = [(each.shape, each.dtype) for each in batch]
    places = [
        (each.stride(), each.storage_offset(), each.untyped_storage().nbytes())
        for each in saved_tensors(module).values()
        if each.layout == torch.strided
    ]
    facts = forms, longest, places, attributes_of(module), behaviour_of(scratch, batch)
    return hashlib.sha256(_edition() + repr(facts).encode()).hexdigest()


def _folder() -> Path:
    return Path(_core.Catalog.cache_folder()) / "modules"


def _weights(members: Members, module: torch.nn.Module) -> Members:
    tensors = saved_tensors(module)
    return {
        f"data/weights/{entry['path_name']}": _bytes_of(tensors[name])
        for member, content in members.items()
        if member.endswith("_weights_config.json")
        for name, entry in json.loads(content)["config"].items()
    }


def _bytes_of(tensor: torch.Tensor) -> bytes:
    return bytes(torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().data)


def load(key: str, module: torch.nn.Module) -> Members | None:
    """Gives the members with this module's weights. A damaged entry counts as absent."""
    try:
        with zipfile.ZipFile(path := _folder() / f"{key}.zip") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return members | _weights(members, module)


def store(key: str, module: torch.nn.Module, members: Members) -> None:
    """A run does not need the cache, so a folder that cannot be written is no error."""
    with contextlib.suppress(OSError, KeyError):
        weights = _weights(members, module)
        if any(members[name] != content for name, content in weights.items()):
            return
        _folder().mkdir(parents=True, exist_ok=True)
        with (
            tempfile.NamedTemporaryFile(dir=_folder(), delete=False) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for name in members.keys() - weights.keys():
                archive.writestr(name, members[name])
        os.replace(file.name, _folder() / f"{key}.zip")
        _drop_the_oldest()


def _drop_the_oldest() -> None:
    total = 0
    for entry in sorted(os.scandir(_folder()), key=lambda each: -each.stat().st_mtime_ns):
        if (total := total + entry.stat().st_size) > _MOST_BYTES:
            os.remove(entry)
