"""Compiles a JAX function with every pass dumped. No other file imports JAX."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hloviz.api.arguments import arguments_for
from hloviz.api.timeline import Timeline
from hloviz_core.dump import Dump
from hloviz_core.dump.xla_flags import EVERY_PASS
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from hloviz_core.interpret.arrays import Array
from hloviz_core.interpret.budget import DEFAULT_BUDGET
from hloviz_core.ir import Module

# They undo whatever XLA_FLAGS says about dumping less.
_UNFILTERED = {
    "xla_enable_dumping": True,
    "xla_dump_hlo_module_re": "",
    "xla_dump_hlo_pipeline_re": "",
    "xla_dump_max_hlo_modules": -1,
}


def capture(jitted: Any, /, *args: Any, **kwargs: Any) -> Timeline:
    """Compiles a jitted function for these arguments, and returns XLA's steps.

    The function is not run. The timeline keeps a copy of the arguments as the inputs of `bisect`,
    `first_nan` and the explorer. A `Lowered` is taken too, with its dynamic arguments or with none.
    """
    if find_spec("jax") is None:
        raise HloError("capture compiles with JAX. Install it with pip install jax")
    lowered = _lower(jitted, args, kwargs)
    with TemporaryDirectory(prefix="hloviz-") as directory:
        compiled, failure = _compile(lowered, directory)
        if not any(Path(directory).rglob("*before_optimizations*")):
            raise HloError(failure or "XLA dumped nothing: this backend may ignore the dump flags")
        dump = Dump(directory, copy=True)
    # An autotuner compiles further modules, after XLA has numbered this one.
    first = min(dump.modules, key=lambda each: each.snapshots[0].name.module_id)
    source = DumpSource(dump, first.name)
    inputs = None
    if failure:
        source.warnings.append(failure)
    elif args or kwargs:
        try:
            inputs = _copies(_used_leaves(jitted, compiled, args, kwargs), source.initial)
        except HloError as error:
            source.warnings.append(f"the arguments are not kept: {error}")
    timeline = Timeline(History(source), inputs)
    timeline._donated = () if failure else _donated_numbers(compiled)
    return timeline


def _donated_numbers(compiled: Any) -> tuple[int, ...]:
    """The parameters that the user donated, with those that JAX does not tell XLA of."""
    used = _not_dropped(compiled, compiled.args_info)
    return tuple(number for number, leaf in enumerate(used) if leaf.donated)


def _lower(jitted: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    import jax

    if isinstance(jitted, jax.stages.Lowered):
        return jitted
    if isinstance(jitted, jax.stages.Traced):
        return jitted.lower()
    if isinstance(jitted, jax.stages.Compiled):
        raise HloError(
            "a Compiled cannot be compiled again. Give capture the jitted function or its "
            "Lowered, or read the final module with hloviz.parse"
        )
    if not callable(jitted):
        kind = type(jitted).__name__
        raise HloError(f"expected a jitted function or a Lowered, but got a value of type {kind}")
    return (jitted if hasattr(jitted, "lower") else jax.jit(jitted)).lower(*args, **kwargs)


def _compile(lowered: Any, directory: str) -> tuple[Any, str | None]:
    """Returns the executable, or else XLA's error, since the passes up to it are of use."""
    import jax
    from jax._src.config import persistent_cache_min_compile_time_secs

    # The next capture would find this compile in JAX's cache on disk, and dump nothing.
    with persistent_cache_min_compile_time_secs(math.inf):
        try:
            compiled = lowered.compile({"xla_dump_to": directory, **EVERY_PASS, **_UNFILTERED})
        except jax.errors.JaxRuntimeError as error:
            return None, f"XLA could not compile the function: {error}"
    return getattr(compiled, "compiled", compiled), None  # as Flax wraps it


def _used_leaves(
    jitted: Any, compiled: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
    """The arrays that the module takes: the leaves that are neither static nor dropped by jit."""
    expected_args, expected_kwargs = compiled.args_info
    if len(args) > len(expected_args):
        static = getattr(getattr(jitted, "_jit_info", None), "static_argnums", ())
        places = {number % len(args) for number in static if number < len(args)}
        args = [each for place, each in enumerate(args) if place not in places]
    dynamic = tuple(args), {key: kwargs[key] for key in kwargs if key in expected_kwargs}
    return _not_dropped(compiled, dynamic)


def _not_dropped(compiled: Any, tree: Any) -> list[Any]:
    """Of a tree with a leaf for each dynamic argument, the leaves of those that jit kept."""
    import jax

    leaves = jax.tree.leaves(tree)
    if len(leaves) != compiled.in_tree.num_leaves:
        count = compiled.in_tree.num_leaves
        raise HloError(f"the function was lowered for {count} arrays, but there are {len(leaves)}")
    shardings = compiled.in_tree.flatten_up_to(compiled.input_shardings)
    return [leaf for leaf, sharding in zip(leaves, shardings, strict=True) if sharding is not None]


def _copies(leaves: Sequence[Any], module: Module) -> dict[str, Array] | None:
    """Copies them to the host, so that the user may go on to donate or change them."""
    import jax

    if abstract := sum(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves):
        if abstract == len(leaves):
            return None
        raise HloError(f"{abstract} of them have only a shape, so seeded inputs are used")
    if not all(getattr(leaf, "is_fully_addressable", True) for leaf in leaves):
        raise HloError("other processes hold parts of them")
    DEFAULT_BUDGET.check_memory(sum(getattr(leaf, "nbytes", 0) for leaf in leaves), "a copy")
    return {name: array.copy() for name, array in arguments_for(list(leaves), module).items()}
