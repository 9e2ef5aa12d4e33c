"""Which matched instructions can be trusted to hold the same value before and after a pass."""

from hloviz_core.ir import Instruction
from hloviz_core.match.key import PLACEMENT_KEYS
from hloviz_core.match.pair import ComputationPair, changed_attributes, same_bytes

READS_BYTES = ("bitcast", "fusion")
"""Opcodes to which an operand in a new layout is a new value."""


def preserved_names(pair: ComputationPair) -> set[str]:
    """Names the instructions that keep their values. The pair's matched names must be equal."""
    changed = [each.name for each in pair.changed() if each.name in pair.origins]
    preserved = set(pair.origins)
    preserved -= _reshaped(pair, changed) | _repurposed(pair, changed)
    return preserved


def _reshaped(pair: ComputationPair, changed: list[str]) -> set[str]:
    before, after = pair.before.instructions, pair.after.instructions
    reshaped = {name for name in changed if not same_bytes(before[name].shape, after[name].shape)}
    relaid = {name for name in reshaped if before[name].shape.compatible(after[name].shape)}
    for user in (*before.values(), *after.values()) if relaid else ():
        if user.opcode in READS_BYTES:
            relaid.difference_update(user.operands)
    return reshaped - relaid


def _repurposed(pair: ComputationPair, changed: list[str]) -> set[str]:
    """XLA may change an instruction in place, and make up for that below it.

    In reduce(negate(x)) → negate(reduce(x)) the reduce keeps its name, and not its value. What
    gives such an instruction away is that none of its former users has stayed with it.
    """
    before, after = pair.before.instructions, pair.after.instructions
    doubts = {
        name: found for name in changed if (found := _doubts(pair, before[name], after[name]))
    }
    if not doubts:
        return set()
    uses = [(pair.before.header.root, pair.after.header.root)]
    used, vouched = {pair.after.header.root}, set()
    for user in pair.after.reading(set(doubts)):
        used.update(user.operands)
        if user.name in pair.origins:
            former = before[user.name].operands
            vouched.update(set(user.operands).intersection(former))
            uses += zip(former, user.operands, strict=False)
    values = pair.old_values
    # A user that read it through a tuple or a copy has stayed too.
    vouched.update(now for was, now in uses if was == now or values.get(was, -1) == values.get(now))
    witnessed = {swap for name in vouched & doubts.keys() for swap in doubts[name] if swap}
    return {name for name in doubts.keys() & used - vouched if not doubts[name] <= witnessed}


def _doubts(
    pair: ComputationPair, old: Instruction, new: Instruction
) -> set[tuple[str, str] | None]:
    """The operands swapped for others that are not known to be equal. None for any other change."""
    if new.opcode == "parameter":
        return set()
    was, now = ((each.opcode, each.literal, len(each.operands)) for each in (old, new))
    if was != now or set(changed_attributes(old.attributes, new.attributes)) - PLACEMENT_KEYS:
        return {None}
    swaps = zip(old.operands, new.operands, strict=True)
    return {swap for swap in swaps if swap[0] != swap[1] and not _is_replacement(pair, *swap)}


def _is_replacement(pair: ComputationPair, old: str, new: str) -> bool:
    """XLA hands the metadata of an instruction on to a new one that replaces it."""
    metadata = pair.before[old].attributes.get("metadata")
    is_heir = new not in pair.before and pair.after[new].attributes.get("metadata") == metadata
    return pair.equal_values(old, new) or (is_heir and metadata is not None)
