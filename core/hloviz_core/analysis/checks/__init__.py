"""The verifier's checks. One on an instruction raises `HloError` at the first fault it finds."""

from collections.abc import Callable

from hloviz_core.analysis.checks.devices import check_collective, check_sharding
from hloviz_core.analysis.checks.results import check_shape, check_shape_attributes
from hloviz_core.analysis.checks.structure import check_async_operand, check_references
from hloviz_core.ir import Computation, Instruction, Module

INSTRUCTION_CHECKS: tuple[Callable[[Module, Computation, Instruction], None], ...] = (
    check_references,
    check_collective,
    check_shape,
    check_shape_attributes,
    check_sharding,
    check_async_operand,
)
