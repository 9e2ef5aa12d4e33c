"""jaxlib 0.10.2 cancels log against exp, and with them an overflow."""

import jax
import jax.numpy as jnp


def log_of_exp(x):
    return jnp.log(jnp.exp(x))


jax.jit(log_of_exp).lower(jax.ShapeDtypeStruct((2,), jnp.float32)).compile()
