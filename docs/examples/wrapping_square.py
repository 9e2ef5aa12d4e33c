"""Under jit, jaxlib 0.10.2 drops this abs, though a square of 16-bit integers can wrap."""

import jax
import jax.numpy as jnp


def energy(samples):
    return jnp.abs(samples * samples)


print(jax.jit(energy)(jnp.array([5, 200, -200], jnp.int16)))
