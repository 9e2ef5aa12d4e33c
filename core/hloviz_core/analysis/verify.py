"""Finds what XLA's verifier would refuse, without the checks that need assigned layouts."""

from collections.abc import Iterator
from typing import NamedTuple

from hloviz_core.analysis.checks import INSTRUCTION_CHECKS, structure
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module


class Problem(NamedTuple):
    """One fault in a module, at an instruction."""

    computation: str
    instruction: str
    message: str

    def __str__(self) -> str:
        return f"{self.computation}/{self.instruction}: {self.message}"


def verify(module: Module) -> list[Problem]:
    """Lists every problem, in the order of the text. What a fragment leaves out is none."""
    problems = [Problem(*found) for found in structure.module_faults(module)]
    for computation in module.computations.values():
        problems += _computation_problems(module, computation)
    return sorted(problems, key=lambda problem: _place(module, problem))


def verify_instruction(
    module: Module, computation: Computation, instruction: Instruction
) -> list[Problem]:
    """Lists the problems that show in one instruction, its operands and its callees' signatures."""
    problems = []
    for check in INSTRUCTION_CHECKS:
        try:
            check(module, computation, instruction)
        except HloError as error:
            problems.append(Problem(computation.name, instruction.name, error.cause))
    return problems


def _computation_problems(module: Module, computation: Computation) -> Iterator[Problem]:
    for name, message in structure.computation_faults(computation):
        yield Problem(computation.name, name, message)
    for instruction in computation.instructions.values():
        yield from verify_instruction(module, computation, instruction)


def _place(module: Module, problem: Problem) -> tuple[float, str, float]:
    home = module.computations.get(problem.computation)
    if home is None:
        return -1, problem.computation, 0
    return home.header.rank, home.name, home.ranks.get(problem.instruction, -1)
