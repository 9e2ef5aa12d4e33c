"""Compiles a product for four devices, so that XLA partitions it and adds collectives."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("rows", "columns"))


def over(*axes):
    return NamedSharding(mesh, PartitionSpec(*axes))


def product(x, w):
    hidden = jnp.tanh(x @ w)
    return jnp.exp(hidden @ w.T)


x = jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=over("rows"))
w = jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=over(None, "columns"))
jax.jit(product, out_shardings=over()).lower(x, w).compile()
