"""Checks of how instructions and computations refer to one another."""

from collections import Counter
from collections.abc import Iterator

from hloviz_core.analysis.asynchronous import start_of
from hloviz_core.analysis.checks.results import entry_faults
from hloviz_core.analysis.shapes.site import signature_of
from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, Computation, Instruction, Module
from hloviz_core.ir.opcodes import async_stage, split_async

Violation = tuple[str, str]  # an instruction's name, and a message


def check_references(module: Module, computation: Computation, op: Instruction) -> None:
    for name in op.predecessors:
        if name not in computation.instructions:
            raise HloError(f"it uses {name}, which {computation.name} does not define")
    for name in op.callees:
        if name not in module.computations and not module.is_fragment:
            raise HloError(f"it calls {name}, which the module does not define")


def _stage(opcode: str) -> tuple[str, str]:
    """Splits an opcode, as `copy-done` into copy and done. XLA reads `dot-done` as `async-done`."""
    family, stage = async_stage(opcode) or (opcode, "")
    return "async" if split_async(opcode) else family, stage


def check_async_operand(module: Module, computation: Computation, op: Instruction) -> None:
    """Checks that a done or an update continues an operation of its own kind."""
    if not async_stage(op.opcode) or op.opcode.endswith("-start") or not op.operands:
        return
    family, _ = _stage(op.opcode)
    source = computation.instructions.get(op.operands[0])
    if source is None or source.opcode == EXTERNAL:
        return
    if family == "async" and source.opcode in ("opt-barrier", "parameter", "while"):
        return
    if family in ("async", "send", "recv") and source.opcode == "get-tuple-element":
        return  # a loop carries it from one iteration to the next
    if family in ("send", "recv"):
        if source.opcode != family:
            raise HloError(f"operand {source.name} should be {family}, but is {source.opcode}")
        if source.channel_id != op.channel_id:
            raise HloError(f"its channel_id differs from that of {source.name}")
    elif _stage(source.opcode) not in ((family, "start"), (family, "update")):
        start = f"{op.opcode.rpartition('-')[0]}-start"
        raise HloError(f"operand {source.name} should be {start}, but is {source.opcode}")
    elif op.opcode == "async-done" and (started := start_of(computation, op)) and started.callees:
        _check_all_bound(op, source, module.computations.get(started.callees[0]))


def _check_all_bound(done: Instruction, last: Instruction, callee: Computation | None) -> None:
    """Checks what the updates bound after the start, which their own shapes cannot show."""
    if callee is None or callee.externals or callee.header.root not in callee:
        return
    if last.opcode.startswith("async") and last.shape.elements:
        bound, signature = last.shape.elements[0].elements, signature_of(callee)
        signature.check_arity(len(bound))
        if last.opcode == "async-update":
            signature.check_call(bound)
            signature.check_result(done.shape)


def computation_faults(computation: Computation) -> Iterator[Violation]:
    if computation.header.root not in computation:
        yield computation.header.root, f"it is the root, but {computation.name} does not define it"
    yield from _parameter_faults(computation)
    yield from _cycles(computation)


def _parameter_faults(computation: Computation) -> Iterator[Violation]:
    parameters = computation.parameters
    may_have_gaps = bool(computation.externals)
    holders: dict[int, str] = {}
    for each in parameters:
        number = each.parameter_number
        if number in holders:
            yield each.name, f"it is parameter {number}, but so is {holders[number]}"
        elif not 0 <= number < len(parameters) and not may_have_gaps:
            last = len(parameters) - 1
            yield each.name, f"it is parameter {number}, but the numbers must run from 0 to {last}"
        holders.setdefault(number, each.name)


def _cycles(computation: Computation) -> Iterator[Violation]:
    """Finds the instructions on a cycle.

    The order puts operands first wherever no cycle prevents it.
    """
    later = set(computation.instructions)
    for each in computation:
        if not later.isdisjoint(each.predecessors):
            link = next(name for name in each.predecessors if name in later)
            yield each.name, f"it depends on itself, through {link}"
        later.remove(each.name)


def module_faults(module: Module) -> Iterator[tuple[str, str, str]]:
    """Yields the faults of the module as a whole, each with its computation's name first."""
    entry = module.computations.get(module.header.entry)
    if entry is None:
        yield module.header.entry, "", "it is the entry, but the module does not define it"
        return
    for message in entry_faults(module):
        yield entry.name, entry.header.root, message
    later = set(module.computations)
    fused: set[str] = set()
    for computation in module.ordered():
        for each in computation.instructions.values():
            for callee in each.attributes.callees:
                if callee in later:
                    yield computation.name, each.name, f"it calls itself, through {callee}"
                if each.opcode == "fusion" and callee in module.computations:
                    fused.add(callee)
        later.remove(computation.name)
    if module.is_fragment:  # the users may be among what is left out
        return
    for computation in module.computations.values():
        for name, message in _unused(computation, computation.name in fused):
            yield computation.name, name, message


def _unused(computation: Computation, is_fused: bool) -> Iterator[Violation]:
    """Finds fused instructions and unfinished asynchronous operations that lack a user."""
    instructions = computation.instructions.values()
    in_flight = [each for each in instructions if _stage(each.opcode)[1] in ("start", "update")]
    if not (is_fused or in_flight):
        return
    used = {name for each in instructions for name in each.operands}
    ends = Counter(
        name for each in instructions if _stage(each.opcode)[1] for name in each.operands
    )
    for each in in_flight:
        if each.name not in used or ends[each.name] > 1:
            yield each.name, f"one user should end it, but {ends[each.name]} do"
    for each in instructions if is_fused else ():
        has_effect = each.facts.side_effect or each.flag("custom_call_has_side_effect")
        if not (each.name in used or each.name == computation.header.root or has_effect):
            yield each.name, "nothing uses it, which XLA refuses in a fusion"
