"""Reads the model's own scopes from an `op_name`, without what JAX and TensorFlow add to it."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

LOOP = "while"
RECOMPUTED = "rematted_computation"

_MARK = re.compile(r"[/()\[\]]")
_WRAPPER = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_FUNCTION_WRAPPERS = ("jit", "pjit", "pmap", "xla_computation")
_MACHINERY = re.compile(
    r"body|body_pred|cond|branch_\d+_fun|scan|checkpoint|remat2?|shard_map|(closed|core)_call"
    r"|custom_(jvp|vjp)_call\w*|custom_lin|jvp_call|pjit|jit|main|(Stateful)?PartitionedCall(_\d+)?"
)


class ModelScope(NamedTuple):
    """One part of the path to an operation."""

    name: str
    is_function: bool = False  # a jitted function, which is often one of JAX's own


class OpName(NamedTuple):
    direction: Literal["forward", "backward", ""]  # empty outside any differentiation
    scopes: tuple[ModelScope, ...]  # outermost first; `LOOP` and `RECOMPUTED` are among them
    operation: str

    @property
    def layer(self) -> str:
        """The scopes that the model itself named, as `decoder/attention`."""
        named = (each.name for each in self.scopes if not each.is_function)
        return "/".join(name for name in named if name not in (LOOP, RECOMPUTED))


def split_op_name(op_name: str) -> list[str]:
    """Splits at slashes outside brackets, so that `jvp(a/b)` stays whole."""
    parts, start, depth = [], 0, 0
    for mark in _MARK.finditer(op_name):
        if mark[0] != "/":
            depth = depth + 1 if mark[0] in "([" else max(depth - 1, 0)
        elif depth == 0:
            parts.append(op_name[start : mark.start()])
            start = mark.end()
    return list(filter(None, [*parts, op_name[start:]]))


@lru_cache(maxsize=1 << 14)
def parse_op_name(op_name: str) -> OpName:
    """`jit(f)/transpose(jvp(mlp))/mul` is the operation `mul`, in the backward pass of `mlp`."""
    # XLA joins the names of merged instructions with semicolons.
    *parts, operation = split_op_name(op_name.partition(";")[0]) or [""]
    if parts and parts[0].startswith(tuple(f"{each}(" for each in _FUNCTION_WRAPPERS)):
        del parts[0]  # the whole program
    wrappers: set[str] = set()
    scopes: list[ModelScope] = []
    waiting = [ModelScope(part) for part in reversed(parts)]
    while waiting:
        name, is_function = scope = waiting.pop()
        if wrapped := _WRAPPER.fullmatch(name):
            wrappers.add(wrapped[1])
            is_function = is_function or wrapped[1] in _FUNCTION_WRAPPERS
            waiting += [ModelScope(part, is_function) for part in split_op_name(wrapped[2])[::-1]]
        elif name in ("gradient_tape", "gradients"):  # TensorFlow then repeats the whole path
            wrappers.add("transpose")
            scopes.clear()
        elif not _MACHINERY.fullmatch(name):
            scopes.append(scope)
    if "transpose" in wrappers:
        return OpName("backward", tuple(scopes), operation)
    return OpName("forward" if "jvp" in wrappers else "", tuple(scopes), operation)
