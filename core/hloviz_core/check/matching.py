"""Settles by structure what needs no run, and narrows the rest to where the versions part."""

from collections.abc import Iterable

from hloviz_core.check.scope import Goal
from hloviz_core.check.terms import Term, Terms

_MAX_LEAF_PAIRS = 200  # two distinct leaves are seldom duplicates, so the search gives up early


class Matcher:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._proven: set[tuple[Term, Term]] = set()

    def unsettled(self, goals: Iterable[Goal]) -> list[Goal]:
        """The goals that structure does not settle, with tuples taken apart."""
        return self._narrow(goals, through=None)

    def sources(self, goals: Iterable[Goal], by_name: bool = True) -> list[Goal]:
        """Like `unsettled`, but for an instruction that is only rewired, its operands instead.

        `by_name` keeps two instructions that merely have the same opcode from passing for one.
        """
        return self._narrow(goals, through="namesakes" if by_name else "all")

    def _narrow(self, goals: Iterable[Goal], through: str | None) -> list[Goal]:
        found, seen = [], set()
        stack = list(goals)[::-1]
        while stack:
            label, before, after = goal = stack.pop()
            if before is after or (before, after) in seen:
                continue
            seen.add((before, after))
            namesakes = through == "all" or (through and before.name == after.name)
            if namesakes and _is_rewired(before, after):
                pairs = zip(before.operands, after.operands, strict=True)
                stack += reversed([Goal(old.name, old, new) for old, new in pairs])
            elif _is_call(before) or _is_call(after):
                stack.append(Goal(label, _inlined(before), _inlined(after)))
            elif "tuple" in (before.opcode, after.opcode) and before.shape.compatible(after.shape):
                stack += reversed(self._elements(goal))
            elif not self._identical(before, after):
                found.append(goal)
        return found

    def _elements(self, goal: Goal) -> list[Goal]:
        element = self._terms.element
        return [
            Goal(f"{goal.label}{{{i}}}", element(goal.before, i), element(goal.after, i))
            for i in range(len(goal.before.shape.elements))
        ]

    def _identical(self, before: Term, after: Term) -> bool:
        """Whether both are the same operations on the same values, once unfolded far enough."""
        stack, seen, leaf_pairs = [(before, after)], set(), 0
        while stack:
            old, new = pair = stack.pop()
            if old is new or pair in seen or pair in self._proven:
                continue
            seen.add(pair)
            leaf_pairs += old.is_leaf and new.is_leaf
            if leaf_pairs > _MAX_LEAF_PAIRS:
                return False
            if _is_congruent(old, new):
                stack += zip(old.operands, new.operands, strict=True)
            elif old.unfold and not (old.is_leaf and _is_call(new)):
                stack.append((old.unfold(), new))
            elif new.unfold:
                stack.append((old, new.unfold()))
            elif "tuple" in (old.opcode, new.opcode) and old.shape.compatible(new.shape):
                stack += [goal[1:] for goal in self._elements(Goal("", old, new))]
            else:
                return False
        self._proven |= seen
        return True


def _is_call(term: Term) -> bool:
    return term.unfold is not None and not term.is_leaf


def _inlined(term: Term) -> Term:
    return term.unfold() if term.unfold and not term.is_leaf else term


def _is_congruent(before: Term, after: Term) -> bool:
    if before.head != after.head or len(before.operands) != len(after.operands):
        return False
    if before.opcode == "get-tuple-element" and (before.unfold or after.unfold):
        return False  # this element may agree though the others do not
    pairs = zip(before.operands, after.operands, strict=True)
    return all(old.shape.compatible(new.shape) for old, new in pairs)


def _is_rewired(before: Term, after: Term) -> bool:
    """Operands that only swap places make a change of this instruction, not of theirs."""
    if not _is_congruent(before, after):
        return False
    return before.opcode == "tuple" or set(before.operands) != set(after.operands)
