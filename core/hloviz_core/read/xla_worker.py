"""What `XlaProcess` runs in its child. It uses jaxlib's private API, and does not need JAX."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any

from hloviz_core.errors import HloError

_MAX_MESSAGE = 400  # characters; XLA's errors may quote the whole module

_compiled: list[Any] = []  # the last executable


class XlaError(HloError):
    """XLA refused a program, aborted on it, or did not finish."""


@contextmanager
def _as_xla_error() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError) as error:
        raise XlaError(f"XLA failed: {' '.join(str(error).split())[:_MAX_MESSAGE]}") from None


@cache
def _client(devices: int) -> Any:
    from jaxlib import xla_client

    return xla_client.make_cpu_client(num_devices=devices)


def compile_program(
    devices: int,
    program: str | bytes,
    flags: Mapping[str, object],
    replicas: int,
    partitions: int,
) -> str:
    """Compiles with the options that JAX would set."""
    import numpy as np
    from jaxlib import _hlo, _jax

    options = _jax.CompileOptions()
    options.num_replicas, options.num_partitions = replicas, partitions
    assignment = np.arange(replicas * partitions, dtype=np.int32).reshape(replicas, partitions)
    options.device_assignment = _jax.DeviceAssignment.create(assignment)
    options.env_option_overrides = list(flags.items())
    build = options.executable_build_options
    build.use_spmd_partitioning = True
    build.use_shardy_partitioner = b"sdy" in (
        program.encode() if isinstance(program, str) else program
    )
    _compiled.clear()
    with _as_xla_error():
        if isinstance(program, str):
            _copy_propagation_settings(program.partition("\n")[0], build)
            proto = _hlo.hlo_module_from_text(program).as_serialized_hlo_module_proto()
            program = _jax.mlir.hlo_to_stablehlo(proto)
        client = _client(devices)
        chosen = client.devices()[: replicas * partitions]
        _compiled.append(client.compile_and_load(program, chosen, options))
        printing = _hlo.HloPrintOptions()
        printing.print_large_constants = True
        return str(_compiled[0].hlo_modules()[0].to_string(printing))


def _copy_propagation_settings(header: str, build: Any) -> None:
    """These are options of the compile, so the conversion to StableHLO would lose them."""
    for end in ("parameters", "output"):
        name = f"allow_spmd_sharding_propagation_to_{end}"
        if listed := header.partition(f"{name}={{")[2].partition("}")[0]:
            setattr(build, name, [each.strip() == "true" for each in listed.split(",")])


def run_program(arguments: Sequence[Any]) -> list[list[Any]]:
    import numpy as np
    from jaxlib import _jax, xla_client

    (executable,) = _compiled
    devices = executable.local_devices()
    everywhere = _jax.GSPMDSharding(devices, xla_client.HloSharding.replicate())

    def placed(array: Any, sharding: Any) -> Any:
        counts, tiles = _tiling(sharding, array.ndim, len(devices))
        dims = [-(-size // count) for size, count in zip(array.shape, counts, strict=True)]
        shards = [np.zeros(dims, array.dtype) for _ in tiles]  # an uneven tile is padded
        for shard, tile in zip(shards, tiles, strict=True):
            part = array[_slices(tile, dims)]
            shard[_slices([0] * len(dims), part.shape)] = part
        kind = SimpleNamespace(shape=tuple(dims), dtype=array.dtype, weak_type=False)
        return _jax.batched_device_put(kind, everywhere, shards, devices, enable_x64=True)

    def joined(buffers: Sequence[Any], sharding: Any) -> list[Any]:
        shards = [each._single_device_array_to_np_array_did_copy()[0] for each in buffers]
        dims = shards[0].shape
        counts, tiles = _tiling(sharding, len(dims), len(devices))
        copies: list[Any] = []
        for device, (shard, tile) in enumerate(zip(shards, tiles, strict=True)):
            if (copy := tiles[:device].count(tile)) == len(copies):
                copies.append(np.zeros(np.multiply(dims, counts).astype(int), shard.dtype))
            copies[copy][_slices(tile, dims)] = shard
        return copies

    with _as_xla_error():
        inputs = executable.get_parameter_shardings() or [None] * len(arguments)
        results = executable.execute_sharded(list(map(placed, arguments, inputs)))
        buffers = results.disassemble_into_single_device_arrays()
        return list(
            map(joined, buffers, executable.get_output_shardings() or [None] * len(buffers))
        )


def _tiling(sharding: Any, rank: int, devices: int) -> tuple[list[int], list[tuple[int, ...]]]:
    """How many tiles each dimension has, and the index of each device's tile."""
    from jaxlib import xla_client

    sharding = sharding and xla_client.HloSharding.from_proto(sharding)
    if sharding is None or not sharding.is_tiled():
        return [1] * rank, [(0,) * rank] * devices
    counts = list(sharding.tile_assignment_dimensions())
    indices = product(*map(range, counts))
    tiles = dict(zip(sharding.tile_assignment_devices(), indices, strict=True))
    return counts[:rank], [tiles[device % len(tiles)][:rank] for device in range(devices)]


def _slices(tile: Sequence[int], dims: Sequence[int]) -> tuple[Any, ...]:
    """An index that gives an array, also at rank 0."""
    return *(slice(i * size, (i + 1) * size) for i, size in zip(tile, dims, strict=True)), ...
