"""Finds the instructions that a pass wrote out as many, where no user shows what replaces them.

A user that stays shows it only if nothing else about it changes. XLA gives the end of an expansion
the metadata of what it replaces, and all of it is made from that instruction's operands. That is a
guess, and it counts only if it holds all the way down to users that stay.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Hashable, Iterable, Mapping

from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.match.pair import ComputationPair, same_but_for_operands

LEAST_EXPANDED = 12
"""Instructions in place of one, which no pattern could show."""

_LARGEST_EXPANSION = 500  # in the computation itself; what it calls is not walked
_MOST_TRIED = 50  # new instructions for each old one, where many have the same metadata


def find_expansions(
    pair: ComputationPair,
    changed: Collection[Instruction],
    preserved: Container[str],
    target: Module,
) -> dict[str, str]:
    """For the name of each expanded instruction, the new one that has its value.

    `changed` has at least the instructions after that are new or not as they were.
    """
    before, after = pair.before, pair.after
    news = [each for each in changed if each.name not in preserved]
    lost = len(before) - len(after) + sum(each.name not in before for each in news)
    if lost < 2 or len(news) <= lost:
        return {}
    gone = set(before.instructions).difference(after.instructions)
    olds = [each for each in before.among(gone) if each.operands]
    labelled = defaultdict(set)
    for new in news:
        if label := _label(after, new):
            labelled[label].add(new.name)
    namesakes = Counter(_label(before, old) for old in olds)
    swapped = _swapped(pair, changed, preserved)
    found: dict[str, str] = {}
    large = set()
    for old in olds:
        inputs, label = {found.get(name, name) for name in old.operands}, _label(before, old)
        candidates = swapped.get(old.name) or labelled.get(label, set())
        if len(candidates) > _MOST_TRIED or not all(name in after for name in inputs):
            continue
        ends = sorted(
            (size, name)
            for name in candidates
            if after[name].shape.compatible(old.shape)
            and (size := _size(after, name, inputs, preserved, target))
        )
        # In a chain of like instructions, the later ones' ends are made from these inputs too.
        is_nearest = len(ends) > 1 and ends[0][0] < ends[1][0] and old.name not in swapped
        if len(ends) == 1 or (is_nearest and namesakes[label] == len(candidates)):
            size, found[old.name] = ends[0]
            if size >= LEAST_EXPANDED:
                large.add(old.name)
    confirmed = _confirmed(pair, found) if large else set()
    return {old: new for old, new in found.items() if old in large and old in confirmed}


def _confirmed(pair: ComputationPair, ends: Mapping[str, str]) -> set[str]:
    """Names the old instructions whose ends are read by what has become of each of their users."""
    before, after = pair.before, pair.after
    doubted = set()
    if ends.get(before.header.root) != after.header.root:
        doubted.add(before.header.root)
    for user in reversed(before.ordered()):
        if user.name in after:
            read = after[user.name].operands
            doubted.update(name for name in user.operands if ends.get(name) not in read)
        elif user.name not in ends or user.name in doubted:
            doubted.update(user.operands)
    return ends.keys() - doubted


def _swapped(
    pair: ComputationPair, changed: Iterable[Instruction], preserved: Container[str]
) -> dict[str, set[str]]:
    """For each old operand of a user that stays, the new ones that stand in its place."""
    found = defaultdict(set)
    for new in changed:
        old = pair.before.instructions.get(new.name)
        if old and old.operands != new.operands and same_but_for_operands(old, new):
            for was, now in zip(old.operands, new.operands, strict=True):
                if now not in preserved:
                    found[was].add(now)
    return found


def _label(home: Computation, each: Instruction) -> Hashable:
    """Its metadata and shape. An element of a loop may have to go by the loop's metadata."""
    metadata = each.attributes.get("metadata")
    if metadata is None and each.opcode == "get-tuple-element" and each.operands:
        metadata = home[each.operands[0]].attributes.get("metadata")
    return metadata and (metadata, each.shape.without_layout)


def _size(
    after: Computation, end: str, inputs: set[str], preserved: Container[str], target: Module
) -> int:
    """Counts the new instructions that make `end`. 0 unless they read just these inputs."""
    seen, waiting, called = {end}, [end], 0
    while waiting:
        each = after[waiting.pop()]
        called += _instruction_count(each.callees, target.computations)
        for name in set(each.operands) - seen:
            seen.add(name)
            if name not in inputs:
                if name in preserved or len(seen) > _LARGEST_EXPANSION:
                    return 0
                waiting.append(name)
    return len(seen) - len(inputs) + called if seen >= inputs else 0


def _instruction_count(names: Iterable[str], computations: Mapping[str, Computation]) -> int:
    return sum(len(computations.get(name, ())) for name in names)
