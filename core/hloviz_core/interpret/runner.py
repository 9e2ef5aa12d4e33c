"""Runs plans on one device."""

from collections.abc import Mapping, Sequence

import numpy as np

from hloviz_core.analysis.devices import Devices
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import (
    DTYPES,
    Array,
    Value,
    blocks,
    cast,
    dtype_of,
    fits_dims,
    leaves,
    unbroadcast,
)
from hloviz_core.interpret.budget import DEFAULT_BUDGET, INSTRUCTION_WORK, Budget, CannotRun
from hloviz_core.interpret.plan import ILL_FORMED, SCALAR_IDENTITIES, Planner, RunPlan, refusal
from hloviz_core.interpret.registry import OpSite, Routine
from hloviz_core.interpret.rendezvous import run_alone
from hloviz_core.ir import Computation, Shape
from hloviz_core.ir.module import ModuleHeader
from hloviz_core.progress import Progress, no_progress

_ONE_DEVICE = Devices()
_WORK_BETWEEN_REPORTS = 2_000_000  # a few milliseconds
_CARRIED_TYPES = [{name: dtype_of(name, precise) for name in DTYPES} for precise in (False, True)]


class Runner:
    """Runs computations and instructions on one device. It is the context that opcodes see."""

    def __init__(
        self,
        computations: Mapping[str, Computation],
        devices: Devices = _ONE_DEVICE,
        budget: Budget = DEFAULT_BUDGET,
        precise: bool = False,
        header: ModuleHeader | None = None,  # for the meshes that JAX 0.10 keeps there
        progress: Progress = no_progress,
    ) -> None:
        self.computations = computations
        self.devices = devices
        self.budget = budget
        self.precise = precise
        self.planner = Planner(self, progress)
        self.header = header
        self.spent = 0  # the work done so far, which `budget.work` limits
        self._dtypes = _CARRIED_TYPES[precise]
        self._progress = progress
        self._next_report = _WORK_BETWEEN_REPORTS

    def spend(self, work: int) -> None:
        self.spent += work
        self.budget.check_work(self.spent, "the run")
        if self.spent > self._next_report:
            self._next_report = self.spent + _WORK_BETWEEN_REPORTS
            self._progress("running the module")

    def perform(self, site: OpSite, device: int, operands: Sequence[Value]) -> Routine:
        self.spend(site.own_work)
        kernel, routine, *_ = site.operation
        try:
            if routine is not None:
                result = yield from routine(site, device, *operands)
            elif kernel is not None:
                result = (_in_blocks if site.is_blocked else kernel)(site, *operands)
            return self._fit(result, site.instruction.shape)
        except (HloError, *ILL_FORMED) as error:
            raise refusal(site.instruction, error) from error

    def call(self, callee: str, device: int, arguments: Sequence[Value]) -> Routine:
        plan = self.planner.plan(callee)
        values = {
            parameter.name: self._fit(argument, parameter.shape)
            for parameter, argument in zip(plan.parameters, arguments, strict=True)
        }
        for site, finished in plan.steps:
            operands = [values[name] for name in site.instruction.operands]
            values[site.instruction.name] = yield from self.perform(site, device, operands)
            for name in finished:
                del values[name]
        return values[plan.root.name]

    def apply(self, callee: str, *arguments: Array) -> list[Array]:
        plan = self.planner.plan(callee)
        if plan.per_device:
            raise CannotRun(f"{callee} is applied to elements, but depends on the device")
        dims = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if not plan.lanewise:
            return self._apply_to_each(callee, np.broadcast_arrays(*arguments))
        self.spend(max(len(plan.steps), 1) * (INSTRUCTION_WORK + int(np.prod(dims))))
        results = leaves(self._apply_to_all(plan, arguments))
        return [each if each.shape == dims else np.broadcast_to(each, dims) for each in results]

    def sole_operation(self, callee: str) -> str | None:
        plan = self.planner.plan(callee)
        root, names = plan.root, tuple(parameter.name for parameter in plan.parameters)
        if len(names) != 2 or any(p.shape != root.shape for p in plan.parameters):
            return None
        if root.name == names[1]:
            return "second"
        swapped = root.facts.commutative and root.operands == names[::-1]
        return root.opcode if swapped or root.operands == names else None

    def _apply_to_all(self, plan: RunPlan, arguments: Sequence[Value]) -> Value:
        values = {
            parameter.name: self._fit(argument, parameter.shape, any_dims=True)
            for parameter, argument in zip(plan.parameters, arguments, strict=True)
        }
        for site, finished in plan.steps:
            instruction, kernel = site.instruction, site.operation.kernel
            operands = [values[name] for name in instruction.operands]
            if instruction.opcode in SCALAR_IDENTITIES:
                result = operands[0]
            elif kernel is None or instruction.callees:
                result = self._apply_to_all(self.planner.plan(instruction.callees[0]), operands)
            else:
                result = kernel(site, *operands)
            values[instruction.name] = self._fit(result, instruction.shape, any_dims=True)
            for name in finished:
                del values[name]
        return values[plan.root.name]

    def _apply_to_each(self, callee: str, arguments: Sequence[Array]) -> list[Array]:
        """Applies a computation element by element, if it has control flow or arrays of its own."""
        plan, first = self.planner.plan(callee), arguments[0]
        self.budget.check_work(self.spent + first.size * plan.work, f"applying {callee}")
        results = [
            np.empty(first.shape, dtype_of(leaf.element_type, self.precise))
            for leaf in plan.root.shape.leaves()
        ]
        for index in np.ndindex(first.shape):
            value = run_alone(self.call(callee, 0, [each[(*index, ...)] for each in arguments]))
            for result, scalar in zip(results, leaves(value), strict=True):
                result[index] = scalar
        return results

    def _fit(self, value: Value, shape: Shape, any_dims: bool = False) -> Value:
        """Casts a value to the declared types, and refuses other dimensions than the declared."""
        dtype = self._dtypes.get(shape.element_type)
        if type(value) is np.ndarray and value.dtype is dtype and value.shape == shape.dims:
            return value  # as it nearly always is
        if isinstance(value, tuple) != shape.is_tuple:
            raise ValueError(f"a value does not have the shape {shape.without_layout}")
        if isinstance(value, tuple):
            pairs = zip(value, shape.elements, strict=True)
            return tuple([self._fit(each, element, any_dims) for each, element in pairs])
        if not shape.is_array:
            return value
        array = np.asarray(value)
        if array.shape != shape.dims and not any_dims and not fits_dims(array.shape, shape):
            raise ValueError(f"found {list(array.shape)} for {shape.without_layout}")
        return cast(array, dtype_of(shape.element_type, self.precise))


def _in_blocks(site: OpSite, *operands: Value) -> Value:
    """Runs a large elementwise kernel part by part, and once along axes that only repeat."""
    assert site.operation.kernel is not None
    arrays = np.broadcast_arrays(*map(unbroadcast, leaves(operands)))
    result = np.empty(arrays[0].shape, site.dtype)
    for block in blocks(result.shape):
        part = site.operation.kernel(site, *(array[block] for array in arrays))
        result[block] = cast(np.asarray(part), result.dtype)
    return result if result.shape == site.dims else np.broadcast_to(result, site.dims)
