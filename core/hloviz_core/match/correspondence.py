"""What became of each instruction across one step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple


class Place(NamedTuple):
    computation: str
    name: str


as_place: Callable[[tuple[str, str]], Place] = partial(tuple.__new__, Place)
"""Several times faster than `Place`, for loops over all the steps of a history."""


@dataclass(frozen=True, slots=True)
class Correspondence:
    """Links the instructions after a step to those before it.

    An instruction that is in no map is the same as its namesake, or, without one, removed or added.
    `moved`, `resharded` and `rewritten` lead from a place after the step to a place before it.
    """

    moved: Mapping[Place, Place] = field(default_factory=dict)
    """The same instruction in another place or under another name. The original may stay too."""

    resharded: Mapping[Place, Place] = field(default_factory=dict)
    """One device's shard of a global value."""

    rewritten: Mapping[Place, Place] = field(default_factory=dict)
    """Made to replace the old instruction, or as a part of what replaces it."""

    merged: Mapping[Place, Place] = field(default_factory=dict)
    """From an old instruction to one that was there already, and took over its users."""

    def origin(self, place: Place) -> Place | None:
        """The instruction before the step that this one stems from, if it is not its namesake."""
        return self.moved.get(place) or self.resharded.get(place) or self.rewritten.get(place)


NO_LINKS = Correspondence()
