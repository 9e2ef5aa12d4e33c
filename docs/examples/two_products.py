"""A JAX program to record. XLA needs copies to bring the operands of its products into shape."""

import jax
import jax.numpy as jnp


def scores(queries, keys):
    scaled = queries / jnp.sqrt(4.0)
    products = jnp.einsum("bqhd,bkhd->bhqk", scaled, keys)
    return jnp.tanh(products).transpose(0, 1, 3, 2) @ products


heads = jax.ShapeDtypeStruct((2, 8, 3, 4), jnp.float32)
jax.jit(scores).lower(heads, heads).compile()
