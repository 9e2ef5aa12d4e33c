"""Pairs the loops and conditionals of two computations, and maps the slots of their states.

Values are numbered through each loop. A slot that the body hands on unchanged holds the value that
went in, so an instruction has one number whether it stands inside the loop or before it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.match.pair import ComputationPair
from hloviz_core.match.values import Numbering, Numbers, ValueTable, has_sound_plumbing, source

NESTING = ("while", "conditional")
"""The opcodes whose callees are paired through a map of slots."""

_LEAST_SHARED = 0.5  # of the smaller body's instructions, for two loops to be versions of one
_MOST_COMPARED = 900  # pairs of loops; more are paired in their order


@dataclass
class LoopPair:
    """Two versions of a loop. A conditional has no state, and so only `old` and `new`."""

    old: Instruction
    new: Instruction
    slots: dict[int, int] = field(default_factory=dict)  # from a new slot to an old one
    old_state: Sequence[int] = ()  # the value of each slot
    new_state: Sequence[int] = ()
    old_invariant: set[int] = field(default_factory=set)
    new_invariant: set[int] = field(default_factory=set)


def similar_callers(
    before: Module, olds: Sequence[Instruction], after: Module, news: Sequence[Instruction]
) -> dict[str, Instruction]:
    """For each new loop or conditional, the old one whose callees are most like its own."""
    if not olds:
        return {}
    if len(olds) * len(news) > _MOST_COMPARED:
        pairs = zip(olds, news, strict=False)
        return {new.name: old for old, new in pairs if _same_kind(old, new)}
    old_work, scored = [_work(before, old) for old in olds], []
    for j, new in enumerate(news):
        work = _work(after, new)
        for i, old in enumerate(olds):
            shared, sizes = (work & old_work[i]).total(), (work.total(), old_work[i].total())
            is_labelled = old.attributes.get("metadata") == new.attributes.get("metadata")
            is_namesake = old.name == new.name and is_labelled
            if _same_kind(old, new) and (is_namesake or shared >= _LEAST_SHARED * min(sizes)):
                scored.append((-shared / max(*sizes, 1), not is_labelled, not is_namesake, j, i))
    found: dict[str, Instruction] = {}
    taken = set()
    for *_, j, i in sorted(scored):
        if news[j].name not in found and i not in taken:
            found[news[j].name] = olds[i]
            taken.add(i)
    return found


def _same_kind(old: Instruction, new: Instruction) -> bool:
    return (old.opcode, len(old.callees)) == (new.opcode, len(new.callees))


def _work(module: Module, caller: Instruction) -> Counter[Hashable]:
    bodies = (module.computations[name] for name in caller.callees if name in module.computations)
    return Counter(
        (each.opcode, each.shape.dims)
        for body in bodies
        for each in body.instructions.values()
        if each.opcode not in ("tuple", "get-tuple-element", "parameter", "constant", "copy")
    )


def slot_read(home: Computation, name: str) -> int | None:
    """The element of its computation's parameter that this instruction takes out, if any."""
    each = home[name]
    is_read = each.opcode == "get-tuple-element" and home[each.operands[0]].opcode == "parameter"
    return each.tuple_index if is_read else None


