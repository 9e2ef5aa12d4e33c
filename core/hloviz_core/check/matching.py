"""Proves by structure what needs no run, and narrows the rest to where the versions part."""

from collections.abc import Iterable, Sequence

from hloviz_core.analysis.counters import trip_count
from hloviz_core.check.operations import adapter_sharding, is_understood
from hloviz_core.check.scope import Goal, unshared_effects
from hloviz_core.check.terms import COURSE, TUPLE, CallFrame, Path, Term, Terms
from hloviz_core.check.views import premises_up_to_views
from hloviz_core.ir.shape import TOKEN

_MAX_LEAF_PAIRS = 5000  # two distinct leaves are seldom duplicates, so the search gives up
_WRAPPERS = ("bitcast", "convert", "reshape", "transpose")  # which a pass may move round a loop
_MAX_WRAPPERS = 3

_TermPair = tuple[Term, Term]


class TermMatcher:
    """Compares terms without running them."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._proven: set[_TermPair] = set()
        self._refuted: set[_TermPair] = set()  # as far as structure goes
        self._apart: set[_TermPair] = set()  # refuted whatever else is taken to hold
        self._is_inductive = False  # the proof in hand has taken some pair to hold

    def unsettled(self, goals: Iterable[Goal]) -> list[Goal]:
        """The goals that structure does not settle, with tuples taken apart."""
        return self._narrow(goals, through=None)

    def sources(self, goals: Iterable[Goal], by_name: bool = True) -> list[Goal]:
        """Like `unsettled`, but for an instruction that is only rewired, its operands instead.

        `by_name` keeps two instructions that merely have the same opcode from passing for one.
        """
        return self._narrow(goals, through="same name" if by_name else "all")

    def effect_goals(self, befores: list[Term], afters: list[Term]) -> tuple[list[Goal], str]:
        """Pairs side effects. Gives the goals on their operands, and what could not be paired."""
        goals, caveat, afters = [], "", list(afters)
        for old in befores:
            alike = [new for new in afters if new.opcode == old.opcode]
            new = max(alike, key=lambda x: (x.head == old.head, x.name == old.name), default=None)
            if new is None:
                caveat = f"it removes {old.name}, whose side effect no value shows"
                continue
            afters.remove(new)
            is_control = old.opcode in ("while", "conditional")
            if is_control and self._identical(*map(self._terms.effect_of, (old, new))):
                continue
            if old.opcode == "while" or not _is_congruent(old, new):
                caveat = f"it changes {old.name}, whose side effect no value shows"
                continue
            pairs = zip(old.operands, new.operands, strict=True)
            goals += [Goal(x.name, x, y) for x, y in pairs if x.shape.byte_size]
        if afters:
            caveat = f"it adds {afters[0].name}, whose side effect no value shows"
        return goals, caveat

    def _narrow(self, goals: Iterable[Goal], through: str | None) -> list[Goal]:
        found, seen = [], set()
        stack = list(goals)[::-1]
        while stack:
            label, before, after = goal = stack.pop()
            if before is after or (before, after) in seen:
                continue
            seen.add((before, after))
            is_narrowed = through == "all" or (through and before.name == after.name)
            inner = _operand_goals(before, after) if is_narrowed else []
            if inner and not _is_of_loop(before):
                stack += reversed(inner)
            elif _is_call(before) or _is_call(after):
                old, new = _inlined(before), _inlined(after)
                if old is not after and new is not before:  # else one is the other, inlined
                    stack.append(Goal(label, old, new))
            elif before.shape.is_tuple and before.shape.compatible(after.shape):
                stack += reversed(self._elements(goal))
            elif not (before.shape == after.shape == TOKEN or self._identical(before, after)):
                inner = inner or (self._within_loops(before, after) if through else [])
                stack += reversed(inner)
                found += [] if inner else [goal]
        return found

    def _within_loops(self, before: Term, after: Term) -> list[Goal]:
        """For one slot of two loops, goals on any one trip from which the slot's equality follows.

        The slots that no trip changes keep their first values. All others must be equal at first
        and after a trip, given that they are equal before it.
        """
        terms, (old, path), (new, other_path) = self._terms, before.origin(), after.origin()
        if not (_is_of_loop(before) and _is_of_loop(after)) or path != other_path:
            return []
        paths = list(old.shape.leaf_paths())
        if paths != list(new.shape.leaf_paths()) or not _count_alike(old, new):
            return []
        fixed = {at for at in paths if self._is_fixed(old, at) and self._is_fixed(new, at)}
        firsts = {at: [terms.element(x.operands[0], *at) for x in (old, new)] for at in paths}
        goals = [Goal(x.name, x, y) for at, (x, y) in firsts.items() if at not in fixed]
        if not all(goal.before.shape.compatible(goal.after.shape) for goal in goals):
            return []
        trips = terms.trip_from(old, old, fixed), terms.trip_from(new, old, fixed)
        conditions, states = (
            [terms.root(x) for x in frames] for frames in zip(*trips, strict=True)
        )
        pairs = [firsts[path]] if path in fixed else []
        pairs += [
            conditions,
            *([terms.element(x, *at) for x in states] for at in paths if at not in fixed),
        ]
        return goals + [Goal(x.name, x, y) for x, y in pairs]

    def _elements(self, goal: Goal) -> list[Goal]:
        element, stem = self._terms.element, goal.label.replace("}", ",")
        stem += "{" * (stem == goal.label)
        return [
            Goal(f"{stem}{i}}}", element(goal.before, i), element(goal.after, i))
            for i in range(len(goal.before.shape.elements))
        ]

    def _identical(self, before: Term, after: Term) -> bool:
        """Whether both are the same operations on the same values, once unfolded far enough.

        A pair that is met again is taken to hold. For the state of two loops, that is an induction
        over their trips.
        """
        if (before, after) in self._refuted:
            return False
        path: dict[_TermPair, None] = {}  # from the goal to the pair in hand
        waiting, seen, leaf_pairs = [[(before, after)]], set[_TermPair](), 0
        self._is_inductive = False
        while waiting[-1] or path:
            if not waiting[-1]:
                waiting.pop()
                done, _ = path.popitem()
                if not self._is_inductive:
                    self._proven.add(done)
                continue
            old, new = pair = waiting[-1].pop()
            if old is new or pair in self._proven:
                continue
            if pair in seen:
                self._is_inductive = True
                continue
            seen.add(pair)
            leaf_pairs += old.is_leaf and new.is_leaf
            gives_up = leaf_pairs > _MAX_LEAF_PAIRS
            needed = None if gives_up or pair in self._apart else self._premises(old, new, seen)
            if needed is None:
                self._refuted.add((before, after))
                if not (gives_up or self._is_inductive):  # many results may rest on it
                    self._apart.update(path, [pair])
                return False
            path[pair] = None
            waiting.append(list(needed))
        self._proven |= seen
        return True

    def _premises(self, old: Term, new: Term, seen: set[_TermPair]) -> list[_TermPair] | None:
        """Pairs that, if each is identical, make these two so. None where no rule applies."""
        if old.head == new.head == COURSE:
            return self._in_step(old.operands[0], new.operands[0])
        is_split = TUPLE in (old.head, new.head) or _is_of_loop(old) or _is_of_loop(new)
        if is_split and old.shape.is_tuple and old.shape.compatible(new.shape):
            return [goal[1:] for goal in self._elements(Goal("", old, new))]
        if branches := self._by_branch(old, new):
            return branches
        if _is_congruent(old, new) and not _is_of_loop(old):
            return list(zip(old.operands, new.operands, strict=True))
        if old.unfold and not (old.is_leaf and _is_call(new)):
            return [(old.unfold(), new)]
        if new.unfold:
            return [(old, new.unfold())]
        if simpler := self._simpler(old):
            return [(simpler, new)]
        if simpler := self._simpler(new):
            return [(old, simpler)]
        return self._by_induction(old, new, seen) or premises_up_to_views(self._terms, old, new)

    def _by_branch(self, old: Term, new: Term) -> list[_TermPair] | None:
        """For parts of two conditionals that stay folded: the selectors, and each branch's part."""
        choices = [each.origin() for each in (old, new)]
        for choice, _ in choices:
            is_folded = choice.opcode == "conditional" and not (choice.is_leaf or choice.unfold)
            if not (is_folded and is_understood(choice.instruction)):
                return None
        terms, parts = self._terms, []
        for choice, path in choices:
            roots = map(terms.root, terms.branches(choice))
            parts.append([choice.operands[0], *(terms.element(root, *path) for root in roots)])
        return list(zip(*parts, strict=True)) if len(parts[0]) == len(parts[1]) else None

    def _simpler(self, term: Term) -> Term | None:
        """Drops an adapter that cuts nothing, or gives a fixed slot its first value."""
        if _cuts_nothing(term):
            return term.operands[0]
        wrappers, inner = _peeled(term)
        if (slot := _slot(inner)) is None:
            return None
        return (
            self._wrapped(wrappers, self._recurrence(*slot)[0]) if self._is_fixed(*slot) else None
        )

    def _is_fixed(self, loop: Term, path: Path) -> bool:
        first, following = self._recurrence(loop, path)
        while _cuts_nothing(following := following.unfolded()):
            following = following.operands[0]
        return following.carried_by == (loop, path) or following is first.unfolded()

    def _recurrence(self, loop: Term, path: Path) -> _TermPair:
        """A slot's first value, and its value after a trip."""
        terms = self._terms
        following = terms.root(terms.trip(loop).body)
        return terms.element(loop.operands[0], *path), terms.element(following, *path)

    def _in_step(self, old: Term, new: Term) -> list[_TermPair] | None:
        """What it takes for two loops or conditionals to go the same way, with the same effects."""
        terms = self._terms
        is_known = is_understood(old.instruction) and is_understood(new.instruction)
        if not is_known or old.opcode != new.opcode:
            return None
        bodies: list[Sequence[CallFrame]]
        if old.opcode == "conditional":
            bodies = [terms.branches(old), terms.branches(new)]
            needed = [(old.operands[0], new.operands[0])]
        elif _count_alike(old, new):
            bodies = [terms.trip(old), terms.trip(new)]
            needed = [(terms.root(bodies[0][0]), terms.root(bodies[1][0]))]
        else:
            return None
        if len(bodies[0]) != len(bodies[1]):
            return None
        for frames in zip(*bodies, strict=True):
            befores, afters = unshared_effects(terms, frames)
            if len(befores) != len(afters):
                return None
            needed += zip(map(terms.effect_of, befores), map(terms.effect_of, afters), strict=True)
        return needed

    def _by_induction(self, old: Term, new: Term, seen: set[_TermPair]) -> list[_TermPair] | None:
        """For slots of two loops in step, f(x) = g(y) if that holds at first and after a trip."""
        (outer, x), (other, y) = _peeled(old), _peeled(new)
        slots = _slot(x), _slot(y)
        if slots[0] is None or slots[1] is None or bool(x.carried_by) != bool(y.carried_by):
            return None
        loops = self._terms.effect_of(slots[0][0]), self._terms.effect_of(slots[1][0])
        self._is_inductive |= bool(x.carried_by)
        if x.carried_by and not (loops[0] is loops[1] or loops in seen or loops in self._proven):
            return None
        olds = [self._wrapped(outer, each) for each in self._recurrence(*slots[0])]
        news = [self._wrapped(other, each) for each in self._recurrence(*slots[1])]
        return [*zip(olds, news, strict=True), loops]

    def _wrapped(self, wrappers: list[Term], term: Term) -> Term:
        for each in reversed(wrappers):
            term = self._terms.apply(each.frame, each.instruction, [term], each.operand_shapes)
        return term


