"""Three small functions that make the partitioner reshard, exchange halos and enter callees."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))


def split(x, *axes):
    return lax.with_sharding_constraint(x, NamedSharding(mesh, PartitionSpec(*axes)))


def resharding(x, y):
    a, b = split(jnp.sin(x), "model", "data"), split(x @ y, "model", "data")
    return a + y, b * a, split(x.T, "data", "model") + x, split(b.sum(1), "data")


def indexing(x, y):
    joined = jnp.concatenate([x[1:], y[:1]])
    uneven = jnp.pad(jnp.flip(joined, 0), ((1, 2), (0, 0)))[2:9]
    return split(uneven, "model", None).sum(0), jnp.argmax(x, 0)


def control_flow(x, y):
    x = lax.fori_loop(0, 3, lambda _, h: jnp.tanh(h @ y), x)
    return lax.cond(x[0, 0] > 0, lambda a: (a @ a, a), lambda a: (a + 1, a.T), x)


sharding = NamedSharding(mesh, PartitionSpec("data", "model"))
matrix = jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=sharding)
for function in (resharding, indexing, control_flow):
    jax.jit(function).lower(matrix, matrix).compile()