class LoopMatcher:
    def __init__(self, before: Module, after: Module, table: ValueTable) -> None:
        self._before, self._after, self._table = before, after, table
        self._old = Numbering(before, table, enters_calls=False)
        self._new = Numbering(after, table, self._old, enters_calls=False)

    def align(
        self,
        before: Computation,
        after: Computation,
        old_argument: int | None = None,
        new_argument: int | None = None,
    ) -> tuple[ComputationPair, list[LoopPair]]:
        """Numbers both and pairs their loops. An argument is the value of the one parameter."""
        olds, news = (
            [e for e in home if e.opcode in NESTING and _is_well_typed(module, home, e)]
            for module, home in ((self._before, before), (self._after, after))
        )
        if (olds or news) and not all(map(has_sound_plumbing, (before, after))):
            olds, news = [], []
        partners = similar_callers(self._before, olds, self._after, news)
        states: dict[str, tuple[list[int], set[int], Sequence[int]]] = {}
        pairs = []

        def old_loop(loop: Instruction, inits: Sequence[int]) -> list[int]:
            states[loop.name] = (*self._state(self._old, before, loop, inits), inits)
            return states[loop.name][0]

        def new_loop(loop: Instruction, inits: Sequence[int]) -> list[int]:
            state, invariant = self._state(self._new, after, loop, inits)
            if (old := partners.get(loop.name)) and old.name in states:
                old_state, old_invariant, old_inits = states[old.name]
                slots = self._map_slots(old, old_inits, loop, inits)
                for slot, was in slots.items():
                    if (slot in invariant) == (was in old_invariant):
                        state[slot] = old_state[was]
                pairs.append(LoopPair(old, loop, slots, old_state, state, old_invariant, invariant))
            return state

        old_values = self._number(self._old, before, old_argument, olds, old_loop)
        new_values = self._number(self._new, after, new_argument, news, new_loop)
        pairs += [
            LoopPair(partners[new.name], new)
            for new in news
            if new.opcode == "conditional" and new.name in partners
        ]
        return ComputationPair(before, after, {}, old_values, new_values), pairs

    def _number(
        self,
        numbering: Numbering,
        computation: Computation,
        argument: int | None,
        loops: Iterable[Instruction],
        of_loop: Callable[[Instruction, Sequence[int]], list[int]],
    ) -> Numbers:
        table, names = self._table, {each.name for each in loops if each.opcode == "while"}

        def number(home: Computation, each: Instruction, numbers: Numbers) -> int:
            if each.opcode == "parameter" and argument:
                return argument
            if each.name in names:
                inits = table.elements.get(numbers.get(each.operands[0], 0), ())
                if len(inits) == len(each.shape.elements):
                    return table.tuple_of(tuple(of_loop(each, inits)))
            value = numbering.structural(home, each, numbers)
            return self._unpacked(value, each.shape) if each.shape.elements else value

        return numbering.assuming(computation, number)

    def _unpacked(self, value: int, shape: Shape) -> int:
        """Gives each element of a tuple a number, so that packing them again gives the tuple's."""
        table = self._table
        if not shape.is_tuple or value in table.elements:
            return value
        parts = enumerate(shape.elements)
        return table.tuple_of(
            tuple(self._unpacked(table.number((value, "#", i)), e) for i, e in parts)
        )

    def _state(
        self, numbering: Numbering, home: Computation, loop: Instruction, inits: Sequence[int]
    ) -> tuple[list[int], set[int]]:
        """Each slot's value, and the slots that never change. Twin slots get one value."""
        body = numbering.module.computations[loop.callee("body")]
        updates = slot_updates(body, len(inits))
        state, invariant = [], set()
        for slot, (init, update) in enumerate(zip(inits, updates, strict=True)):
            is_constant = update and update.opcode == "constant"
            if body.root.opcode == "parameter" or (
                update
                and (
                    slot_read(body, update.name) == slot
                    or (is_constant and numbering.structural(body, update, {}) == init)
                )
            ):
                invariant.add(slot)
                state.append(init)
            else:
                updated_by = update.name if update else slot
                key = numbering is self._old, home.name, loop.name, init, updated_by
                state.append(self._unpacked(self._table.number(key), loop.shape.elements[slot]))
        return state, invariant

    def _map_slots(
        self, old: Instruction, old_inits: Sequence[int], new: Instruction, inits: Sequence[int]
    ) -> dict[int, int]:
        """Pairs slots by what goes in and what updates them. XLA keeps the order of equal ones."""
        old_body = self._before.computations[old.callee("body")]
        new_body = self._after.computations[new.callee("body")]
        if (old.name, old_body.name, len(old_inits)) == (new.name, new_body.name, len(inits)) and (
            old_body.parameters[0].name == new_body.parameters[0].name
        ):
            return {slot: slot for slot in range(len(inits))}
        olds, news = _traits(old, old_body, old_inits), _traits(new, new_body, inits)
        slots: dict[int, int] = {}
        for wanted in (slice(0, 3), slice(0, 2), slice(1, 3)):
            free = defaultdict(list)
            for slot in sorted(set(range(len(olds))).difference(slots.values()), reverse=True):
                free[olds[slot][wanted]].append(slot)
            for slot, traits in enumerate(news):
                if slot not in slots and (equals := free.get(traits[wanted])):
                    slots[slot] = equals.pop()
        return dict(sorted(slots.items()))


def _is_well_typed(module: Module, home: Computation, each: Instruction) -> bool:
    """Whether it is a loop over a tuple, or a conditional, whose callees and operands fit it."""
    if each.opcode not in NESTING or not module.computations.keys() >= set(each.callees):
        return False
    callees = [module.computations[name] for name in each.callees]
    operands = [home[name].shape for name in each.operands]
    if each.opcode == "while":
        if not each.shape.is_tuple or (len(operands), len(callees)) != (1, 2):
            return False
        results, arguments = [*operands, callees[1].root.shape], operands * 2
    else:
        results, arguments = [callee.root.shape for callee in callees], operands[1:]
    taken = [parameter.shape for callee in callees for parameter in callee.parameters]
    return (
        all(len(callee.parameters) == 1 for callee in callees)
        and all(map(has_sound_plumbing, callees))
        and len(taken) == len(arguments)
        and all(map(Shape.compatible, taken, arguments))
        and all(map(each.shape.compatible, results))
    )


def slot_updates(body: Computation, count: int) -> Sequence[Instruction | None]:
    """What the body returns in each slot."""
    root = source(body, body.header.root)
    if root.opcode != "tuple" or len(root.operands) != count:
        return [None] * count
    return [source(body, name) for name in root.operands]


def _traits(
    loop: Instruction, body: Computation, inits: Iterable[int]
) -> list[tuple[int, str, Hashable]]:
    """Lists each slot's first value, its shape, and the operation that updates it."""
    shapes = loop.shape.elements
    return [
        (init, shape.without_layout, update and (update.opcode, update.metadata.get("op_name")))
        for init, shape, update in zip(inits, shapes, slot_updates(body, len(shapes)), strict=True)
    ]
