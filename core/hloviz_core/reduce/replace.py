"""Replaces instructions by simpler values, in the entry and in the computations that it runs."""

from collections.abc import Callable, Collection, Iterable, Mapping

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.element_types import COMPLEX
from hloviz_core.ir.shape import TOKEN
from hloviz_core.ir.source import StackFrames
from hloviz_core.ir.walk import reached
from hloviz_core.reduce.extract import INPUTS, assemble, fresh_names, with_controls_among

Place = tuple[str, str]  # a computation, and an instruction in it
Change = Callable[[Computation, Collection[str]], Computation]

_CHOOSE_BODIES = ("conditional", "while")
_ZEROS = {"pred": "false", **dict.fromkeys(COMPLEX, "(0, 0)"), "f8e8m0fnu": "1"}  # which has no 0


def bodies(module: Module) -> list[Computation]:
    """What calls, fusions, branches and loops run. Reducers and comparators are left whole."""
    return [
        each
        for each in module.ordered()
        if (callers := module.callers(each.name))
        and all(x.facts.inlinable or x.opcode in _CHOOSE_BODIES for _, x in callers)
    ]


def bypass_candidates(home: Computation, each: Instruction) -> list[str]:
    """What its users could take instead: operands of its shape, or for a root such a parameter."""
    inputs = home.parameters if each.name == home.header.root and each.operands else ()
    names = (*(parameter.name for parameter in inputs), *each.operands)
    return [name for name in names if home[name].shape == each.shape]


def bypassed(home: Computation, names: Collection[str], choice: int) -> Computation:
    """Replaces each named instruction by its candidate at index `choice`."""
    stand_ins: dict[str, str] = {}
    stayed: set[str] = set()
    for each in home:
        if each.name in names and (found := bypass_candidates(home, each)):
            stand_in = stand_ins.get(found[choice], found[choice])
            if stand_in not in names or stand_in in stayed:
                stand_ins[each.name] = stand_in
                continue
        stayed.add(each.name)  # on a cycle, one must stay for the others to lead to
    return _substituted(home, stand_ins)


def _substituted(
    home: Computation, stand_ins: Mapping[str, str], added: Iterable[Instruction] = ()
) -> Computation:
    kept = [
        each._replace(operands=tuple(stand_ins.get(name, name) for name in each.operands))
        for each in home
        if each.name not in stand_ins
    ]
    return _rebuilt(home, [*added, *kept], stand_ins.get(home.header.root, home.header.root))


def is_worth_zeroing(home: Computation, each: Instruction) -> bool:
    if each.opcode == "broadcast" and each.operands and home[each.operands[0]].opcode == "constant":
        return False
    return bool(each.operands) and (each.shape.is_array or each.shape == TOKEN)


def zeroed(home: Computation, names: Collection[str]) -> Computation:
    """Replaces each named instruction by zeros of its shape."""
    fresh = fresh_names("zero", home)
    zeros: dict[Shape, Instruction] = {}

    def zero(shape: Shape) -> str:
        if shape not in zeros:
            scalar = (zero(shape.with_dims(())),) if shape.dims else ()
            zeros[shape] = _zero(next(fresh), shape, scalar)
        return zeros[shape].name

    replaced = {each.name: zero(each.shape) for each in home if each.name in names}
    return _substituted(home, replaced, zeros.values())


def _zero(name: str, shape: Shape, scalar: tuple[str, ...]) -> Instruction:
    if shape == TOKEN:
        return Instruction(name, "after-all", shape)
    if scalar:
        return Instruction(name, "broadcast", shape, scalar).with_attributes({"dimensions": ()})
    return Instruction(name, "constant", shape, literal=_ZEROS.get(shape.element_type, "0"))


def changed(module: Module, change: Change, places: Collection[Place]) -> Module:
    """Returns the module with the change made at these places, and dead code removed."""
    names: dict[str, set[str]] = {}
    for computation, name in places:
        names.setdefault(computation, set()).add(name)
    done: dict[str, Computation] = {}
    taken: dict[str, list[int]] = {}  # the parameters that are left, where a callee lost some
    for original in module.ordered():
        home = change(original, names[original.name]) if original.name in names else original
        callers = [caller for _, caller in module.callers(home.name)]
        if home is not original or any(name in taken for each in home for name in each.callees):
            may_drop = bool(callers) and all(each.facts.inlinable for each in callers)
            home, left = _pruned(home, taken, may_drop)
            if len(left) < len(original.parameters):
                taken[home.name] = left
        done[home.name] = home
    return assemble(module, done[module.header.entry], done.values())


def _pruned(
    home: Computation, taken: Mapping[str, list[int]], may_drop_parameters: bool
) -> tuple[Computation, list[int]]:
    """Removes dead code. Also returns the old numbers of the parameters that are left."""
    body = {each.name: _with_arguments_left(each, taken) for each in home}
    fixed = [
        each.name
        for each in home
        if has_own_effect(each) or (each.opcode in INPUTS and not may_drop_parameters)
    ]
    needed = reached([home.header.root, *fixed], lambda name: body[name].operands)
    parameters = [each for each in home.parameters if each.name in needed]
    body |= {each.name: each._replace(literal=str(i)) for i, each in enumerate(parameters)}
    kept = [each for each in body.values() if each.name in needed]
    return _rebuilt(home, kept, home.header.root), [each.parameter_number for each in parameters]


def _with_arguments_left(each: Instruction, taken: Mapping[str, list[int]]) -> Instruction:
    if len(each.callees) != 1 or each.callees[0] not in taken:
        return each
    operands = tuple(each.operands[i] for i in taken[each.callees[0]] if i < len(each.operands))
    return each._replace(operands=operands).with_attributes({"output_to_operand_aliasing": None})


def _rebuilt(home: Computation, instructions: list[Instruction], root: str) -> Computation:
    names = {each.name for each in instructions}
    body = {each.name: with_controls_among(each, names) for each in instructions}
    return Computation(home.name, body, home.header._replace(root=root))


def without_attributes(module: Module, keys: Collection[str]) -> Module:
    dropped = dict.fromkeys(keys)

    def stripped(home: Computation) -> Computation:
        body = [each.with_attributes(dropped) for each in home]
        return _rebuilt(home, body, home.header.root)

    header = module.header._replace(attributes=module.header.attributes.updated(dropped))
    if "metadata" in keys:
        header = header._replace(stack_frames=StackFrames())
    return Module(header, map(stripped, module.ordered()))
