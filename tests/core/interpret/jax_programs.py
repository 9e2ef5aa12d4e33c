"""Runs JAX functions, and pickles the HLO, arguments and results of each to the path given."""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_num_cpu_devices", 8)


def model(image, kernel, tokens):
    """Its optimised form is full of fusions, layouts and bitcasts."""

    def loss(kernel):
        features = jax.nn.relu(lax.conv(image, kernel, (1, 1), "SAME"))
        pooled = lax.reduce_window(features, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        rows = pooled.transpose(2, 0, 3, 1).reshape(8, -1)[tokens]
        return jax.nn.log_softmax(jnp.einsum("ab,cb->ca", rows, rows.cumsum(0) / 50)).mean(), rows

    (value, rows), gradient = jax.value_and_grad(loss, has_aux=True)(kernel)
    noise = jax.random.uniform(jax.random.key(tokens[0]), (5,))
    return value, gradient, jnp.argsort(noise), rows.argmax(1), lax.top_k(rows, 2)[0]


def collectives(x):
    ring = [(i, (i + 1) % 4) for i in range(4)]
    looped = lax.fori_loop(0, 3, lambda _, v: lax.ppermute(v, "a", ring) + x, x)
    return (
        looped,
        lax.ppermute(x, "b", [(0, 1)]),
        lax.psum(x, "b") + lax.pmax(x, ("a", "b")) * lax.axis_index("a"),
        lax.all_gather(x, "a", axis=1, tiled=True),
        lax.psum_scatter(x, "a", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "a", 1, 0, tiled=True),
    )


def main(path):
    random = np.random.default_rng(0)
    image, kernel, x = (
        np.float32(random.normal(size=s)) for s in [(2, 3, 8, 8), (4, 3, 3, 3), (16, 8)]
    )
    arguments = [image, kernel, np.int32([3, 0, 7, 3])]
    lowered = jax.jit(model).lower(*arguments)
    compiled = lowered.compile()
    results = list(map(np.asarray, compiled(*arguments)))
    cases = {
        "as written": (lowered.as_text(dialect="hlo"), arguments, results),
        "optimised": (compiled.as_text(), arguments, results),
    }
    mesh, rows = jax.sharding.Mesh(np.reshape(jax.devices(), (4, 2)), ("a", "b")), jax.P(("a", "b"))
    spread = jax.shard_map(collectives, mesh=mesh, in_specs=rows, out_specs=rows)
    compiled = jax.jit(spread).lower(x).compile()
    by_device = [np.stack(np.split(np.asarray(each), 8)) for each in (x, *compiled(x))]
    cases["on 8 devices"] = (compiled.as_text(), by_device[:1], by_device[1:])
    Path(path).write_bytes(pickle.dumps(cases))


if __name__ == "__main__":
    main(sys.argv[1])
