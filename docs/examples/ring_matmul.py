"""A matrix product that passes its shards round a ring of four devices, in shard_map.

The GPU and TPU dumps beside this file name its lines, so each must keep its number."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)

ring = Mesh(np.array(jax.devices()).reshape(4), ("ring",))


@jax.shard_map(mesh=ring, in_specs=(P(None, "ring"), P(None, "ring")), out_specs=P(None, "ring"))
def product(x, weights):
    def turn(i, carried):
        total, x = carried
        owner = (jax.lax.axis_index("ring") + i) % 4
        total += x @ jax.lax.dynamic_slice_in_dim(weights, owner * 64, 64)
        return total, jax.lax.ppermute(x, "ring", [(d, (d - 1) % 4) for d in range(4)])

    return jax.lax.fori_loop(0, 4, turn, (x @ weights[:64] * 0, x))[0]


def ring_matmul(x, weights):
    y = product(x, weights)
    return jax.nn.softmax(y), y.sum()


def array(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=NamedSharding(ring, P(None, "ring")))


print(jax.jit(ring_matmul).lower(array(32, 256), array(256, 512)).compile().memory_analysis())
