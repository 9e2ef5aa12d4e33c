"""Steps through the SPMD partitioner, one global instruction at a time.

Operands go first. A step adds what XLA made for one device, and leaves the global value to its
users as an `SPMDShardToFullShape` of the shard. That adapter goes with its last user. The module
keeps its global signature until the last step, so each step computes what the one before did.
"""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from hloviz_core.analysis.devices import is_partitioned_since
from hloviz_core.cost.aliasing import argument_path
from hloviz_core.errors import HloError
from hloviz_core.ir import Attributes, Computation, Instruction, Module, Shape
from hloviz_core.ir.sharding import parse_sharding
from hloviz_core.ir.typed import PARSERS
from hloviz_core.match.correspondence import Correspondence, Place
from hloviz_core.match.pair import signature_pairs
from hloviz_core.match.shards import (
    REPLICATED,
    TO_FULL,
    TO_SHARD,
    find_shards,
    is_shard,
)
from hloviz_core.match.values import MAX_DEPTH, has_sound_plumbing
from hloviz_core.split.describe_shards import PartitioningDescriber
from hloviz_core.split.editing import needed, spare_name, sweep, with_callees
from hloviz_core.split.log import Description, StepLog
from hloviz_core.split.patcher import ModulePatcher
from hloviz_core.split.renaming import rename_only

_GROUP = 8  # of trivial instructions, in one step


def is_partitioning(module: Module, target: Module) -> bool:
    """Whether `target` is what one device runs of `module`."""
    whole, local = module.entry, target.entry
    if len(whole.parameters) != len(local.parameters) or module.is_fragment or target.is_fragment:
        return False
    if not is_partitioned_since(target, whole.name, [*whole.parameters, whole.root]):
        return False
    if not all(map(_is_sound, (*module.computations.values(), *target.computations.values()))):
        return False
    ends = signature_pairs(whole, local)
    return all(is_shard(new.shape, old.shape, _sharding(old)) for old, new in ends)


def _is_sound(computation: Computation) -> bool:
    """Whether its tuples, shardings and replica groups can be relied on."""
    try:
        for each in computation:
            for key in filter(each.attributes.__contains__, ("sharding", "replica_groups")):
                PARSERS[key](each.attributes[key])
    except HloError:  # the reader lets a wrong count of devices pass, as XLA's does
        return False
    return has_sound_plumbing(computation)


def partition(log: StepLog, target: Module) -> Module:
    """Makes the steps. Returns `target` with the global signature, which they lead towards."""
    module = log.module
    _free_names(log, target)
    attributes = module.header.attributes.updated({"num_partitions": target.num_partitions})
    log.editor.set_module_header(module.header._replace(attributes=attributes))
    whole = module.entry.copy()
    job = _Partitioning(log, target, ModulePatcher(log, target), {whole.name: target.entry.name})
    _ComputationPartitioner(job, module.entry, target.entry, {}, depth=0).run()
    rename_only(log, job.computations, {})

    local = target.entry
    parameters = list(zip(whole.parameters, local.parameters, strict=True))
    body = {old.name: old for old, _ in reversed(parameters)} | local.instructions
    body |= {new.name: _adapter(new.name, new.shape, old.name) for old, new in parameters}
    root = module.entry.root
    if root.opcode != "parameter":
        body[root.name] = _adapter(root.name, root.shape, local.header.root, _sharding(whole.root))
    halfway = target.copy()
    halfway.header = module.header
    halfway.computations[local.name] = Computation(
        local.name, body, local.header._replace(root=root.name)
    )
    return halfway


def _free_names(log: StepLog, target: Module) -> None:
    """Renames the instructions whose names the target has, since both will stand side by side."""
    module = log.module
    callees = (i.callees for _, i in module.walk() if i.facts.control_flow)
    homes = {module.header.entry}.union(*callees) & module.computations.keys()
    wanted = {each.name for _, each in target.walk()}
    names = {}
    for home in sorted(homes):
        present = module.computations[home].instructions
        if clashes := wanted & present.keys():
            names[home] = {name: spare_name(name, present, wanted) for name in sorted(clashes)}
    rename_only(log, {}, names)


def _sharding(instruction: Instruction) -> str:
    return instruction.attributes.get("sharding", REPLICATED)


