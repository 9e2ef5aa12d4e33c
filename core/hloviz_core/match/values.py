"""Value numbering: instructions get the same number where their structure proves them equal."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence, Set
from itertools import repeat

from hloviz_core.analysis.values import passes_through
from hloviz_core.guessing import Budget
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.dimensions import parse_int
from hloviz_core.ir.targets import target_facts
from hloviz_core.ir.walk import reached
from hloviz_core.match.key import Ignore, InstructionKey

# Calls can nest to exponential size, and to any depth. Past these bounds a callee is opaque.
MAX_DEPTH = 40
_MAX_INLINED = 5_000_000
_SHARE_FOR_INLINING = 0.1  # of the budget, which several numberings draw on

_SEEN_THROUGH = frozenset(
    ("async-done", "bitcast", "copy", "copy-done", "copy-start", "custom-call", "get-tuple-element")
)
_TRIVIAL = ("async-start", "call", "constant", "parameter", "tuple")
_UNKNOWN = repeat(-1)

Numbers = dict[str, int]


def has_sound_plumbing(computation: Computation) -> bool:
    """Whether it has no cycle, and its tuples are packed and read as their shapes say.

    The maps of slots and of shards rely on that, and a pass may leave an ill-formed module.
    """
    shapes: dict[str, Shape] = {}
    for name, opcode, shape, operands, attributes, _ in computation:
        if not all(map(shapes.__contains__, operands)):
            return False
        if opcode == "get-tuple-element":
            elements = shapes[operands[0]].elements if len(operands) == 1 else ()
            index = parse_int(attributes.get("index", "-1"))
            if not (0 <= index < len(elements) and elements[index].compatible(shape)):
                return False
        elif opcode == "tuple" and len(operands) != len(shape.elements):
            return False
        shapes[name] = shape
    return True


class Forms:
    """Numbers what an instruction does to its operands, whatever its labels and placement.

    Successive snapshots share most instructions, so keep one for a whole dump.
    """

    def __init__(self) -> None:
        self._key = InstructionKey(Ignore.PLACEMENT)
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[int, int] = {}  # by identity, which is much faster to hash
        self._alive: list[Instruction] = []

    def __call__(self, instruction: Instruction) -> int:
        number = self._known.get(id(instruction))
        if number is None:
            number = self._numbers.setdefault(self._key(instruction), len(self._numbers))
            self._known[id(instruction)] = number
            self._alive.append(instruction)
        return number


class ValueTable:
    """Hands out the numbers, for both modules of a comparison. None of them is 0."""

    def __init__(self, forms: Forms | None = None, budget: Budget | None = None) -> None:
        self.budget = budget or Budget()  # each instruction that is numbered costs 1
        self._numbers: dict[Hashable, int] = {}
        self.elements: dict[int, tuple[int, ...]] = {}  # of each tuple
        self.pending: dict[int, int] = {}  # the result of each asynchronous start
        self._forms = forms or Forms()
        self.form = self._forms.__call__

    def emptied(self) -> ValueTable:
        """A table with the same forms and budget, and no numbers yet."""
        return ValueTable(self._forms, self.budget)

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def tuple_of(self, elements: tuple[int, ...]) -> int:
        number = self.number(elements)
        self.elements[number] = elements
        return number

    def start(self, result: int) -> int:
        number = self.number(("start", result))
        self.pending[number] = result
        return number

    def plumbing(self, instruction: Instruction, operands: tuple[int, ...]) -> int | None:
        """The value of an instruction that only packs, unpacks or copies. None for any other."""
        opcode = instruction.opcode
        if opcode == "tuple":
            return self.tuple_of(operands)
        if opcode == "get-tuple-element":
            elements = self.elements.get(operands[0]) if operands else None
            if elements and 0 <= (index := instruction.tuple_index) < len(elements):
                return elements[index]
        elif opcode in ("copy", "custom-call") and passes_through(instruction):
            return operands[0]
        elif opcode == "copy-start" and operands:
            return self.start(operands[0])
        elif opcode in ("async-done", "copy-done") and operands:
            return self.pending.get(operands[0])
        return None

    def boundary(self, call: Instruction, operands: tuple[int, ...]) -> int | None:
        """The value of a call that cuts arrays into shards or joins them. None for any other.

        Shardy has one such call for all arrays of a `shard_map`, and XLA one for each.
        """
        shapes = call.shape.elements or (call.shape,)
        if not (side := target_facts(call).converts_to) or len(shapes) != len(operands):
            return None
        parts = zip(operands, shapes, strict=True)
        values = tuple(self.number((side, value, shape.without_layout)) for value, shape in parts)
        return self.tuple_of(values) if call.shape.is_tuple else values[0]


def may_equal(module: Module, each: Instruction, forms: Container[int], table: ValueTable) -> bool:
    """Whether an instruction may have the value of one that has any of these forms."""
    if each.opcode in _SEEN_THROUGH or each.opcode in _TRIVIAL or table.form(each) in forms:
        return True
    callees = filter(None, map(module.computations.get, each.attributes.callees))
    return any(table.form(x.root) in forms or x.root.opcode in _TRIVIAL for x in callees)


class Numbering:
    """Numbers the values of one module, seeing through fusions, calls, copies and tuples."""

    def __init__(
        self,
        module: Module,
        table: ValueTable,
        namesakes: Numbering | None = None,
        enters_calls: bool = True,
    ) -> None:
        """A callee is taken to compute the same as its namesake in `namesakes`.

        Without `enters_calls`, a fusion equals only a fusion, which is much faster to find.
        """
        self._enters_calls = enters_calls
        self.module, self.table = module, table
        self._namesakes = namesakes
        self._plain: dict[str, Numbers] = {}
        self._open: list[str] = []
        self._may_inline = min(_MAX_INLINED, table.budget.left * _SHARE_FOR_INLINING)

    def of(self, computation: Computation) -> Numbers:
        if computation.name not in self._plain:
            self._plain[computation.name] = self.assuming(computation, self.structural)
        return self._plain[computation.name]

    def assuming(
        self,
        computation: Computation,
        number: Callable[[Computation, Instruction, Numbers], int],
        only: Set[str] | None = None,
    ) -> Numbers:
        """Numbers a computation, with `number` in place of `structural` for its instructions.

        With `only`, the other values that those read equal nothing but their namesakes.
        """
        numbers: Numbers = {}
        instructions = computation.ordered() if only is None else computation.among(only)
        if only is not None:
            read = {name: None for each in instructions for name in each.operands}
            numbers = {name: self.table.number((name,)) for name in read if name not in only}
        self.table.budget.spend(len(instructions))
        self._open.append(computation.name)
        for instruction in instructions:
            numbers[instruction.name] = number(computation, instruction, numbers)
        self._open.pop()
        return numbers

    def comparable(self, home: Computation, names: Set[str], forms: Set[int]) -> set[str]:
        """Adds to these names the producers that may equal an instruction of one of the forms."""
        body, module, table = home.instructions, self.module, self.table

        def producers(name: str) -> list[str]:
            operands = filter(None, map(body.get, body[name].operands))
            return [each.name for each in operands if may_equal(module, each, forms, table)]

        read = {name for each in names for name in body[each].operands}
        return reached((names | read) & body.keys(), producers)

    def callee(self, name: str) -> int:
        if self._namesakes and name in self._namesakes.module.computations:
            return self._namesakes.callee(name)
        computation = self._enterable(name)
        if computation is None:
            return self.table.number(name)
        return self.of(computation)[computation.header.root]

    def structural(self, home: Computation, instruction: Instruction, numbers: Numbers) -> int:
        """Numbers an instruction by its form and operands. Only on a cycle is one unnumbered."""
        table, opcode = self.table, instruction.opcode
        operands = tuple(map(numbers.get, instruction.operands, _UNKNOWN))
        extra: Hashable = None
        if callees := instruction.attributes.callees:
            is_entered = opcode == "async-start" or (
                self._enters_calls and instruction.facts.inlinable
            )
            if is_entered and (result := self._result(callees[0], operands)):
                return table.start(result) if opcode == "async-start" else result
            extra = tuple(map(self.callee, callees))
        if (opcode in _SEEN_THROUGH and operands) or opcode == "tuple":
            if opcode == "bitcast":
                extra = str(instruction.shape), str(home[instruction.operands[0]].shape)
            elif value := table.plumbing(instruction, operands):
                return value
            if opcode == "custom-call" and (value := table.boundary(instruction, operands)):
                return value
        return table.number((table.form(instruction), operands, extra))

    def _result(self, name: str, arguments: Sequence[int]) -> int | None:
        callee = self._enterable(name)
        if callee is None or len(callee) > self._may_inline:
            return None
        self._may_inline -= len(callee)

        def bound(home: Computation, instruction: Instruction, numbers: Numbers) -> int:
            if instruction.opcode == "parameter" and instruction.parameter_number < len(arguments):
                return arguments[instruction.parameter_number]
            return self.structural(home, instruction, numbers)

        return self.assuming(callee, bound)[callee.header.root]

    def _enterable(self, name: str) -> Computation | None:
        if name in self._open or len(self._open) > MAX_DEPTH:
            return None
        return self.module.computations.get(name)
