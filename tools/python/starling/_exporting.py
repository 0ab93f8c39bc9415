"""Turns modules into graphs, through torch.export."""

import hashlib
import io
import json
import os
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from . import _generators
from ._errors import ConfigError
from ._placement import move_attributes, on_the_cpu

Batch = tuple[torch.Tensor, ...]
Members = dict[str, bytes]
"""What a .pt2 file holds, by name."""

_one_export_at_a_time = threading.Lock()


def export(
    module: torch.nn.Module, example: torch.Tensor | Batch, path: str | os.PathLike[str]
) -> None:
    """Saves a module for `model: {name: exported, path: ...}`, in both of its modes.

    Args:
        module: It is left as it is. A part that is in evaluation mode while the whole is training,
            such as a pretrained backbone, stays in it.
        example: A batch of inputs, of any length. For `task: custom` it is `(inputs, targets)`.
        path: The file to write, whose name should end in `.pt2`.
    """
    name = type(module).__name__
    copy, batch = training_copy(module, name), batch_like(example, 2)
    with on_the_cpu():
        require_exportable(copy, batch, name)
        content = packaged(both_modes(copy, batch))
    with open(path, "wb") as file:
        file.write(content)


def training_copy(module: torch.nn.Module, name: str) -> torch.nn.Module:
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        raise ConfigError(f"{name} has lazy layers; call it on a batch once, to give them weights")
    if any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters()):
        raise ConfigError(f"{name} has a hook on a gradient, which its graph would leave out")
    copy = deepcopy(module).cpu()
    move_attributes(copy)
    return copy if copy.training else copy.train()


def batch_like(example: torch.Tensor | Batch, count: int) -> Batch:
    tensors = (example,) if isinstance(example, torch.Tensor) else example
    return tuple(
        tensor.detach()[:1].cpu().repeat_interleave(count, dim=0).contiguous() for tensor in tensors
    )


@contextmanager
def in_mode(module: torch.nn.Module, is_training: bool) -> Iterator[None]:
    """Whatever a pass does to the module's modes and buffers is undone."""
    modes = [(part, part.training) for part in module.modules()]
    buffers = [
        (part, name, buffer, buffer.clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    try:
        if not is_training:
            module.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode
        for part, name, buffer, numbers in buffers:
            setattr(part, name, buffer.detach().copy_(numbers))


def require_exportable(module: torch.nn.Module, batch: Batch, name: str) -> None:
    """Refuses what torch.export would silently leave out of the graph."""
    with _generators.borrowed() as generators_used, in_mode(module, True), torch.enable_grad():
        outputs = torch.utils._pytree.tree_leaves(module(*batch_like(batch, 2)))
        if used := [each for each in generators_used() if each != "torch"]:
            raise ConfigError(
                f"{name} draws from {used[0]} in forward(), and its graph would keep one draw for "
                "ever. Draw with torch.rand or torch.randn"
            )
    steps = [output.grad_fn for output in outputs if isinstance(output, torch.Tensor)]
    seen: set[Any] = {None}
    while steps:
        if (step := steps.pop()) in seen:
            continue
        seen.add(step)
        if isinstance(step, torch.autograd.function.BackwardCFunction):
            raise ConfigError(
                f"{name} has a backward pass of its own, {type(step).__name__}, which its graph "
                "would leave out. Write it with detach(), as in x + (x.round() - x).detach()"
            )
        steps += [earlier for earlier, _ in step.next_functions]  # type: ignore[union-attr]


def program_of(module: torch.nn.Module, inputs: Batch, dynamic_shapes: Any = None) -> Any:
    """Exports a module on the CPU, from any thread.

    Where PyTorch has CUDA but no card, torch.export makes up cards for the whole process. They
    belong to the thread that exported, and so crash the process once that thread has ended.
    """
    from unittest.mock import patch

    with _one_export_at_a_time, patch.object(torch._C, "_ensureCUDADeviceGuardSet", create=True):
        return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes, strict=False)


def both_modes(module: torch.nn.Module, batch: Batch) -> dict[str, Any]:
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in batch)
    programs = {}
    for name in ("train", "eval"):
        with _generators.borrowed(), in_mode(module, name == "train"), torch.enable_grad():
            programs[name] = program_of(module, batch, shapes)
    return programs


def packaged(programs: dict[str, Any]) -> bytes:
    from torch.export.pt2_archive._package import package_pt2

    package_pt2(file := io.BytesIO(), exported_programs=programs)
    return file.getvalue()


def members_of(programs: dict[str, Any]) -> Members:
    with zipfile.ZipFile(io.BytesIO(packaged(programs))) as archive:
        return {
            name.partition("/")[2]: archive.read(name)
            for name in archive.namelist()
            if "/sample_inputs/" not in name and "/.data/" not in name
        }


def digest_of(members: Members) -> str:
    """It leaves out the file names and line numbers of the code that was exported."""
    digest = hashlib.sha256()
    for name, content in sorted(members.items()):
        if name.startswith("models/"):
            graph = json.loads(content, object_hook=lambda entry: entry | {"metadata": None})
            content = json.dumps(graph).encode()
        digest.update(f"{name} {len(content)} ".encode())
        digest.update(content)
    return digest.hexdigest()


def without_trained_weights(members: Members) -> Members:
    trained = {
        f"data/weights/{entry['path_name']}"
        for name, content in members.items()
        if name.endswith("_weights_config.json")
        for entry in json.loads(content)["config"].values()
        if entry["is_param"] and entry["tensor_meta"]["requires_grad"]
    }
    return {name: content for name, content in members.items() if name not in trained}
