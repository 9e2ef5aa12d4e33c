"""Finds what XLA's verifier would refuse, without the checks that need assigned layouts."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from hloviz_core.analysis.checks import devices, results, structure
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module

_INSTRUCTION_CHECKS = (
    structure.check_references,
    devices.check_collective,
    results.check_shape,
    results.check_shape_attributes,
    devices.check_sharding,
    structure.check_async_operand,
)


class Problem(NamedTuple):
    """One fault in a module, at an instruction."""

    computation: str
    instruction: str
    message: str

    def __str__(self) -> str:
        return f"{self.computation}/{self.instruction}: {self.message}"


def verify(module: Module) -> list[Problem]:
    """Lists every problem, in the order of the text. What a fragment omits is no problem."""
    problems = chain.from_iterable(verify_in_parts(module))
    return sorted(problems, key=lambda problem: _place(module, problem))


def verify_in_parts(module: Module) -> Iterator[list[Problem]]:
    """Yields the problems of the module as a whole, then of each computation and instruction."""
    yield [Problem(*found) for found in structure.module_faults(module)]
    for computation in module.computations.values():
        faults = structure.computation_faults(computation)
        yield [Problem(computation.name, *found) for found in faults]
        for instruction in computation.instructions.values():
            yield verify_instruction(module, computation, instruction)


def verify_instruction(
    module: Module, computation: Computation, instruction: Instruction
) -> list[Problem]:
    """Lists the problems that show in one instruction, its operands and its callees' signatures."""
    problems = []
    for check in _INSTRUCTION_CHECKS:
        try:
            check(module, computation, instruction)
        except HloError as error:
            problems.append(Problem(computation.name, instruction.name, error.cause))
    return problems


def _place(module: Module, problem: Problem) -> tuple[float, str, float]:
    home = module.computations.get(problem.computation)
    if home is None:
        return -1, problem.computation, 0
    return home.header.rank, home.name, home.ranks.get(problem.instruction, -1)
