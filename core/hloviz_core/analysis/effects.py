"""Finds the instructions with side effects, which may be neither dropped nor merged."""

from collections.abc import Container, Iterable

from hloviz_core.ir import Instruction, Module
from hloviz_core.ir.walk import reached


def has_own_effect(instruction: Instruction) -> bool:
    """Whether the instruction itself has a side effect, whatever it calls.

    All devices run one program, so a channel alone is no effect.
    """
    if instruction.opcode == "custom-call":
        return instruction.flag("custom_call_has_side_effect")
    facts = instruction.facts
    return facts.side_effect or (facts.collective and instruction.flag("constrain_layout"))


class Effects:
    """Finds side effects through calls.

    It remembers what it found, so edits must not add or remove an effect.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._known: dict[str, bool] = {}

    def has_effect(self, instruction: Instruction) -> bool:
        """Whether it or any callee has a side effect. A missing callee is taken to have one."""
        return has_own_effect(instruction) or any(map(self._reaches_effect, instruction.callees))

    def _reaches_effect(self, computation: str) -> bool:
        known, computations = self._known, self._module.computations
        if computation not in known:
            found = reachable(self._module, [computation], stop_at=known)
            has_effect = any(
                known[name]
                if name in known
                else name not in computations
                or any(map(has_own_effect, computations[name].instructions.values()))
                for name in found
            )
            known |= {computation: True} if has_effect else dict.fromkeys(found, False)
        return known[computation]


def reachable(
    module: Module, computations: Iterable[str], stop_at: Container[str] = ()
) -> set[str]:
    """Names these computations and all that they call, however indirectly, missing ones too."""

    def callees(name: str) -> set[str]:
        home = module.computations.get(name)
        body = home.instructions.values() if home and name not in stop_at else ()
        return {callee for each in body for callee in each.callees}

    return reached(computations, callees)
