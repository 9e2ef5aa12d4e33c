"""Stops rules that would fire for ever."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hloviz_core.errors import HloError
from hloviz_core.rewrite.rewrite import Rewrite

_FREE_STEPS = 200
_STEPS_PER_ORIGINAL = 10


def endless(rules: Iterable[str], growth: int, where: str) -> HloError:
    """Makes the error for rules that never stop.

    `growth` is how many instructions they added lately.
    """
    *others, last = dict.fromkeys(rules)
    if others:
        habit = "keep adding instructions" if growth > 0 else "undo each other"
        cause = f"rules {', '.join(others)} and {last} {habit}"
        way_out = "Make one decline what another makes"
    else:
        habit = "keeps adding instructions" if growth > 0 else "keeps rewriting its own result"
        cause = f"rule {last} {habit}"
        way_out = "Make it decline what it makes"
    return HloError(f"{cause} {where}, so the run was stopped. {way_out}.")


@dataclass
class _RewriteChain:
    """An original instruction, and all that rewrites have made of it."""

    origin: str
    steps: list[tuple[str, int]] = field(default_factory=list)  # the rule, and the growth
    originals: set[str] = field(default_factory=set)  # the origins of all it has drawn on


class RunawayDetector:
    """Detects endless rewriting in one computation, during one run of a pass.

    Real progress draws on more and more of the instructions that were there at the start, as when
    a slice moves up a long chain. A chain may take only so many steps for each of those.
    """

    def __init__(self) -> None:
        self._chains: dict[str, _RewriteChain] = {}

    def note(self, rewrite: Rewrite) -> None:
        edit = rewrite.delta.edit_in(rewrite.computation)
        assert edit is not None
        added, removed = edit.added, edit.removed
        if (chain := self._chains.get(rewrite.subject)) is None:
            chain = self._chains[rewrite.subject] = _RewriteChain(rewrite.subject)
        self._chains.update(dict.fromkeys(added, chain))
        drawn_on = {name for new in added for name in edit.after.instructions[new].operands}
        chain.originals.update(map(self._origin, drawn_on.union(removed)))
        chain.steps.append((rewrite.rule, len(added) - len(removed)))
        if len(chain.steps) > _FREE_STEPS + _STEPS_PER_ORIGINAL * len(chain.originals):
            raise _stopped(chain, rewrite.computation)

    def _origin(self, name: str) -> str:
        return self._chains[name].origin if name in self._chains else name


def _stopped(chain: _RewriteChain, computation: str) -> HloError:
    recent = chain.steps[len(chain.steps) // 2 :]
    # From one firing of a rule to its last, so that only whole rounds are counted.
    rules = [rule for rule, _ in recent]
    rounds = recent[rules.index(rules[-1]) + 1 :]
    growth = sum(added for _, added in rounds)
    return endless(sorted(set(rules)), growth, f"at {chain.origin} in {computation}")
