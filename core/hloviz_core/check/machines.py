"""The interpreter, set up for each version of a module."""

from collections.abc import Callable, Sequence

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.terms import Term
from hloviz_core.check.versions import Version
from hloviz_core.interpret.arrays import Value
from hloviz_core.interpret.machine import Budget, Machine, OverBudget, PerDevice
from hloviz_core.ir import Instruction, Shape

_BOUNDLESS = Budget(memory=1 << 200, work=1 << 200)


class Machines:
    """Answers questions on terms without running them. An answer holds for one step only."""

    def __init__(self, count_devices: Callable[[], Devices]) -> None:
        self.count_devices = count_devices  # may walk the module
        self._planners: dict[int, Machine] = {}
        self._obstacles: dict[Term, str | None] = {}

    def obstacle(self, term: Term) -> str | None:
        """Why no budget would be enough to run it."""
        if term not in self._obstacles:
            found = self._planner(term).obstacle(term.instruction, term.operand_shapes)
            self._obstacles[term] = None if term.opcode == "tuple" else found
        return self._obstacles[term]

    def cost(self, term: Term) -> int:
        return self._planner(term).cost(term.instruction, term.operand_shapes)

    def depends_on_device(self, term: Term) -> bool:
        return self._planner(term).depends_on_device(term.instruction, term.operand_shapes)

    def _planner(self, term: Term) -> Machine:
        version = term.frame.version
        if id(version) not in self._planners:
            self._planners[id(version)] = Machine(version, budget=_BOUNDLESS)
        return self._planners[id(version)]


class Executor:
    """Runs instructions of either version, in either precision, on one budget for each run."""

    def __init__(self, devices: Devices, work: int) -> None:
        self.devices = devices
        self._work = work
        self._machines: dict[tuple[int, bool], Machine] = {}
        self._trips = 0

    def begin_run(self) -> None:
        """Machines are kept, for the plans and the constants that they hold, until half spent."""
        for key, machine in list(self._machines.items()):
            if machine.spent > self._work:
                del self._machines[key]
        self._trips = 0

    def count_trip(self, loop: str) -> None:
        """For a loop that the caller runs itself, and whose body may give a machine no work."""
        self._trips += 1
        if self._trips > Budget.iterations:
            raise OverBudget(f"the loop {loop} runs past {Budget.iterations:,} iterations")

    def execute(
        self,
        version: Version,
        instruction: Instruction,
        shapes: Sequence[Shape],
        operands: Sequence[PerDevice],
        precise: bool,
    ) -> list[Value]:
        key = id(version), precise
        if key not in self._machines:
            budget = Budget(work=2 * self._work)
            self._machines[key] = Machine(version, self.devices, budget, precise)
        return self._machines[key].execute(instruction, shapes, operands)
