"""Searches for the smallest module that still passes a test."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from typing import TypeVar

from hloviz_core.analysis.verify import verify
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.attributes import ANNOTATION_KEYS, CONTROL_KEY
from hloviz_core.reduce import replace
from hloviz_core.reduce.extract import assemble, extract, inseparable

T = TypeVar("T")
Test = Callable[[Module, str], bool]  # given a module and its text

_DISPENSABLE = (
    tuple(ANNOTATION_KEYS),
    ("frontend_attributes",),
    ("sharding",),
    ("backend_config",),
    (CONTROL_KEY,),
)


class Reducer:
    """Shrinks a module by delta debugging, while a test passes.

    `best` is always the smallest module that has passed, so a run may be cut off at any time.
    The test sees no module twice, and none with a problem that the first one did not have.
    """

    def __init__(
        self, module: Module, test: Test, on_try: Callable[["Reducer"], None] = lambda _: None
    ) -> None:
        """Starts from a module that passes the test."""
        self.best = module
        self.tries = 0
        self._current = module  # may be one larger than the best, where a cut added a tuple
        self._test = test
        self._on_try = on_try
        self._known_problems = _problems(module)
        self._passed = {_digest(str(module)): True}

    def run(self) -> Module:
        size = None
        while size is None or self.best.instruction_count < size:
            size = self.best.instruction_count
            self._cut_entry()
            while self._descend():
                self._cut_entry()
            for first_or_last in (0, -1):
                bypassed = partial(replace.bypassed, choice=first_or_last)
                self._replace(bypassed, replace.bypass_candidates, with_entry=True)
            self._replace(replace.zeroed, replace.is_worth_zeroing, with_entry=False)
        self._current = self.best
        for keys in _DISPENSABLE:
            self._attempt(replace.without_attributes(self._current, keys))
        return self.best

    def presearch(self, quick_test: Test) -> None:
        """Searches by a quicker test, and keeps what that finds if the real test agrees."""

        def on_try(other: Reducer) -> None:
            self.tries = other.tries
            self._on_try(self)

        self._attempt(Reducer(self.best, quick_test, on_try).run())

    def _attempt(self, candidate: Module) -> bool:
        text = str(candidate)
        if (key := _digest(text)) not in self._passed:
            is_valid = _problems(candidate) <= self._known_problems
            self.tries += is_valid
            self._passed[key] = is_valid and self._test(candidate, text)
        if self._passed[key]:
            self._current = candidate
            if candidate.instruction_count <= self.best.instruction_count:
                self.best = candidate
        self._on_try(self)
        return self._passed[key]

    def _cut_entry(self) -> None:
        """Keeps a part of the entry, which moves the root up, cuts operands and drops outputs."""
        module, groups = self._current, inseparable(self._current.entry)

        def keeping(kept: Sequence[list[str]]) -> bool:
            names = {name for group in kept for name in group}
            return bool(names) and self._attempt(extract(module, module.entry, names))

        _minimize(groups, keeping)
        if self._current is module:
            keeping(groups)  # which still drops the parameters that nothing uses

    def _descend(self) -> bool:
        """Makes a computation that the entry calls the entry."""
        module = self._current
        names = dict.fromkeys(name for each in module.entry for name in each.callees)
        callees = [module.computations[name] for name in names if name != module.entry.name]
        candidates = (
            assemble(module, callee, module.computations.values())
            for callee in sorted(callees, key=len, reverse=True)
        )
        size = module.instruction_count
        return any(each.instruction_count < size and self._attempt(each) for each in candidates)

    def _replace(
        self,
        change: replace.Change,
        applies: Callable[[Computation, Instruction], object],
        *,
        with_entry: bool,
    ) -> None:
        module = self._current
        homes = replace.bodies(module) + ([module.entry] if with_entry else [])
        places = [(home.name, each.name) for home in homes for each in home if applies(home, each)]

        def keeping(kept: Sequence[replace.Place]) -> bool:
            return self._attempt(replace.changed(module, change, set(places).difference(kept)))

        if places:
            _minimize(places, keeping)


def _minimize(items: Sequence[T], keeping: Callable[[Sequence[T]], bool]) -> None:
    """Delta debugging: drops ever shorter runs of items, from the last, while `keeping` holds."""
    for length in _halvings(len(items)):
        end = len(items)
        while end > 0:
            start = max(end - length, 0)
            rest = [*items[:start], *items[end:]]
            if keeping(rest):
                items = rest
            end = start


def _halvings(length: int) -> Iterator[int]:
    while length > 1:
        yield length
        length = (length + 1) // 2
    yield 1


def _problems(module: Module) -> set[tuple[str, str]]:
    return {(problem.computation, problem.instruction) for problem in verify(module)}


def _digest(text: str) -> bytes:
    return sha256(text.encode()).digest()
