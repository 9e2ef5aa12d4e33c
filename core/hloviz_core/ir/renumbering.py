"""Gives a module the ranks that it would have if it were read from its text."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from hloviz_core.ir.computation import ComputationHeader
from hloviz_core.ir.module import Module


class Renumbering(NamedTuple):
    """The ranks that edits have left, in rising order, kept so that it can be undone.

    A pass of a dump is split from its snapshot alone, so its steps count from that snapshot's
    ranks. This leads there from the steps of the pass before, and changes no order.
    """

    computations: array[float]  # empty where they count from 0 already
    instructions: Mapping[str, array[float]]  # in each computation that was edited
    is_undoing: bool = False

    @staticmethod
    def of(module: Module, edited: Iterable[str], has_new: bool) -> Renumbering:
        """Notes a module's ranks. `has_new` says whether edits have added a computation."""
        homes = module.computations
        ranks = [each.header.rank for each in homes.values()]
        is_plain = not has_new and ranks == list(range(len(ranks)))
        return Renumbering(
            array("d", () if is_plain else sorted(ranks)),
            {x: array("d", sorted(homes[x].ranks.values())) for x in edited if x in homes},
        )

    @staticmethod
    def from_bytes(stored: bytes) -> Renumbering:
        head, _, rest = stored.partition(b"\n")
        lengths, ranks = json.loads(head), array("d", rest)
        ends = pairwise(accumulate(lengths.values(), initial=0))
        parts = {name: ranks[start:end] for name, (start, end) in zip(lengths, ends, strict=True)}
        return Renumbering(parts.pop(""), parts)

    def to_bytes(self) -> bytes:
        parts = {"": self.computations, **self.instructions}
        head = json.dumps({name: len(ranks) for name, ranks in parts.items()})
        return b"".join([f"{head}\n".encode(), *(each.tobytes() for each in parts.values())])

    def reversed(self) -> Renumbering:
        return self._replace(is_undoing=not self.is_undoing)

    def apply(self, module: Module) -> None:
        homes = module.computations
        for name, ranks in self.instructions.items():
            homes[name]._renumber(ranks if self.is_undoing else None)
        if self.computations:
            ordered = sorted(homes.values(), key=lambda each: (each.header.rank, each.name))
            wanted = self.computations if self.is_undoing else range(len(ordered))
            homes.clear()
            for home, rank in zip(ordered, wanted, strict=True):
                if home.header.rank != rank:
                    home.header = ComputationHeader(home.header.root, home.header.attributes, rank)
                homes[home.name] = home
