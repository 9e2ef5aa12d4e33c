"""A sharded, scanned training step in Flax and Optax, with its real pytrees."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((2, 2), ("data", "model"), (jax.sharding.AxisType.Auto,) * 2)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        hidden = nn.gelu(nn.Dense(32, dtype=jnp.bfloat16)(nn.RMSNorm()(x)))
        return x + nn.Dense(16, dtype=jnp.bfloat16)(hidden), None


class Model(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        layers = nn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=2)
        x, _ = layers(name="layers")(x, None)
        return nn.Dense(4)(nn.Dropout(0.1, deterministic=not train)(x))


model, optimizer = Model(), optax.adam(1e-3)


@jax.jit(static_argnames="train", donate_argnums=(0, 1))
def train_step(params, state, batch, key, train):
    def loss(params):
        scores = model.apply(params, batch["x"], train, rngs={"dropout": key})
        return jnp.mean((scores - jnp.log(batch["y"])) ** 2)

    value, gradients = jax.value_and_grad(loss)(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, value


def placed(tree, spec_of):
    return jax.tree.map(lambda x: jax.device_put(x, jax.NamedSharding(mesh, spec_of(x))), tree)


def arguments(target=2.0):
    batch = {"x": jnp.linspace(-1, 1, 128).reshape(8, 16), "y": jnp.full((8, 4), target)}
    batch["unused"] = jnp.zeros(8)
    params = model.init(jax.random.key(0), batch["x"], False)
    params, state = placed(
        (params, optimizer.init(params)),
        lambda x: jax.P(None, None, "model") if x.ndim == 3 else jax.P(),
    )
    return params, state, placed(batch, lambda _: jax.P("data")), jax.random.key(1)
