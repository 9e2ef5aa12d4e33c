"""One rewrite on a timeline, and the run of a pass that it belongs to."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass

from hloviz_core.ir import Edit
from hloviz_core.match.correspondence import Place
from hloviz_core.rewrite.rewrite import Rewrite


@dataclass(frozen=True, slots=True)
class PassRun:
    """One run of a pass. A pass that runs again, as in a fixed-point loop, has another."""

    index: int  # its place in `History.passes`
    name: str
    pipeline: tuple[str, ...] = ()  # the enclosing pipelines and iterations, outermost first
    deduced: bool = False  # no file of the dump names this pass as the cause of the change

    @property
    def label(self) -> str:
        """The name for a reader, which says so if it is deduced."""
        return f"{self.name} (deduced)" if self.deduced else self.name


@dataclass(frozen=True, slots=True)
class StepRecord:
    """A rewrite with its place in a history."""

    number: int  # from 1; after this step, a timeline's position is this number
    run: PassRun
    rewrite: Rewrite

    @property
    def pass_name(self) -> str:
        return self.run.name

    @property
    def headline(self) -> str:
        inferred = " (inferred)" if self.rewrite.inferred else ""
        return f"step {self.number}, {self.run.label}: {self.rewrite.rule}{inferred}"

    @property
    def bookkeeping(self) -> bool:
        """Whether it only tidies: annotations, dead code, duplicates, names or order."""
        return self.rewrite.bookkeeping

    @property
    def removed(self) -> list[str]:
        return self._edited(lambda edit: edit.removed, {*self._moves.values()})

    @property
    def added(self) -> list[str]:
        return self._edited(lambda edit: edit.added, self._moves)

    @property
    def changed(self) -> list[str]:
        return self._edited(lambda edit: edit.changed, self._moves)

    @property
    def moved(self) -> list[str]:
        """The old and new names of what only changed place or name. No other list has them."""
        if not (moves := self._moves):
            return []
        places, edited = {*moves, *moves.values()}, {*self.removed, *self.added, *self.changed}
        names = (place[1] for place in self.touched if place in places)
        return [name for name in dict.fromkeys(names) if name not in edited]

    @property
    def touched(self) -> Iterator[tuple[str, str]]:
        """Yields the computation and the name of all that it removes, changes or adds."""
        for edit in self.rewrite.delta.edits:
            yield from ((edit.computation, n) for n in (*edit.before.instructions, *edit.added))

    @property
    def _moves(self) -> Mapping[Place, Place]:
        return self.rewrite.correspondence.moved

    def _edited(self, names: Callable[[Edit], list[str]], moved: Container[Place]) -> list[str]:
        return [
            name
            for edit in self.rewrite.delta.edits
            for name in names(edit)
            if (edit.computation, name) not in moved
        ]

    def as_json(self) -> dict[str, object]:
        return {
            "step": self.number,
            "pass": self.pass_name,
            "pass_deduced": self.run.deduced,
            "rule": self.rewrite.rule,
            "reason": self.rewrite.reason,
            "computation": self.rewrite.computation,
            "removed": self.removed,
            "added": self.added,
            "changed": self.changed,
            "moved": self.moved,
            "bookkeeping": self.bookkeeping,
            "inferred": self.rewrite.inferred,
        }
