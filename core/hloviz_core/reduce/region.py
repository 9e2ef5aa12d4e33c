"""Cuts out the region around an instruction as a module that runs by itself."""

from collections.abc import Collection

from hloviz_core.analysis.effects import Effects
from hloviz_core.analysis.neighbourhood import nearest
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.literal import is_elided
from hloviz_core.reduce.extract import INPUTS, extract, inseparable


def region_around(module: Module, name: str, size: int) -> Module:
    """The instruction, its nearest neighbours up to `size` in all, and the constants they use."""
    home, centre = module.find(name)
    effects = Effects(module)
    near = {
        each
        for each in nearest(home, [centre.name], size)
        if each == centre.name or _runs_alone(home[each], effects)
    }
    kept = _connected(home, centre.name, near)
    kept -= {each for each in kept if home[each].opcode in INPUTS}
    kept -= {each for each in kept - {centre.name} if _unpacks_an_input(home[each], kept)}
    kept |= _constants_used(home, kept)
    whole = {each for group in inseparable(home) if not kept.isdisjoint(group) for each in group}
    if not whole:
        raise HloError(f"the region around {centre.name} holds only inputs. Name a user of it")
    return extract(module, home, whole, keep_names=True)


def _runs_alone(each: Instruction, effects: Effects) -> bool:
    """Whether it needs no other device, no library and no value that the text leaves out."""
    return not (
        each.facts.control_flow
        or each.opcode == "custom-call"
        or each.facts.collective
        or is_elided(each.literal)
        or effects.has_effect(each)
    )


def _connected(home: Computation, centre: str, names: Collection[str]) -> set[str]:
    import networkx as nx  # slow to import

    return set(nx.node_connected_component(nx.Graph(home.graph.subgraph(names)), centre))


def _unpacks_an_input(each: Instruction, kept: Collection[str]) -> bool:
    """Whether it is an element of an input, which makes a better parameter than the tuple."""
    return each.opcode == "get-tuple-element" and not any(n in kept for n in each.operands)


def _constants_used(home: Computation, names: Collection[str]) -> set[str]:
    """The constants that the region uses, with their broadcasts. Random ones would mislead."""
    found = set()
    for name in {operand for each in names for operand in home[each].operands}:
        chain = [name, *home[name].operands] if home[name].opcode == "broadcast" else [name]
        source = home[chain[-1]]
        if source.opcode in ("constant", "iota") and not is_elided(source.literal):
            found.update(chain)
    return found
