"""Reuses a search for a region that differs only in names, since models repeat their layers."""

from collections.abc import Hashable
from typing import NamedTuple

from hloviz_core.check.attempts import Counterexample
from hloviz_core.check.comparison import Mismatch
from hloviz_core.check.effort import Effort
from hloviz_core.check.feeds import Feed
from hloviz_core.check.region import Region
from hloviz_core.check.search import SearchOutcome, search

_MAX_SEARCHES = 20_000
_MAX_BYTES = 32 << 20  # of the arrays that findings hold


class _Finding(NamedTuple):
    """A counterexample without its region, which would keep a whole module alive."""

    pair: int  # its place among the region's
    element: str  # what the label adds to the pair's, such as `{1}`
    feed: Feed
    mismatch: Mismatch
    device: int
    place: int

    @staticmethod
    def of(found: Counterexample) -> "_Finding":
        pair, label, *_ = outputs = found.mismatch.outputs
        bare = outputs._replace(pair=None)  # type: ignore[arg-type]
        return _Finding(
            found.region.pairs.index(pair),
            label.removeprefix(pair.label),
            found.feed,
            found.mismatch._replace(outputs=bare),
            found.device,
            found.place,
        )

    def within(self, region: Region) -> Counterexample:
        pair = region.pairs[self.pair]
        outputs = self.mismatch.outputs._replace(pair=pair, label=pair.label + self.element)
        mismatch = self.mismatch._replace(outputs=outputs)
        return Counterexample(region, self.feed, mismatch, self.device, self.place)


class _Search(NamedTuple):
    outcome: SearchOutcome  # without its finding
    finding: _Finding | None
    work: int
    vain_searches: int


class SearchMemo:
    """Gives just what `search` would, so that no verdict depends on the checks before it."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Search] = {}
        self._bytes = 0

    def search(self, region: Region, effort: Effort, hint: Counterexample | None) -> SearchOutcome:
        if hint or region.signature is None:
            return search(region, effort, hint)
        machines = region.machines
        spent, vain = machines.spent, machines.vain_searches
        known = self._known.get(key := (region.signature, effort, vain))
        if known and spent + known.work <= machines.allowed:
            machines.spend(known.work)
            machines.vain_searches += known.vain_searches
            return known.outcome._replace(finding=known.finding and known.finding.within(region))
        outcome = search(region, effort)
        if machines.spent <= machines.allowed and self._has_room(outcome.finding):
            self._known[key] = _Search(
                outcome._replace(finding=None),
                _Finding.of(outcome.finding) if outcome.finding else None,
                machines.spent - spent,
                machines.vain_searches - vain,
            )
        return outcome

    def _has_room(self, finding: Counterexample | None) -> bool:
        if finding:
            size = finding.mismatch.outputs.before.nbytes + finding.mismatch.outputs.after.nbytes
            if finding.region.is_shrunken or self._bytes + size > _MAX_BYTES:
                return False
            self._bytes += size
        return len(self._known) < _MAX_SEARCHES
