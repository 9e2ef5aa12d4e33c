"""Turns what a user gives as `inputs` into the arguments of a module."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hloviz.api.inputs import Input
from hloviz.api.pytrees import flatten, is_leaf
from hloviz_core.analysis.devices import device_counts
from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.history.execution import Execution
from hloviz_core.history.timeline import History
from hloviz_core.interpret.arrays import Array, dtype_of, element_type_of, fits_dims
from hloviz_core.interpret.budget import DEFAULT_BUDGET, Budget
from hloviz_core.interpret.inputs import arguments_from, bind, is_global_of, is_of_kind, typed
from hloviz_core.interpret.npz import read_npz
from hloviz_core.interpret.shards import leaf_shardings
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.ir import Module, Shape
from hloviz_core.ir.sharding import Sharding
from hloviz_core.progress import Progress, no_progress

_LISTED = 40  # rows of each side in a refusal


class _Wanted(NamedTuple):
    """One array that the entry takes."""

    name: str
    path: str  # in the user's arguments, as JAX recorded it: `model['layers'][0]`
    shape: Shape
    sharding: Sharding | None


class _Offered(NamedTuple):
    """One array or number that the user gave."""

    path: str
    value: Any


def bound_inputs(
    source: Input, last: Module, inputs: object, budget: Budget, progress: Progress = no_progress
) -> tuple[Execution, History | None]:
    """Prepares to run the target's last module, and gives its history if that can run too.

    Inputs are those of the program as written. Where they fit only the last module, as the
    shards of each device do, that one runs alone.
    """
    inputs = source.kept_inputs if inputs is None else loaded(inputs, budget)
    has_own_counts = source.num_partitions or source.replica_count
    misfit = None
    if (source.dump or source.timeline) and not has_own_counts:
        try:
            history = source.history()
            first = history.source.initial
            arrays = None if inputs is None else fitting_arguments(inputs, first)
            return Execution.of(history, arrays, budget, progress), history
        except HloError as error:
            misfit = error
    parameters, given = last.entry.parameters, None
    try:
        if inputs is not None:
            given = arguments_from(fitting_arguments(inputs, last), parameters)
    except HloError as error:
        raise misfit or error from None
    return Execution(GlobalSignature.of(last), given, budget, progress), None


def loaded(inputs: object, budget: Budget = DEFAULT_BUDGET) -> object:
    """Reads the inputs, where they are the path of an .npz file."""
    return read_npz(Path(inputs), budget) if isinstance(inputs, str | PathLike) else inputs


def fitting_arguments(inputs: object, module: Module) -> dict[str, Array]:
    """Like `arguments_for`, but it also refuses arrays of the wrong dimensions."""
    arrays, parameters = arguments_for(inputs, module), module.entry.parameters
    if plain := {name: array for name, array in arrays.items() if "/" not in name}:
        bind(parameters, arguments_from(plain, parameters), device_counts(module).total)
    return arrays


def arguments_for(inputs: object, module: Module) -> dict[str, Array]:
    """The arrays in `inputs`, under the names of the module's parameters and in their types.

    `inputs` is the path of an .npz file, a mapping by parameter name or pytree path, or the
    function's arguments in order, as pytrees. Leaves that jit dropped are left out. Keys of the
    form `computation/name`, by which a witness sets values in mid-module, are passed on.
    """
    inputs, wanted = loaded(inputs), _wanted(module)
    pins: dict[str, Array] = {}
    if isinstance(inputs, Mapping):
        inputs, pins = _without_pins(inputs, wanted)
        if pins and not inputs:
            return pins
        values = _by_key(inputs, wanted, module)
    else:
        values = _by_position(inputs, wanted, module)
    pairs = zip(wanted, values, strict=True)
    return {each.name: typed(each.name, each.shape, value) for each, value in pairs} | pins


def _wanted(module: Module) -> list[_Wanted]:
    return [
        _Wanted(name, "" if p.shape.is_tuple else p.metadata.get("op_name", ""), shape, sharding)
        for p in module.entry.parameters
        for (name, shape), sharding in zip(
            p.shape.named_leaves(p.name).items(), leaf_shardings(p.shape, p.sharding), strict=True
        )
        if shape.is_array
    ]


def _without_pins(
    inputs: Mapping[Any, Any], wanted: Sequence[_Wanted]
) -> tuple[Mapping[Any, Any], dict[str, Array]]:
    """Splits off the values for mid-module: keys with a slash that are no parameter's path."""
    pins = {key: x for key, x in inputs.items() if isinstance(key, str) and "/" in key}
    if any(each.path and _likeness(each, key) for key in pins for each in wanted):
        return inputs, {}
    rest = {key: x for key, x in inputs.items() if key not in pins}
    return rest, {key: np.asarray(x) for key, x in pins.items()}


