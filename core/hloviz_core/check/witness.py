"""Puts a finding into words."""

from collections.abc import Iterator

import numpy as np

from hloviz_core.check.region import Node
from hloviz_core.check.reproduction import case_of
from hloviz_core.check.search import Finding
from hloviz_core.check.verdict import Verdict, Witness
from hloviz_core.check.widening import Result
from hloviz_core.interpret.arrays import Array, leaves, literal_text, working

_MAX_INPUTS = 8
_MAX_ELEMENTS = 16  # of one input, over all devices
_MAX_MADE = 1 << 22  # elements, of an input that is made only to show its first few


def verdict_of(result: Result) -> Verdict:
    if (finding := result.finding) is None:
        return Verdict(result.status, result.reason)
    witness = _witness(finding, result.excerpt or finding)
    if result.doubt:
        reason = f"{witness.value} differs on inputs that may never occur: {result.doubt}"
        return Verdict("unchecked", reason, witness)
    reason = result.reason or _reason(finding)
    if result.status != "inexact":
        return Verdict(result.status, reason, witness)
    if finding.mismatch.is_sign_of_zero:
        return Verdict("inexact", reason, witness, inexactness="sign of zero")
    is_special = reason.endswith(("inf", "NaN"))
    return Verdict("inexact", reason, witness, None, "inf or NaN" if is_special else "less precise")


def _reason(finding: Finding) -> str:
    status, output, device, column = finding.mismatch
    if status == "differs":
        return f"{output.label} has a wrong value"
    pair = working(np.array([output.before[device, column], output.after[device, column]]))
    if pair.dtype.kind not in "fc":
        cause = "a rounded or undefined number decides it"
    elif np.isnan(pair).any():
        cause = "one version gives NaN"
    elif np.isinf(pair).any():
        cause = "one version gives inf"
    elif finding.mismatch.is_sign_of_zero:
        cause = "a zero changes its sign"
    else:
        cause = "one version loses digits"
    return f"{output.label} is the same on real numbers, but not in floating point: {cause}"


def _witness(finding: Finding, excerpt: Finding) -> Witness:
    _, output, device, column = finding.mismatch
    by_device = tuple(
        (literal_text(before[column, ...]), literal_text(after[column, ...]))
        for before, after in zip(output.before, output.after, strict=True)
    )
    many = len(by_device) > 1
    return Witness(
        value=output.label,
        element=_index(finding.place, output.shape.dims),
        device=device if many else None,
        before=by_device[device][0],
        after=by_device[device][1],
        inputs=_inputs(finding),
        by_device=by_device if many else (),
        case=case_of(finding, excerpt),
    )


def _inputs(finding: Finding) -> tuple[tuple[str, str], ...]:
    """The very elements that it reads, where they are few; else the start of each array."""
    if (reads := finding.reads) is not None and len(reads) <= _MAX_INPUTS:
        return tuple(
            (_element_name(node, place), literal_text(value[0, ...]))
            for node, place, value in reads
        )
    nodes = _reaching(finding)
    shown = [line for node in nodes[:_MAX_INPUTS] for line in _whole(finding, node)]
    if (hidden := len(nodes) - _MAX_INPUTS) > 0:
        shown.append((f"{hidden} more inputs", ""))
    return tuple(shown)


def _reaching(finding: Finding) -> list[Node]:
    """The inputs of the one pair that shows the finding."""
    needed = set(finding.mismatch.output.pair[1:])
    for node in reversed(finding.region.nodes):
        if node in needed:
            needed.update(node.operands)
    return [node for node in finding.region.inputs if node in needed and node.shape.is_array]


def _whole(finding: Finding, node: Node) -> Iterator[tuple[str, str]]:
    if node.shape.size * finding.devices.total > _MAX_MADE:
        yield node.name, f"{node.shape.without_layout} {{…}}"
        return
    arrays = list(leaves(tuple(finding.feed.arrays(node, finding.devices))))
    if all(array is arrays[0] for array in arrays):
        yield node.name, _abridged(arrays[0], _MAX_ELEMENTS)
    elif len(arrays) <= _MAX_INPUTS:
        each = max(2, _MAX_ELEMENTS // len(arrays))
        yield f"{node.name} by device", ", ".join(_abridged(array, each) for array in arrays)
    else:
        device = finding.mismatch.device
        yield f"{node.name} on device {device}", _abridged(arrays[device], _MAX_ELEMENTS)


def _abridged(array: Array, most: int) -> str:
    if array.size <= most:
        return literal_text(array)
    return literal_text(array.reshape(-1)[: min(most, 4)]).removesuffix("}") + ", …}"


def _element_name(node: Node, place: int) -> str:
    index = ",".join(map(str, _index(place, node.shape.dims)))
    return f"{node.name}[{index}]" if index else node.name


def _index(place: int, dims: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(place, dims))) if dims else ()
