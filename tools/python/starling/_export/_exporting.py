"""Turns modules into graphs, through torch.export."""

import hashlib
import io
import json
import zipfile
from typing import Any

import torch

from ._generators import turn

Batch = tuple[torch.Tensor, ...]
Members = dict[str, bytes]
"""What a .pt2 file holds, by name."""

_CURES = {
    "Constraints violated": " It turns the batch's size into a Python number, as int(), math.sqrt(), "
    "range() and a loop over the batch do. Use x.size(0) as it is, and torch.arange",
    "data-dependent": ". A graph cannot branch on the numbers in a tensor; use torch.where",
    "FakeTensor": ". A graph cannot take sizes from the data, as packed sequences do; use a mask",
}


def cure_for(error: BaseException) -> str:
    """What follows the first line of an error of torch.export."""
    return next((cure for sign, cure in _CURES.items() if sign in str(error)), "")


def program_of(module: torch.nn.Module, inputs: Batch, dynamic_shapes: Any = None) -> Any:
    """Exports a module on the CPU, from any thread.

    Where PyTorch has CUDA but no GPU, torch.export makes up GPUs for the whole process. They
    belong to the thread that exported, and so crash the process once that thread has ended.
    """
    from unittest.mock import patch

    with turn, patch.object(torch._C, "_ensureCUDADeviceGuardSet", create=True):
        return torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes, strict=False)


def packaged(programs: dict[str, Any]) -> bytes:
    from unittest.mock import patch

    from torch.export.pt2_archive._package import package_pt2
    from torch.export.pt2_archive._package_weights import TensorProperties

    fills_its_storage = TensorProperties.is_complete

    # PyTorch fails on a tensor without numbers, such as a language model's empty cache.
    def is_complete(properties: TensorProperties) -> bool:
        return 0 in properties.shape or fills_its_storage(properties)

    with turn, patch.object(TensorProperties, "is_complete", is_complete):
        package_pt2(file := io.BytesIO(), exported_programs=programs)
    return file.getvalue()


def members_in(content: bytes) -> Members:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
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