def _by_key(inputs: Mapping[Any, Any], wanted: Sequence[_Wanted], module: Module) -> list[Any]:
    named = {str(key).removeprefix("%"): value for key, value in inputs.items()}
    if all(each.name in named for each in wanted):
        return [_single(named[each.name]) for each in wanted]
    numbered = [f"arr_{number}" for number in range(len(named))]
    if named and named.keys() == set(numbered):
        return _in_order([_Offered(key, named[key]) for key in numbered], wanted, module)
    offered = [
        _Offered(key + path, leaf)
        for key, tree in named.items()
        for path, leaf in ([("", tree)] if _is_numbers(tree) else flatten(tree))
    ]
    by_last_word: dict[str, list[_Offered]] = {}
    for leaf in offered:
        for word in {*_words(leaf.path)[-1:], _plain(leaf.path)}:
            by_last_word.setdefault(word, []).append(leaf)
    chosen: dict[str, Any] = {}
    for each in wanted:
        keys = {*_words(each.path)[-1:], _plain(each.name), _plain(_stem(each.name))}
        near = {leaf.path: leaf for key in keys for leaf in by_last_word.get(key, ())}.values()
        scores = [(_likeness(each, leaf.path), _fits(each, leaf, module)) for leaf in near]
        best = [leaf for leaf, score in zip(near, scores, strict=True) if score == max(scores)]
        if not near or not max(scores)[0]:
            if not any(other.path for other in wanted) and _is_whole_argument(inputs):
                return _by_position([inputs], wanted, module)
            hint = did_you_mean(each.path or each.name, (leaf.path for leaf in offered))
            raise _refusal(f"no array is given for {each.name}.{hint}", wanted, offered)
        if len(best) > 1 or best[0].path in chosen:
            raise _refusal(f"it is not clear which array is {each.name}.", wanted, offered)
        chosen[best[0].path] = best[0].value
    return list(chosen.values())


def _is_whole_argument(inputs: Mapping[Any, Any]) -> bool:
    """Whether a mapping is itself a nested pytree, and no list of parameters by name."""
    return any(isinstance(value, Mapping) for value in inputs.values())


def _by_position(inputs: object, wanted: Sequence[_Wanted], module: Module) -> list[Any]:
    offered = [_Offered(*each) for each in flatten(inputs)]
    if not isinstance(inputs, list | tuple):
        if not offered:
            raise HloError(
                "expected the inputs as arrays, pytrees of them, or the path of an .npz file, "
                f"but got a {type(inputs).__name__}"
            )
    elif len(with_lists := _with_lists_as_arrays(inputs, "")) == len(wanted):
        as_arrays = [_Offered(*each) for each in with_lists]
        if len(offered) != len(wanted) or all(map(_fits, wanted, as_arrays, repeat(module))):
            offered = as_arrays
    return _in_order(offered, wanted, module)


def _with_lists_as_arrays(tree: Sequence[Any], path: str) -> list[tuple[str, Any]]:
    found = []
    for index, item in enumerate(tree):
        if _is_numbers(item):
            found.append((f"{path}[{index}]", item))
        elif type(item) in (list, tuple):
            found += _with_lists_as_arrays(item, f"{path}[{index}]")
        else:
            found += [(f"{path}[{index}]{rest}", leaf) for rest, leaf in flatten(item)]
    return found


