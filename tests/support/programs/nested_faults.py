"""Two of algsimp's rewrites that change a result, inside loops and called functions."""

import jax
import jax.numpy as jnp
from jax import lax


def wraps(v):
    return jnp.abs(v * v)


def overflows(v):
    return jnp.log(jnp.exp(v))


for inner, dtype in ((wraps, jnp.int8), (overflows, jnp.float32)):

    def loop(x, inner=inner):
        return lax.fori_loop(0, 3, lambda _, v: inner(v) + 1, x)

    def call(x, inner=inner):
        return jax.jit(inner)(x) * 3

    for outer in (loop, call):
        outer.__name__ = f"{inner.__name__}_in_{outer.__name__}"
        jax.jit(outer).lower(jax.ShapeDtypeStruct((4,), dtype)).compile()
