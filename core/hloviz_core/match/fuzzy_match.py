"""Matches what two unrelated modules have alike, beyond what they provably share.

One difference changes the value of everything downstream. So matches spread along edges from
those already made, and new ones are seeded where the nearest few levels of operands agree.
"""

from collections.abc import Callable, Hashable

from hloviz_core.ir import Computation, Instruction
from hloviz_core.match.pair import ComputationPair, equal_groups
from hloviz_core.match.values import ValueTable

_DEPTHS = (6, 3, 1, 0)


def guess(pair: ComputationPair, table: ValueTable) -> None:
    """Adds to the pair's origins what is only alike, and not known to hold the same value."""
    if len(pair.origins) < min(len(pair.before), len(pair.after)):
        _Guesser(pair, table).run()


class _Guesser:
    def __init__(self, pair: ComputationPair, table: ValueTable) -> None:
        self._before, self._after, self._origins = pair.before, pair.after, pair.origins
        self._pair, self._table = pair, table
        self._taken = set(pair.origins.values())

    def run(self) -> None:
        before, after, form = self._before, self._after, self._table.form

        def same_form(old: Instruction, new: Instruction) -> bool:
            return form(old) == form(new)

        if before.root.opcode == after.root.opcode:
            self._join(before.header.root, after.header.root)
        self._spread(list(self._origins), same_form)
        old_views, new_views = self._views(before), self._views(after)
        for depth in _DEPTHS:
            self._spread(self._seed(old_views[depth], new_views[depth]), same_form)
        self._spread(list(self._origins), lambda old, new: old.opcode == new.opcode)
        if self._same_inputs(before.root, after.root):
            self._join(before.header.root, after.header.root)
        self._spread(list(self._origins), self._same_inputs)

    def _join(self, old: str, new: str) -> bool:
        if old in self._taken or new in self._origins:
            return False
        self._origins[new] = old
        self._taken.add(old)
        return True

    def _spread(
        self, waiting: list[str], agree: Callable[[Instruction, Instruction], bool]
    ) -> None:
        """Matches the operands of matched instructions, and users that leave no choice."""
        before, after = self._before, self._after
        while waiting:
            new = after[waiting.pop()]
            old = before[self._origins[new.name]]
            neighbours = list(zip(old.operands, new.operands, strict=False))
            if _is_telling(new):
                neighbours += self._sole_users(old.name, new.name)
            for was, now in neighbours:
                is_parameter = "parameter" in (before[was].opcode, after[now].opcode)
                if not is_parameter and agree(before[was], after[now]) and self._join(was, now):
                    waiting.append(now)

    def _sole_users(self, old: str, new: str) -> list[tuple[str, str]]:
        """Unmatched users, one on each side, that have one form and otherwise matched operands."""

        def key(user: Instruction, rename: Callable[[str], str | None]) -> Hashable:
            return self._table.form(user), tuple(map(rename, user.operands))

        if self._origins.keys() >= self._after.successors(new):  # as for most, and quicker so
            return []
        olds = [user for user in self._before.users(old) if user.name not in self._taken]
        news = [user for user in self._after.users(new) if user.name not in self._origins]
        was = ((key(u, lambda name: name if name in self._taken else None), u) for u in olds)
        now = ((key(u, self._origins.get), u) for u in news)
        return [(a[0], b[0]) for a, b in equal_groups(was, now) if len(a) == 1]

    def _same_inputs(self, old: Instruction, new: Instruction) -> bool:
        return bool(old.operands) and self._pair.same_operands(old, new)

    def _views(self, computation: Computation) -> list[dict[str, int]]:
        """By depth, a number for what each instruction looks like down to there."""
        number, instructions = self._table.number, computation.ordered()
        views = [
            {i.name: number((self._table.form(i), i.metadata.get("op_name"))) for i in instructions}
        ]
        for _ in range(max(_DEPTHS)):
            last = views[-1]
            views.append(
                {
                    i.name: number(("view", last[i.name], *map(last.get, i.operands)))
                    for i in instructions
                }
            )
        return views

    def _seed(self, old_view: dict[str, int], new_view: dict[str, int]) -> list[str]:
        """Matches those that look alike, in order, if both sides have as many of them."""
        was = ((old_view[i.name], i) for i in self._before if i.name not in self._taken)
        now = ((new_view[i.name], i) for i in self._after if i.name not in self._origins)
        seeds = []
        for olds, news in equal_groups(was, now):
            if _is_telling(self._after[news[0]]):
                seeds += [new for old, new in zip(olds, news, strict=True) if self._join(old, new)]
        return seeds


def _is_telling(instruction: Instruction) -> bool:
    """Whether it says anything on where in the computation it belongs. A constant does not."""
    return instruction.opcode != "constant"
