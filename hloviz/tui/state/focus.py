"""The part of a computation that the listing is narrowed to."""

from dataclasses import dataclass, replace
from typing import Literal

from hloviz.tui.state.layers import layer_path
from hloviz_core.analysis.neighbourhood import between, dependencies, dependents, nearest
from hloviz_core.ir import Computation

SIZES = (3, 6, 12, 25, 50, 100, 200, 400, 800)


@dataclass(frozen=True)
class ListingFocus:
    """Describes which instructions to list, so that it holds from step to step."""

    kind: Literal["around", "dependencies", "dependents", "between", "layer"]
    computation: str  # for a layer, empty: it holds in any
    subjects: tuple[str, ...]  # one instruction, two, or the parts of a layer's name
    size: int = 12

    def __str__(self) -> str:
        first = self.subjects[0]
        return {
            "around": f"around {first}",
            "dependencies": f"what {first} depends on",
            "dependents": f"what depends on {first}",
            "between": f"between {first} and {self.subjects[-1]}",
            "layer": "/".join(self.subjects),
        }[self.kind]

    def resized(self, notches: int) -> "ListingFocus":
        index = SIZES.index(self.size) + notches
        return replace(self, size=SIZES[min(max(index, 0), len(SIZES) - 1)])

    def names(self, computation: Computation) -> set[str]:
        """The names in focus. It is empty where the focus does not apply to the computation."""
        subjects = self.subjects
        if self.kind == "layer":
            return {x.name for x in computation if layer_path(x)[: len(subjects)] == subjects}
        if computation.name != self.computation or not all(x in computation for x in subjects):
            return set()
        match self.kind:
            case "around":
                return set(nearest(computation, subjects, self.size))
            case "dependencies":
                return dependencies(computation, subjects[0])
            case "dependents":
                return dependents(computation, subjects[0])
            case "between":
                return between(computation, *subjects)
