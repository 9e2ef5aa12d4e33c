"""jaxlib 0.10.2 drops the abs of a square, although an int8 square can wrap to a negative."""

import jax
import jax.numpy as jnp


def magnitude_of_square(x):
    return jnp.abs(x * x)


jax.jit(magnitude_of_square).lower(jax.ShapeDtypeStruct((4,), jnp.int8)).compile()
