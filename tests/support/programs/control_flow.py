"""Compiles three functions: loops, branches with a sort, and a convolution."""

import jax
import jax.numpy as jnp
from jax import lax


def loops(w, rows):
    def cell(state, row):
        state = jnp.tanh(state @ w + row)
        return state, state.sum()

    state, sums = lax.scan(cell, rows[0], rows)
    state, _ = lax.while_loop(lambda t: t[1] < 3, lambda t: (t[0] / 2 + w[0], t[1] + 1), (state, 0))
    return state, sums


def branches(x, choice):
    x = lax.cond(x.sum() > 0, lambda v: jnp.sort(v) * 1.0, lambda v: 0 - v, x)
    return lax.switch(choice, [jnp.sin, jnp.cos, lambda v: v], x).at[choice].add(1.0)


def convolve(kernel, image):
    y = jax.nn.relu(lax.conv_general_dilated(image, kernel, (1, 1), "SAME"))
    return (y * y).mean()


def floats(*dims):
    return jax.ShapeDtypeStruct(dims, jnp.float32)


jax.jit(loops).lower(floats(4, 4), floats(3, 4)).compile()
jax.jit(branches).lower(floats(5), jax.ShapeDtypeStruct((), jnp.int32)).compile()
jax.jit(jax.grad(convolve)).lower(floats(2, 3, 3, 3), floats(1, 3, 4, 4)).compile()
