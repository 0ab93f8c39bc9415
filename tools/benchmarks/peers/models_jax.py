"""FedAvg in JAX, with a client's whole loop compiled, as FedJAX does."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax_translation import Array, translated


def rounds_in_jax(
    module: torch.nn.Module,
    shares: list[tuple[torch.Tensor, torch.Tensor]],
    batch: int,
    rate: float,
) -> list[Callable[[], None]]:
    """Two ways to take a round. XLA's convolutions can be slow within a loop, so one compiles only the step."""
    sample = shares[0][0][:batch]
    forward, start = translated(module, sample)
    clients = [(jnp.asarray(x.numpy()), jnp.asarray(y.numpy())) for x, y in shares]
    if not any(isinstance(each, torch.nn.Dropout) for each in module.modules()):
        logits = forward(start, jnp.asarray(sample.numpy()), None)
        np.testing.assert_allclose(
            logits, module(sample).detach(), atol=1e-3, err_msg="JAX has another model"
        )

    def loss(parameters: Array, x: Array, y: Array, key: Array) -> Array:
        logarithms = jax.nn.log_softmax(forward(parameters, x, key))
        return -jnp.take_along_axis(logarithms, y[:, None], 1).mean()

    def step(parameters: Array, given: Array) -> Array:
        gradient = jax.grad(loss)(parameters, *given)
        return jax.tree.map(lambda w, g: w - rate * g, parameters, gradient), None

    def shuffled(x: Array, y: Array, key: Array) -> Array:
        rows = jax.random.permutation(key, len(x)).reshape(-1, batch)
        return x[rows], y[rows], jax.random.split(key, len(rows))

    minibatches = jax.jit(shuffled)
    whole_loop = jax.jit(lambda parameters, given: jax.lax.scan(step, parameters, given)[0])
    compiled_step = jax.jit(step)
    mean = jax.jit(lambda models: jax.tree.map(lambda *each: sum(each) / len(each), *models))

    def step_by_step(parameters: Array, given: Array) -> Array:
        for each in zip(*given, strict=True):
            parameters = compiled_step(parameters, each)[0]
        return parameters

    def round_by(train: Callable[..., Array]) -> Callable[[], None]:
        def take() -> None:
            keys = jax.random.split(jax.random.key(0), len(clients))
            jax.block_until_ready(
                mean(
                    [
                        train(start, minibatches(*own, key))
                        for own, key in zip(clients, keys, strict=True)
                    ]
                )
            )

        return take

    return [round_by(whole_loop), round_by(step_by_step)]
