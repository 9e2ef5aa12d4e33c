"""Makes some instructions of a computation into a module of their own."""

from collections.abc import Collection, Iterable, Iterator
from itertools import count

from hloviz_core.analysis.effects import reachable
from hloviz_core.errors import HloError
from hloviz_core.ir import EXTERNAL, NO_ATTRIBUTES, Computation, Instruction, Module, Shape
from hloviz_core.ir.shape import TOKEN, UNKNOWN

INPUTS = ("parameter", EXTERNAL)

_ABOUT_THE_SIGNATURE = (
    "allow_spmd_sharding_propagation_to_output",
    "allow_spmd_sharding_propagation_to_parameters",
    "buffer_donor",
    "input_output_alias",
)


def extract(
    module: Module, home: Computation, kept: Collection[str], *, keep_names: bool = False
) -> Module:
    """Returns a module whose entry holds the kept instructions.

    What they use becomes parameters, and what nothing uses becomes the result. New parameters get
    neutral names by default: one still called `dot.3` would satisfy a test that greps for a dot.
    """
    body = [_within(each, kept, home) for each in home if each.name in kept]
    used = {name for each in body for name in each.operands}
    values = (*home.parameters, *(each for each in home if each.opcode != "parameter"))
    cut = [each for each in values if each.name in used and each.name not in kept]
    fresh = fresh_names("arg", home)
    names = {each.name: next(fresh) for each in cut if not keep_names and each.opcode not in INPUTS}
    inputs = [each._replace(name=names.get(each.name, each.name)) for each in cut]
    instructions = [*_as_inputs(inputs), *(each.rewired(names) for each in body)]
    results = [each for each in body if each.name not in used or each.name == home.header.root]
    if len(results) > 1:
        shape = Shape.tuple_of(each.shape for each in results)
        operands = tuple(each.name for each in results)
        results = [Instruction(next(fresh_names("result", home)), "tuple", shape, operands)]
        instructions += results
    entry = Computation.of(home.name, instructions, results[0].name if results else None)
    entry.header = entry.header._replace(attributes=home.header.attributes)
    return assemble(module, entry, module.computations.values())


def _within(each: Instruction, kept: Collection[str], home: Computation) -> Instruction:
    """Drops the control predecessors, and the root tuple's elements, that are not kept."""
    each = with_controls_among(each, kept)
    if each.opcode != "tuple" or each.name != home.header.root:
        return each
    outputs = tuple(name for name in each.operands if name in kept)
    if len(outputs) == len(each.operands):
        return each
    shape = Shape.tuple_of(home[name].shape for name in outputs)
    return each._replace(operands=outputs, shape=shape, attributes=NO_ATTRIBUTES)


def with_controls_among(each: Instruction, names: Collection[str]) -> Instruction:
    controls = tuple(name for name in each.control_predecessors if name in names)
    if controls == each.control_predecessors:
        return each
    return each._replace(attributes=each.attributes.with_control_predecessors(controls))


def _as_inputs(values: Iterable[Instruction]) -> Iterator[Instruction]:
    numbers = count()
    for each in values:
        if each.shape == UNKNOWN:
            raise HloError(f"the text does not give the shape of {each.name}. Add its definition")
        if each.shape == TOKEN:  # no caller could pass one
            yield Instruction(each.name, "after-all", TOKEN)
            continue
        sharding = NO_ATTRIBUTES.updated({"sharding": each.attributes.get("sharding")})
        yield Instruction(each.name, "parameter", each.shape, (), sharding, str(next(numbers)))


def fresh_names(stem: str, home: Computation) -> Iterator[str]:
    return (name for number in count() if (name := f"{stem}.{number}") not in home)


def assemble(model: Module, entry: Computation, others: Iterable[Computation]) -> Module:
    """A module like `model`, of `entry` and those of the others that it calls."""
    callees = [each for each in others if each.name != entry.name]
    attributes = model.header.attributes.updated(dict.fromkeys(_ABOUT_THE_SIGNATURE))
    if "entry_computation_layout" in attributes:
        taken = Shape.tuple_of(each.shape for each in entry.parameters)
        signature = f"{{{taken}->{entry.root.shape}}}"
        attributes = attributes.updated({"entry_computation_layout": signature})
    header = model.header._replace(entry=entry.name, attributes=attributes)
    module = Module(header, ())
    module.computations = {each.name: each for each in (*callees, entry)}
    called = reachable(module, [entry.name])
    if missing := sorted(called - module.computations.keys()):
        raise HloError(f"the text calls {missing[0]}, but does not define it. Add its definition")
    return Module(header, [each.copy() for each in (*callees, entry) if each.name in called])


def inseparable(home: Computation) -> list[list[str]]:
    """Lists the instructions other than inputs, with each asynchronous start and done grouped."""
    groups: dict[str, list[str]] = {}
    ordered = []
    for each in home:
        continues = each.opcode.endswith(("-update", "-done")) and each.operands
        if continues and each.operands[0] in groups:
            groups[each.name] = groups[each.operands[0]]
            groups[each.name].append(each.name)
        elif each.opcode not in INPUTS:
            groups[each.name] = [each.name]
            ordered.append(groups[each.name])
    return ordered