def _in_order(offered: Sequence[_Offered], wanted: Sequence[_Wanted], module: Module) -> list[Any]:
    """Leaves out what jit dropped, where paths, shapes and types allow only one way to."""
    if len(offered) == len(wanted):
        return [leaf.value for leaf in offered]

    def is_candidate(each: _Wanted, leaf: _Offered) -> bool:
        inner, words = _words(each.path)[1:], _words(leaf.path)
        is_named = not leaf.path.startswith("arr_")
        return _fits(each, leaf, module) and not (is_named and not _ends_with(words, inner))

    def has_its_type(each: _Wanted, leaf: _Offered) -> bool:
        dtype = getattr(leaf.value, "dtype", None)
        is_default = dtype is None or dtype in (np.int64, np.float64, np.complex128)
        is_exact = is_default or dtype == dtype_of(each.shape.element_type)
        return is_exact and is_candidate(each, leaf)

    for test in (has_its_type, is_candidate):
        if (earliest := _earliest(wanted, offered, test)) is None:
            continue
        latest = (_earliest(wanted[::-1], offered[::-1], test) or [])[::-1]
        for each, one, other in zip(wanted, earliest, latest, strict=True):
            if one is not other:
                cause = f"{each.name} could be {one.path} or {other.path}."
                raise _refusal(cause, wanted, offered)
        return [leaf.value for leaf in earliest]
    cause = f"the module takes {len(wanted)} arrays, but gets {len(offered)}"
    unfit = ", and their shapes do not show which jit dropped" * (len(offered) > len(wanted))
    raise _refusal(f"{cause}{unfit}.", wanted, offered)


def _earliest(
    wanted: Sequence[_Wanted],
    offered: Sequence[_Offered],
    test: Callable[[_Wanted, _Offered], bool],
) -> list[_Offered] | None:
    """For each wanted array in turn, the first of the leaves that remain which passes the test."""
    remaining, found = iter(offered), []
    for each in wanted:
        if (leaf := next((leaf for leaf in remaining if test(each, leaf)), None)) is None:
            return None
        found.append(leaf)
    return found


def _fits(each: _Wanted, leaf: _Offered, module: Module) -> bool:
    """Whether its dimensions and its kind of number suit the parameter."""
    value = leaf.value if hasattr(leaf.value, "dtype") else np.asarray(leaf.value, object)
    dims, devices = tuple(value.shape), module.num_partitions * module.replica_count
    own = (
        dims[1:] if devices > 1 and dims[:1] == (devices,) and len(dims) > each.shape.rank else dims
    )
    is_shaped = fits_dims(own, each.shape) or is_global_of(dims, each.shape, each.sharding)
    return is_shaped and is_of_kind(leaf.value, each.shape)


def _likeness(each: _Wanted, path: str) -> int:
    """How surely a path names the parameter, from 0 for not at all."""
    words, own = _words(path), _words(each.path)
    if path == each.name:
        return 4
    if (own and words == own) or _plain(path) == _plain(_stem(each.name)):
        return 3
    if len(own) > 1 and words == own[1:]:
        return 2  # the argument's own name is left out
    return int(bool(own and words) and (_ends_with(own, words) or _ends_with(words, own)))


def _words(path: str) -> list[str]:
    return re.findall(r"\w+", path)


def _ends_with(words: list[str], ending: list[str]) -> bool:
    return not ending or words[-len(ending) :] == ending


def _plain(path: str) -> str:
    """As XLA spells a path in a parameter's name."""
    return re.sub(r"\W", "_", path)


def _stem(name: str) -> str:
    return re.sub(r"\.\d+$", "", name)


def _is_numbers(value: object) -> bool:
    """Whether it is a list of Python's numbers, or of such lists."""
    return isinstance(value, list) and all(
        isinstance(each, int | float | complex) or _is_numbers(each) for each in value
    )


def _single(value: Any) -> Any:
    return flatten(value)[0][1] if is_leaf(value) else value


def _refusal(cause: str, wanted: Sequence[_Wanted], offered: Sequence[_Offered]) -> HloError:
    def described(value: Any) -> str:
        array = value if hasattr(value, "dtype") else np.asarray(value)
        return f"{element_type_of(array.dtype)}[{','.join(map(str, array.shape))}]"

    def rows(lines: list[str]) -> str:
        more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
        return "".join(f"\n  {line}" for line in [*lines[:_LISTED], *more] or ["nothing"])

    takes = [f"{w.name} {w.shape.without_layout} {w.path}".rstrip() for w in wanted]
    gets = [f"{leaf.path or 'one array'} {described(leaf.value)}" for leaf in offered]
    return HloError(
        f"{cause} Name each array by its parameter or its path.\n"
        f"The module takes:{rows(takes)}\nThe inputs hold:{rows(gets)}"
    )
