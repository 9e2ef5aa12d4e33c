"""The gradient of one attention layer: calls to inline, copies for layouts, and fusions."""

import jax
import jax.numpy as jnp


def attend(weights, x):
    q, k, v = ((x @ w).reshape(2, 8, 2, 4) for w in weights)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k)
    scores = jnp.where(jnp.tri(8, dtype=bool), scores / 2, -1e9)
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
    centred = mixed - mixed.mean(-1, keepdims=True)
    return jnp.tanh(centred).sum()


weights = [jax.ShapeDtypeStruct((8, 8), jnp.float32)] * 3
jax.jit(jax.grad(attend)).lower(weights, jax.ShapeDtypeStruct((2, 8, 8), jnp.float32)).compile()
