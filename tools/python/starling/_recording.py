"""Writes the graph of a plain module by watching it run.

torch.export takes over a second to load, which is as long as a small experiment. A module that only
calls the usual layers needs none of its symbolic reasoning, and gets the same graph here.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from . import _generators
from ._exporting import Batch, Members, batch_like, in_mode

_PLAIN_OPS = {
    *("linear", "conv1d", "conv2d", "batch_norm", "layer_norm", "group_norm", "embedding"),
    *("relu", "tanh", "sigmoid", "gelu", "silu", "leaky_relu", "elu", "softmax", "log_softmax"),
    *("max_pool1d", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "dropout"),
    *("flatten", "view", "reshape", "add", "mul", "mean"),
}
_HARMLESS_CALLS = {"size", "dim", "shape", "ndim"}
_SCALAR_TYPES = {torch.int64: 5, torch.float32: 7}
"""As PyTorch's export schema numbers them."""
_BATCH_SIZES = (5, 7)
_BATCH = {"as_name": "batch"}


class _NotPlain(BaseException):
    """A module's own `except Exception` must not swallow it."""


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain


class _OnlyPlainCalls(TorchFunctionMode):
    """Calls such as tolist() and no_grad() never reach the dispatcher."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
        _require(name in _PLAIN_OPS or name in _HARMLESS_CALLS)
        return func(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self, named: Mapping[str, torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tensors = dict(named)
        self.names = {id(tensor): name for name, tensor in named.items()}
        self.nodes: list[dict[str, Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it.

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        _require(func.overloadpacket.__name__.rstrip("_") in _PLAIN_OPS)
        given = dict(zip((formal.name for formal in func._schema.arguments), args, strict=False))
        given |= kwargs or {}
        inputs = [{"name": name, "arg": self.argument(value)} for name, value in given.items()]
        result = func(*args, **(kwargs or {}))
        name = self.names[id(result)] = f"#{len(self.nodes)}"
        self.tensors[name] = result
        outputs = [self.argument(result)]
        self.nodes.append({"target": f"torch.ops.{func}", "inputs": inputs, "outputs": outputs})
        return result

    def argument(self, value: Any) -> dict[str, Any]:
        if isinstance(value, torch.Tensor):
            _require(id(value) in self.names)
            return {"as_tensor": {"name": self.names[id(value)]}}
        if isinstance(value, list) and all(type(item) is int for item in value):
            return {"as_sym_ints": [{"as_int": item} for item in value]}
        kinds = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}
        _require(
            value is None or (type(value) in kinds and str(value) not in ("inf", "-inf", "nan"))
        )
        return {kinds.get(type(value), "as_none"): value}


def record_plain_module(module: torch.nn.Module, batch: Batch) -> Members | None:
    """The members of the module's .pt2 file, or None if it is not plain."""
    try:
        _require(len(batch) == 1)
        members = _weights_of(module)
        for mode in ("train", "eval"):
            members[f"models/{mode}.json"] = json.dumps(_program(module, batch, mode)).encode()
    except _NotPlain:
        return None
    return members | {"archive_format": b"pt2", "archive_version": b"0"}


def _state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def _sizes(sizes: Sequence[int]) -> list[dict[str, Any]]:
    return [{"as_int": size} for size in sizes]


def _describe(tensor: torch.Tensor) -> dict[str, Any]:
    _require(tensor.dtype in _SCALAR_TYPES and type(tensor) in (torch.Tensor, torch.nn.Parameter))
    return {"dtype": _SCALAR_TYPES[tensor.dtype], "sizes": _sizes(tensor.shape)}


def _weights_of(module: torch.nn.Module) -> Members:
    state = _state_of(module)
    _require(state.keys() == module.state_dict().keys())
    members, entries = {}, {}
    first_at: dict[int, str] = {}
    for name, tensor in state.items():
        _require(tensor.layout == torch.strided and tensor.is_contiguous())
        first = first_at.setdefault(tensor.untyped_storage().data_ptr(), name)
        _require(state[first] is tensor)
        meta = _describe(tensor) | {"strides": _sizes(tensor.stride()), "layout": 7}
        meta |= {"storage_offset": {"as_int": 0}, "requires_grad": tensor.requires_grad}
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        entries[name] = {
            "path_name": first,
            "is_param": is_parameter,
            "use_pickle": False,
            "tensor_meta": meta,
        }
        members[f"data/weights/{first}"] = tensor.numpy(force=True).tobytes()
    for mode in ("train", "eval"):
        members[f"data/weights/{mode}_weights_config.json"] = json.dumps(
            {"config": entries}
        ).encode()
        members[f"data/constants/{mode}_constants_config.json"] = b'{"config": {}}'
    return members


def _trace(module: torch.nn.Module, inputs: torch.Tensor, mode: str) -> dict[str, Any]:
    with _generators.borrowed(), in_mode(module, mode == "train"):
        state = _state_of(module)
        recorder = _Recorder(state | {"#input": inputs})
        # In this mode the dispatcher shows whole layers, as torch.export does.
        with torch.inference_mode(), recorder, _OnlyPlainCalls():
            output = module(inputs)
        _require(all(state.get(name) is tensor for name, tensor in _state_of(module).items()))
    _require(isinstance(output, torch.Tensor))
    values = {name: _describe(tensor) for name, tensor in recorder.tensors.items()}
    return {"nodes": recorder.nodes, "tensor_values": values, "output": recorder.argument(output)}


def _merged(first: Any, second: Any, for_the_batch: dict[str, Any]) -> Any:
    """Two traces may differ only in sizes that are the batch's."""
    if first == second:
        return first
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        are_batch = tuple(_sizes(_BATCH_SIZES))
        return [
            for_the_batch if pair == are_batch else _merged(*pair, for_the_batch)
            for pair in zip(first, second, strict=True)
        ]
    _require(isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys())
    return {key: _merged(first[key], second[key], for_the_batch) for key in first}


def _program(module: torch.nn.Module, batch: Batch, mode: str) -> dict[str, Any]:
    first, second = (_trace(module, batch_like(batch, size)[0], mode) for size in _BATCH_SIZES)
    _require(first["output"] == second["output"])
    symbol = {"as_expr": {"expr_str": "batch", "hint": {"as_int": _BATCH_SIZES[0]}}}
    inputs = {"as_tensor": {"name": "#input"}}
    measure = {
        "target": "torch.ops.aten.sym_size.int",
        "inputs": [{"name": "self", "arg": inputs}, {"name": "dim", "arg": {"as_int": 0}}],
        "outputs": [{"as_sym_int": _BATCH}],
    }
    graph = {
        "nodes": [measure, *_merged(first["nodes"], second["nodes"], _BATCH)],
        "tensor_values": _merged(first["tensor_values"], second["tensor_values"], symbol),
    }
    state = [{"buffer": {"arg": {"name": name}, "buffer_name": name}} for name in _state_of(module)]
    signature = {
        "input_specs": [*state, {"user_input": {"arg": inputs}}],
        "output_specs": [{"user_output": {"arg": first["output"]}}],
    }
    one_output = json.dumps([1, {"type": None, "context": None, "children_spec": []}])
    calls = [{"signature": {"out_spec": one_output}}]
    return {
        "schema_version": {"major": 8, "minor": 0},
        "graph_module": {"graph": graph, "signature": signature, "module_call_graph": calls},
    }