def _adapter(name: str, shape: Shape, operand: str, joined_by: str | None = None) -> Instruction:
    """Cuts a global value by its own sharding, or joins shards by the one that is given."""
    attributes = {
        "custom_call_target": TO_FULL if joined_by else TO_SHARD,
        "sharding": joined_by or "{manual}",
    }
    return Instruction(name, "custom-call", shape, (operand,), Attributes(attributes))


def _joined(whole: Instruction, shard: str, sharding: str) -> Instruction:
    adapter = _adapter(whole.name, whole.shape, shard, sharding)
    return adapter.with_attributes({"metadata": whole.attributes.get("metadata")})


class _Partitioning(NamedTuple):
    log: StepLog
    target: Module
    patcher: ModulePatcher
    computations: dict[str, str]  # from a global name to the partitioned one


class _ComputationPartitioner:
    """Partitions one computation in place."""

    def __init__(
        self,
        job: _Partitioning,
        home: Computation,
        local: Computation,
        stated: dict[str, str],
        depth: int,
    ) -> None:
        self._job, self._log, self._depth = job, job.log, depth
        self._home, self._whole, self._local = home, home.copy(), local
        self._map = find_shards(self._whole, local, stated)
        self._origins = {core: name for name, core in self._map.cores.items()}
        self._group: list[Instruction] = []  # done, and yet to be made a step
        self._made: dict[str, str] = {}  # since the last step, each with its global instruction

    def run(self) -> None:
        whole, shards = self._whole, self._map.shards
        for each in whole.parameters if not self._depth else ():
            shard = self._local.parameters[each.parameter_number]
            self._put(_adapter(shard.name, shard.shape, each.name), each)
            self._add_to_group(each)
        self._end_group()
        for each in _elements_first(whole):
            if each.opcode == "parameter" or each.name not in self._home:
                continue
            if each is whole.root:
                self._partition(each, self._local.header.root)
            elif each.name in shards and not _is_constant(whole, each):
                self._partition(each, shards[each.name])
        if self._depth and whole.root.opcode == "parameter":
            self._partition(whole.root, self._local.header.root)
        self._end_group()

    def _partition(self, each: Instruction, shard: str) -> None:
        home, local = self._home, self._local
        names = needed([shard], lambda name: local[name].predecessors, home)
        is_trivial = self._is_trivial(each, names)
        if not is_trivial or (self._group and _is_element(self._group[0]) != _is_element(each)):
            self._end_group()
        editor = self._log.editor
        callees: list[_ComputationPartitioner] = []
        for new in map(local.__getitem__, names):
            if self._origins.get(new.name) == each.name and (callees := self._enter(each, new)):
                new = with_callees(new, dict(zip(new.callees, each.callees, strict=True)))
            else:
                self._job.patcher.install(new.callees)
            self._put(new, each)
        loose = [*home[each.name].predecessors, each.name]
        if each.opcode != "parameter":
            editor.put(home.name, _joined(each, shard, self._map.shardings[each.name]))
        if self._depth and each is self._whole.root:
            loose.append(home.header.root)
            editor.set_root(home.name, shard)
        gone = sweep(editor, home, [n for n in loose if n not in local], keep=local)
        self._job.patcher.sweep([c for old in (each, *gone) for c in old.callees])
        if is_trivial:
            self._add_to_group(each)
        else:
            describer = PartitioningDescriber(self._map, each, self._made, self._log.mesh)
            self._end_step(describer.describe(), each)
        for callee in callees:
            callee.run()

    def _is_trivial(self, each: Instruction, names: Iterable[str]) -> bool:
        """Whether every device just does what the global instruction did."""
        made = [self._local[name] for name in names]
        core = [new for new in made if not _is_constant(self._local, new)]
        if len(core) != 1 or core[0].facts.collective or core[0].facts.control_flow:
            return False
        is_whole = prod(parse_sharding(self._map.shardings[each.name]).tiles) == 1
        is_plain = core[0].opcode == each.opcode != "tuple" and core[0].shape == each.shape
        is_cheap = each.facts.family in ("elementwise", "data movement", "input")
        return _is_element(each) or (is_whole and is_plain and is_cheap)

    def _enter(self, caller: Instruction, core: Instruction) -> list["_ComputationPartitioner"]:
        """Makes the callees of a loop, call or conditional take and return shards."""
        module, job = self._log.module, self._job
        if not caller.facts.control_flow or len(caller.callees) != len(core.callees):
            return []
        sharding, plans = self._map.shardings[caller.name], []
        for position, (old, new) in enumerate(zip(caller.callees, core.callees, strict=True)):
            home, local = module.computations.get(old), job.target.computations.get(new)
            if home is None or local is None or len(home.parameters) != len(local.parameters):
                return []
            is_loop, is_test = caller.opcode == "while", caller.opcode == "while" and not position
            stated = {p.name: sharding if is_loop else _sharding(p) for p in home.parameters}
            stated[home.header.root] = _sharding(home.root) if is_test else sharding
            ends = signature_pairs(home, local)
            is_shared = len(module.callers(old)) > 1 or caller.callees.count(old) > 1
            if is_shared or not all(is_shard(b.shape, a.shape, stated[a.name]) for a, b in ends):
                return []
            plans.append((home, local, stated))
        if self._depth > MAX_DEPTH:
            return []
        bodies = [_ComputationPartitioner(job, *plan, self._depth + 1) for plan in plans]
        for body in bodies:
            body._take_shards()
        return bodies

    def _take_shards(self) -> None:
        home, local, editor = self._home, self._local, self._log.editor
        self._job.computations[home.name] = local.name
        shardings = self._map.shardings
        for old, new in zip(self._whole.parameters, local.parameters, strict=True):
            editor.put(home.name, new, home.ranks[old.name])
            editor.put(home.name, _joined(old, new.name, shardings[old.name]))
        root = home.root
        name = spare_name(root.name, home, local, suffix="shard")
        editor.put(home.name, root.with_attributes({"sharding": shardings[root.name]}))
        editor.put(home.name, _adapter(name, local.root.shape, root.name), home.ranks[root.name])
        editor.set_root(home.name, name)

    def _put(self, new: Instruction, whole: Instruction) -> None:
        self._log.editor.put(self._home.name, new, self._whole.ranks[whole.name])
        self._made[new.name] = whole.name

    def _add_to_group(self, each: Instruction) -> None:
        self._group.append(each)
        if len(self._group) == _GROUP:
            self._end_group()

    def _end_group(self) -> None:
        if not self._group:
            return
        group, self._group = self._group, []
        listed = ", ".join(each.name for each in group)
        if group[0].opcode == "parameter":
            paths = ", ".join(map(argument_path, group))
            rule, reason = "partition parameters", f"each device takes its shard of {paths}"
        elif _is_element(group[0]):
            rule, reason = "partition tuple elements", f"each device reads its shard of {listed}"
        else:
            rule, reason = "partition unsplit values", f"each device computes all of {listed}"
        self._end_step(Description(rule, reason, bookkeeping=True), group[0])

    def _end_step(self, description: Description, subject: Instruction) -> None:
        home, delta = self._home.name, self._log.editor.delta()
        touched = {n for e in delta.edits if e.computation == home for n in e.before.instructions}
        resharded, rewritten = {}, {}
        for name, whole in self._made.items():
            if (origin := self._origins.get(name, "")) in touched or origin in self._home:
                resharded[Place(home, name)] = Place(home, origin)
            else:
                rewritten[Place(home, name)] = Place(home, whole)
        for edit in delta.edits:  # reducers, and the ends of a loop's body
            for name in edit.added if edit.computation != home else ():
                rewritten[Place(edit.computation, name)] = Place(home, subject.name)
        self._made = {}
        links = Correspondence(resharded=resharded, rewritten=rewritten)
        self._log.end_step(description, Place(home, subject.name), links, delta)


def _is_element(each: Instruction) -> bool:
    return each.opcode in ("get-tuple-element", "parameter")


def _is_constant(home: Computation, each: Instruction) -> bool:
    """Whether it is a constant or a broadcast of one. Those go with their users."""
    operands = (home[name].opcode for name in each.operands)
    return each.opcode == "constant" or (each.opcode, *operands) == ("broadcast", "constant")


def _elements_first(computation: Computation) -> list[Instruction]:
    """In order, but with the elements of a tuple right after it."""
    places: dict[str, int] = {}
    for place, each in enumerate(computation):
        is_element = each.opcode == "get-tuple-element" and not each.control_predecessors
        places[each.name] = places[each.operands[0]] if is_element else place
    return sorted(computation, key=lambda each: places[each.name])
