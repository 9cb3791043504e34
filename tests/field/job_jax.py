"""Trains a perceptron with JAX. Its fault is a batch whose size changes."""

import faults
import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, batch):
    for layer in weights:
        batch = jnp.tanh(batch @ layer)
    return (batch**2).mean()


@jax.jit
def descend(weights, batch):
    return jax.tree.map(lambda w, g: w - g, weights, jax.grad(loss)(weights, batch))


def train(weights, batch):
    for step in range(faults.steps(250)):
        is_ragged = faults.FAULT == "shapes" and step % 2
        weights = jax.block_until_ready(descend(weights, batch[step if is_ragged else 0 :]))
    return weights


random = np.random.default_rng(0)
first = [random.normal(0, 0.05, (512, 512)).astype("f") for _ in range(4)]
print(f"result {train(first, random.random((512, 512), 'f'))[0].sum():.2f}")
