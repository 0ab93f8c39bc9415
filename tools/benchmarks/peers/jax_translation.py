"""Turns a module into a function of JAX's, op by op, so that each model is written only once."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import lax

Array = Any


def linear(x: Array, weight: Array, bias: Array = None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


def by_channel(numbers: Array, like: Array) -> Array:
    return numbers.reshape(-1, *[1] * (like.ndim - 2))


def convolve(
    x: Array,
    filters: Array,
    bias: Array = None,
    stride: Sequence[int] = (),
    padding: Sequence[int] = (),
    dilation: Sequence[int] | None = None,
    groups: int = 1,
) -> Array:
    axes = x.ndim - 2
    margins = [(each, each) for each in padding or [0] * axes]
    y = lax.conv_general_dilated(
        x, filters, stride or [1] * axes, margins, rhs_dilation=dilation, feature_group_count=groups
    )
    return y if bias is None else y + by_channel(bias, y)


def standardized(x: Array, axes: Sequence[int], epsilon: float = 1e-5) -> Array:
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + epsilon)


def batch_norm(x: Array, gain: Array, bias: Array, *_: Any) -> Array:
    """It keeps no running statistics, which saves JAX a little."""
    return standardized(x, (0, *range(2, x.ndim))) * by_channel(gain, x) + by_channel(bias, x)


def group_norm(x: Array, groups: int, gain: Array, bias: Array, *_: Any) -> Array:
    y = standardized(x.reshape(len(x), groups, -1), (2,)).reshape(x.shape)
    return y * by_channel(gain, x) + by_channel(bias, x)


def pool(reduce: str, x: Array, size: Sequence[int]) -> Array:
    """Its windows lie side by side."""
    counts = [length // side for length, side in zip(x.shape[2:], size, strict=True)]
    kept = x[(..., *(slice(count * side) for count, side in zip(counts, size, strict=True)))]
    split = [each for pair in zip(counts, size, strict=True) for each in pair]
    return getattr(kept.reshape(*x.shape[:2], *split), reduce)(tuple(range(3, 2 + len(split), 2)))


def lstm_cell(state: Array, given: Array, hidden: Array) -> Array:
    enter, stay, fresh, leave = jnp.split(given + hidden, 4, -1)
    cell = jax.nn.sigmoid(stay) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(fresh)
    return jax.nn.sigmoid(leave) * jnp.tanh(cell), cell


def gru_cell(state: Array, given: Array, hidden: Array) -> Array:
    given, hidden = jnp.split(given, 3, -1), jnp.split(hidden, 3, -1)
    fresh = jnp.tanh(given[2] + jax.nn.sigmoid(given[0] + hidden[0]) * hidden[2])
    return fresh + jax.nn.sigmoid(given[1] + hidden[1]) * (state[0] - fresh), state[1]


def recur(
    cell: Callable[..., Array], x: Array, _: Array, weights: list[Array], *flags: Any
) -> list[Array]:
    """It starts from zeros, has biases, takes the examples first, and gives only its outputs."""
    layers, directions = flags[1], 2 if flags[4] else 1

    def scan(x: Array, place: int) -> Array:
        of_input, of_state, input_bias, state_bias = weights[4 * place : 4 * place + 4]

        def advance(state: Array, given: Array) -> Array:
            state = cell(state, given, linear(state[0], of_state, state_bias))
            return state, state[0]

        start = jnp.zeros((x.shape[1], of_state.shape[1]))
        given = linear(x, of_input, input_bias)
        return lax.scan(advance, (start, start), given, reverse=place % directions == 1)[1]

    x = x.swapaxes(0, 1)
    for layer in range(layers):
        x = jnp.concatenate([scan(x, layer * directions + each) for each in range(directions)], -1)
    return [x.swapaxes(0, 1), None, None]


def drop(key: Array, x: Array, rate: float, *_: Any) -> Array:
    return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate) if rate else x


def attend(
    key: Array, query: Array, keys: Array, values: Array, _: None = None, rate: float = 0
) -> Array:
    shares = jax.nn.softmax(query @ keys.swapaxes(-1, -2) / query.shape[-1] ** 0.5)
    return drop(key, shares, rate) @ values


OPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("conv1d", "conv2d"), convolve),
    **dict.fromkeys(("max_pool1d", "max_pool2d"), lambda x, size, *_: pool("max", x, size)),
    **dict.fromkeys(("add", "add_"), operator.add),
    **{name: getattr(jax.nn, name) for name in ("relu", "silu", "sigmoid", "tanh", "elu", "mish")},
    "avg_pool2d": lambda x, size, *_: pool("mean", x, size),
    "adaptive_avg_pool2d": lambda x, _: x.mean((2, 3), keepdims=True),
    "linear": linear,
    "embedding": lambda table, tokens: table[tokens],
    "batch_norm": batch_norm,
    "group_norm": group_norm,
    "layer_norm": lambda x, _, gain, bias, *__: standardized(x, (-1,)) * gain + bias,
    "lstm": partial(recur, lstm_cell),
    "gru": partial(recur, gru_cell),
    "gelu": partial(jax.nn.gelu, approximate=False),
    "hardswish": jax.nn.hard_swish,
    "leaky_relu": jax.nn.leaky_relu,
    "glu": jax.nn.glu,
    "hardtanh": jnp.clip,
    "mul": operator.mul,
    "mean": lambda x, axes, keep=False: x.mean(axes, keepdims=keep),
    "amax": lambda x, axes: x.max(axes),
    "cat": jnp.concatenate,
    "transpose": jnp.swapaxes,
    "permute": jnp.transpose,
    "select": lambda x, axis, place: jnp.take(x, place, axis),
    "getitem": operator.getitem,
    "zeros": lambda *_: None,
}
RANDOM_OPS: dict[str, Callable[..., Any]] = {
    "dropout": drop,
    "scaled_dot_product_attention": attend,
}
RESHAPING = ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "contiguous")


def translated(
    module: torch.nn.Module, batch: torch.Tensor
) -> tuple[Callable[..., Array], dict[str, Array]]:
    """Gives `forward(parameters, x, key)`, and the parameters."""
    program = torch.export.export(module, (batch,))
    signature = program.graph_signature
    parameters = {
        name: jnp.asarray(module.get_parameter(path).detach().numpy())
        for name, path in signature.inputs_to_parameters.items()
    }

    def forward(parameters: dict[str, Array], x: Array, key: Array) -> Array:
        values = {
            **dict.fromkeys(signature.inputs_to_buffers, 0),
            **parameters,
            signature.user_inputs[0]: x,
        }
        for place, node in enumerate(program.graph.nodes):
            if node.op != "call_function":
                continue
            name = node.target.__name__.split(".")[0]
            given: Any = torch.fx.node.map_arg(node.args, lambda each: values[each.name])
            if name in RESHAPING:
                values[node.name] = given[0].reshape(node.meta["val"].shape)
            elif name in RANDOM_OPS:
                values[node.name] = RANDOM_OPS[name](jax.random.fold_in(key, place), *given)
            else:
                values[node.name] = OPS[name](*given)
        return values[signature.user_outputs[0]]

    return forward, parameters
