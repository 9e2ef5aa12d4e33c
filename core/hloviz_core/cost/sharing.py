"""Decides which results are written over an operand, by the rules of XLA's buffer assignment."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import chain

from hloviz_core.analysis.devices import is_scheduled_for_gpu
from hloviz_core.analysis.flow import Nested
from hloviz_core.cost.aliasing import reads_elementwise
from hloviz_core.cost.memory import Buffer, take_turns
from hloviz_core.ir import Module
from hloviz_core.ir.walk import breadth_first, reached
from hloviz_core.progress import Progress, reporting

_Inputs = tuple[Buffer, Sequence["Nested[Buffer]"]]


class BufferSharing:
    """Collects how the buffers of a run are tied to one another, and then lets them share.

    XLA gives a place of their own to the state of a loop, to the results of branches, and to a
    donated argument with its result. Temporaries share among themselves, and may borrow a
    result's place while that is free.
    """

    def __init__(self, module: Module, on_host: Container[Buffer]) -> None:
        self.inputs: list[_Inputs] = []  # of each new buffer
        self.updates: list[tuple[Buffer, Buffer]] = []  # a new buffer, and the one it updates
        self.trips: dict[Buffer, Buffer] = {}  # a loop's slot, and its value after a trip
        self.donations: dict[Buffer, Buffer] = {}  # an argument, and the result that replaces it
        self.branched: dict[Buffer, int] = {}  # an operand of a conditional, and when that ends
        self.last_reads: set[tuple[Buffer, int]] = set()  # of such an operand, in each branch
        self.merges: list[tuple[Buffer, Buffer]] = []  # a branch's result, and the last branch's
        self.results: set[Buffer] = set()  # of the entry
        self.read_only: set[Buffer] = set()
        self._module, self._on_host = module, on_host
        # Once a module is scheduled, only a GPU writes a result over an operand of another shape.
        self._may_reshape = not module.is_scheduled or is_scheduled_for_gpu(module)

    def share(self, progress: Progress) -> None:
        """Ends each buffer just before the result that is written over it begins."""
        pairs = self._updates_in_place()
        for old in self._overwritten(pairs, reporting(self.inputs, progress)):
            old.end -= 1
        if self.merges:
            self._share_among_branches(pairs)

    def peak(self, curve: list[int]) -> int:
        """The top of a curve once buffers share, where none are merged. It looks only near the top.

        At any place, sharing saves at most the buffers that start there.
        """
        least = list(curve)
        for new, _ in chain(self.inputs, self.updates):
            least[new.start] -= new.size
        floor, shared = max(least), list(curve)
        near = (each for each in self.inputs if curve[each[0].start] > floor)
        for old in self._overwritten(self._updates_in_place(), near):
            shared[old.end] -= old.size
        return max(shared)

    def _updates_in_place(self) -> list[tuple[Buffer, Buffer]]:
        return [(old, new) for new, old in self.updates if self._can_follow(old, new)]

    def _overwritten(
        self, pairs: list[tuple[Buffer, Buffer]], results: Iterable[_Inputs]
    ) -> set[Buffer]:
        """The buffers that these updates, or one of these results, are written over."""
        donors = {result: argument for argument, result in self.donations.items()}
        reserved = {*self.trips, *self.trips.values(), *self.donations, *donors}
        reserved.update(result for result, _ in self.merges)
        later = {old: new for new, old in self.updates} | self.trips
        earlier = {new: old for old, new in later.items()}

        def may_borrow(old: Buffer, new: Buffer) -> bool:
            """Whether one of the two fits in the place of the other, for all of its life."""
            if result := self.donations.get(old):
                last = max(_chain(new, later), key=lambda each: each.end)
                return self._precedes(last, result)
            if donor := donors.get(new):
                first = min(_chain(old, earlier), key=lambda each: each.start)
                return self._precedes(donor, first)
            return new in self.results and new not in reserved

        def may_share(old: Buffer, new: Buffer) -> bool:
            if (old in reserved) != (new in reserved):
                return may_borrow(old, new)
            # Among temporaries, XLA shares no buffer that an update in place already shares.
            is_updated = old in earlier or new in later
            return old in reserved or new in self.results or not is_updated

        updated = {new for _, new in pairs}
        taken = {old for old, _ in pairs}
        for new, inputs in results:
            for number, old in enumerate(() if new in updated else inputs):
                if (
                    isinstance(old, Buffer)
                    and old.end == new.start
                    and old not in taken
                    and may_share(old, new)
                    and self._can_overwrite(old, new, number)
                ):
                    taken.add(old)
                    break
        return taken

    def _share_among_branches(self, updates: list[tuple[Buffer, Buffer]]) -> None:
        """Counts once the results of a conditional's branches, and the operands they update."""
        ties = [*self.merges]
        for new, old in self.updates:
            if self.branched.get(old) == old.end and (old, new.start) in self.last_reads:
                ties.append((old, new))
        tied = defaultdict[Buffer, list[Buffer]](list)
        for old, new in ties + updates:
            if old.size == new.size and self.read_only.isdisjoint((old, new)):
                tied[old].append(new)
                tied[new].append(old)
        done: set[Buffer] = set()
        for first, _ in ties:
            if first not in done:
                group = list(breadth_first([first], tied.__getitem__))
                take_turns(group)
                done.update(group)

    def _precedes(self, old: Buffer, new: Buffer) -> bool:
        """Whether `old` is free by the time that `new` is written."""
        if old.end != new.start:
            return old.end < new.start
        names = new.instruction.operands
        name = old.instruction.name
        return self._can_overwrite(old, new, names.index(name) if name in names else 0)

    def _can_follow(self, old: Buffer, new: Buffer) -> bool:
        return (
            old.end == new.start
            and old.size == new.size
            and old not in self.read_only
            and (old in self._on_host) == (new in self._on_host)
        )

    def _can_overwrite(self, old: Buffer, new: Buffer, operand: int) -> bool:
        return (
            self._can_follow(old, new)
            and (self._may_reshape or old.shape == new.shape)
            and reads_elementwise(self._module, new.instruction, operand, self._may_reshape)
        )


def _chain(start: Buffer, links: dict[Buffer, Buffer]) -> set[Buffer]:
    return reached([start], lambda each: [links[each]] if each in links else [])
