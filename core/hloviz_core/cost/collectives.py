"""The collectives that a module runs, how often, and which of them repeat work."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import collectives_of
from hloviz_core.analysis.devices import group_mode
from hloviz_core.cost.model import CostModel
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.progress import reporting

_KEEP_THE_DATA = ("bitcast", "convert", "copy", "reshape", "transpose")
_WHATEVER_THE_SHAPE = ("all-gather", "all-reduce", "collective-broadcast", "collective-permute")
_MOST_HOPS = 32
_MOST_LISTED_DEVICES = 1 << 16  # above this, groups are compared as they are written


class CollectiveRun(NamedTuple):
    """One operation between devices, whether it is plain, started and done, or wrapped."""

    computation: Computation
    instruction: Instruction  # the one in the schedule: the collective, its start or its wrapper
    home: Computation  # where the collective itself is written
    collective: Instruction  # with its plain opcode and its result's shape
    runs: int  # a loop whose trip count is unknown counts once

    @property
    def total_bytes(self) -> int:
        return self.runs * self.collective.shape.byte_size


def collective_runs(model: CostModel) -> list[CollectiveRun]:
    """Lists each collective once, callers first."""
    found: dict[tuple[str, str], CollectiveRun] = {}
    for computation in model.computations():
        for op in (
            () if model.is_fused(computation.name) else reporting(computation, model.progress)
        ):
            if not (op.attributes.callees or op.facts.collective or op.opcode.endswith("-start")):
                continue
            for collective, home, stage in collectives_of(model.module, computation, op):
                if stage in ("whole", "start"):
                    run = CollectiveRun(computation, op, home, collective, model.runs(home.name))
                    found.setdefault((home.name, collective.name), run)
    return list(found.values())


def describe_effect(collective: Instruction, axes: tuple[str, ...] | None) -> str:
    """Says how a value is spread over the devices before a collective, and how after it."""
    size = collective.replica_groups.group_size
    over = "+".join(axes or ()) or (f"{size:,} devices" if size else "the devices")
    dimension = next((f"dimension {each}" for each in collective.dimensions), "the value")
    return {
        "all-gather": f"{dimension} is split over {over}, and is needed whole",
        "all-reduce": f"partial results over {over} are needed combined",
        "reduce-scatter": f"partial results over {over} are needed combined, split in {dimension}",
        "all-to-all": f"the split over {over} moves to another dimension",
        "collective-permute": f"shards change places over {over}",
    }.get(collective.opcode, f"data is exchanged over {over}")


def repeats(model: CostModel, runs: list[CollectiveRun]) -> Iterator[tuple[CollectiveRun, str]]:
    """Yields the collectives that send what was sent before, each with a sentence that says so."""
    module = model.module
    first: dict[Hashable, CollectiveRun] = {}
    for run in runs:
        operands = list(_sent(module, run))
        for operand in operands:
            key = run.computation.name, _value(operand), _operation(module, run.collective)
            if (earlier := first.setdefault(key, run)) is not run:
                other = earlier.instruction.name
                yield run, f"sends {operand.name} over the same devices as {other} does"
                break
        else:
            if operands and all(_is_invariant(model, run.computation, each) for each in operands):
                yield run, f"sends {operands[0].name}, which its loop never changes, on every trip"


def _sent(module: Module, run: CollectiveRun) -> Iterator[Instruction]:
    """Yields the operands, traced back through wrappers and what only converts or rearranges."""
    kinds = _KEEP_THE_DATA if run.collective.opcode in _WHATEVER_THE_SHAPE else ("copy",)
    for name in run.collective.operands:
        home, op = run.home, run.home[name]
        for _ in range(_MOST_HOPS):
            if op.opcode == "parameter" and home is not run.computation:
                caller, site = module.callers(home.name)[0]
                if op.parameter_number >= len(site.operands):
                    break
                home, op = caller, caller[site.operands[op.parameter_number]]
            elif len(op.operands) == 1 and _only_does(module, op, kinds):
                op = home[op.operands[0]]
            else:
                break
        if home is run.computation:
            yield op


def _only_does(module: Module, op: Instruction, opcodes: tuple[str, ...]) -> bool:
    return all(each.opcode in (*opcodes, "parameter") for each in module.fused(op) or [op])


def _value(op: Instruction) -> Hashable:
    return (op.operands, op.tuple_index) if op.opcode == "get-tuple-element" else op.name


def _operation(module: Module, collective: Instruction) -> Hashable:
    """What a collective does to an operand, and among which devices."""
    groups = collective.replica_groups
    is_listed = groups.count * (groups.group_size or 1) <= _MOST_LISTED_DEVICES
    reducers = filter(None, map(module.computations.get, collective.callees))
    return (
        collective.opcode,
        group_mode(collective),
        frozenset(groups.groups) if is_listed else collective.attributes["replica_groups"],
        frozenset(collective.source_target_pairs),
        tuple(each.root.opcode for each in reducers),
        collective.opcode in _WHATEVER_THE_SHAPE or collective.dimensions,
    )


def _is_invariant(model: CostModel, body: Computation, op: Instruction) -> bool:
    """Whether it is a slot of a loop's state that the body hands on as it came."""
    if op.opcode != "get-tuple-element" or body.root.opcode != "tuple" or not op.operands:
        return False
    is_repeated = any(
        site.opcode == "while" and model.trips(home.name, site) not in (0, 1)
        for home, site in model.module.callers(body.name)
    )
    following = body.root.operands[op.tuple_index :][:1]
    is_kept = [_value(body[name]) for name in following] == [_value(op)]
    return is_repeated and is_kept and body[op.operands[0]].opcode == "parameter"
