"""One change to a module, with its description."""

from dataclasses import dataclass, field

from hloviz_core.ir import Delta
from hloviz_core.match.correspondence import NO_LINKS, Correspondence


@dataclass(frozen=True, slots=True)
class Rewrite:
    rule: str  # a rule's name; where inferred, a description such as `abs(multiply) → multiply`
    reason: str
    computation: str  # where it mainly happens; the delta may touch others too
    delta: Delta
    subject: str = ""  # the instruction that the rule matched, by its name before
    replacements: tuple[tuple[str, str], ...] = ()  # (old, new): new took over the users of old
    inferred: bool = False  # worked out from two snapshots, not seen as it happened
    correspondence: Correspondence = field(default=NO_LINKS, kw_only=True)
    bookkeeping: bool = field(default=False, kw_only=True)  # annotations, dead code, names
