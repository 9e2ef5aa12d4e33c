"""The interpreter, set up for each version of a module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf
from zlib import crc32

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.terms import TUPLE, Term
from hloviz_core.interpret.machine import Budget, CannotRun, Machine, OverBudget
from hloviz_core.ir import Computation, Shape
from hloviz_core.progress import Progress

_BOUNDLESS = Budget(memory=1 << 200, work=1 << 200)
_MEMORY = 1 << 30  # bytes, of one instruction on all devices


class Machines:
    """Plans and runs the instructions of one comparison."""

    def __init__(
        self,
        devices: Callable[[], Devices],
        progress: Progress,
        work: float = inf,
        seeds_by_name: bool = True,
    ) -> None:
        """`work` bounds all the runs together."""
        self.allowed, self.spent = work, 0
        self._seeds: dict[str, int] | None = None if seeds_by_name else {}
        self.vain_searches = 0  # in which the solver spent its effort without an answer
        self.devices = devices  # may walk the module
        self.progress = progress
        self._machines: dict[tuple[int, Devices | None, bool], Machine] = {}
        self._obstacles: dict[Term, str | None] = {}

    def grant(self, work: int) -> None:
        self.allowed += work

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > self.allowed:
            raise OverBudget("its runs take more work than one step is allowed")

    def seed(self, name: str, shape: Shape) -> int:
        """Gives an input the same values in every region, until `forget_seeds`.

        By name, other comparisons give it those too. Otherwise inputs are seeded in the order in
        which they are met, so that a region has the same values as its twin in another layer.
        """
        if (seeds := self._seeds) is None:
            return seed_of(name)
        if name not in seeds:
            seeds[name] = seed_of(f"{len(seeds)} {shape.without_layout}")
        return seeds[name]

    def forget_seeds(self) -> None:
        if self._seeds:
            self._seeds.clear()

    def obstacle(self, term: Term) -> str | None:
        """Why no budget would be enough to run it."""
        if term not in self._obstacles and term.head != TUPLE:
            try:
                self.machine(term.frame.version).site(term.instruction, term.operand_shapes)
                self._obstacles[term] = None
            except CannotRun as error:
                self._obstacles[term] = error.cause
        return self._obstacles.get(term)

    def is_opaque(self, term: Term) -> bool:
        """Whether it is, or is an element of, an instruction that cannot be run."""
        whole = term.origin()[0]
        return not (whole.is_leaf or whole.unfold) and self.obstacle(whole) is not None

    def machine(
        self,
        computations: Mapping[str, Computation],
        devices: Devices | None = None,
        precise: bool = False,
    ) -> Machine:
        """Without `devices`, one that only plans."""
        key = id(computations), devices, precise
        if key not in self._machines:
            budget = Budget(_MEMORY) if devices else _BOUNDLESS
            self._machines[key] = Machine(
                computations, devices or Devices(), budget, precise, progress=self.progress
            )
        return self._machines[key]


def seed_of(name: str) -> int:
    return crc32(name.encode())