def _peeled(term: Term) -> tuple[list[Term], Term]:
    """The few changes of type or shape around a term, outermost first, and the term within."""
    wrappers: list[Term] = []
    while len(wrappers) < _MAX_WRAPPERS and (
        term.opcode in _WRAPPERS or adapter_sharding(term.instruction)
    ):
        wrappers.append(term)
        term = term.operands[0].unfolded()
    return wrappers, term


def _slot(term: Term) -> tuple[Term, Path] | None:
    """The loop and the slot, for an array of a loop's state, within the loop or after it."""
    if term.carried_by or not _is_of_loop(term) or term.shape.is_tuple:
        return term.carried_by
    return term.origin()


def _cuts_nothing(term: Term) -> bool:
    found = adapter_sharding(term.instruction)
    is_whole = found and found[0].kind in ("replicated", "manual") and term.operands
    return bool(is_whole and term.operands[0].shape.compatible(term.shape))


def _is_of_loop(term: Term) -> bool:
    whole = term.origin()[0]
    return whole.opcode == "while" and not whole.is_leaf and is_understood(whole.instruction)


def _count_alike(old: Term, new: Term) -> bool:
    """Whether two loops make as many trips, if their conditions agree."""
    stated = {each.instruction.known_trip_count for each in (old, new)}
    return len(stated) == 1 or all(map(_obeys_its_condition, (old, new)))


def _obeys_its_condition(loop: Term) -> bool:
    """Whether it has no known_trip_count, or one that its counter bears out."""
    if (stated := loop.instruction.known_trip_count) is None:
        return True
    module = loop.frame.version.module
    bare = loop.instruction.with_attributes({"backend_config": None})
    return stated == trip_count(module, module.computations[loop.frame.computation], bare)


def _operand_goals(before: Term, after: Term) -> list[Goal]:
    """Goals on the operands of an instruction that is only rewired, unless they swap places."""
    (old, path), (new, other_path) = before.origin(), after.origin()
    if path != other_path or (path and (old.unfold or new.unfold)) or not _is_congruent(old, new):
        return []
    if old.head != TUPLE and set(old.operands) == set(new.operands):
        return []
    return [Goal(x.name, x, y) for x, y in zip(old.operands, new.operands, strict=True)]


def _is_call(term: Term) -> bool:
    return term.unfold is not None and not term.is_leaf


def _inlined(term: Term) -> Term:
    return term.unfold() if term.unfold and not term.is_leaf else term


def _is_congruent(before: Term, after: Term) -> bool:
    if before.head != after.head or len(before.operands) != len(after.operands):
        return False
    if isinstance(before.head, int) and (before.unfold or after.unfold):
        return False  # this element may agree though the others do not
    pairs = zip(before.operands, after.operands, strict=True)
    return all(old.shape.compatible(new.shape) for old, new in pairs)
