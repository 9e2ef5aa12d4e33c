"""The questions that can be put to a history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from threading import Lock
from typing import NamedTuple

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.history.lineage.links import Place
from hloviz_core.history.lineage.lives import Life, Register, Stamp
from hloviz_core.history.split.renaming import Renaming
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History
from hloviz_core.ir import Instruction
from hloviz_core.ir.source import Frame

# These are shared so widely that following them would lead all over the module.
INCIDENTAL = ("constant", "broadcast", "parameter")


class Event(NamedTuple):
    step: Step
    place: Place  # of the instruction just after the step, or just before if that removes it
    what: str  # such as "cloned from copy.3"


@dataclass(frozen=True)
class Offspring:
    events: list[Event]  # oldest first, one for each step
    instructions: list[tuple[Place, Instruction]]  # those in the last module


@dataclass(frozen=True)
class Blame:
    place: Place
    instruction: Instruction
    history: list[Event]  # oldest first
    made_by: Step | None  # which clones and renames do not count as; None for the initial module
    first: Place | None  # the instruction of the initial module that it descends from
    stack: list[Frame]  # innermost first
    inherited_from: str  # the instruction whose stack that is, if it has none of its own


class Lineage:
    """Keep one for a history: it remembers the steps that it has followed. Any thread may ask.

    A name may be `computation/name`. Without a position, it is looked up in the last module that
    has it.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._register: Register | None = None
        self._lock = Lock()

    def blame(self, name: str, position: int | None = None) -> Blame:
        """Where did this come from? With a position, this needs no later step."""
        with self._lock:
            life = self._find(name, position)
            line = list(_ancestry(life))
            made_by = next((each.born for each in line if not each.is_clone), None)
            first = line[-1].place if line[-1].born is None else None
            stack = life.stamp.stack() if life.stamp else []
            lender = life.stamp.instruction.name if life.stamp and not life.owns_stamp else ""
            history = _past(line, position)
            return Blame(life.place, life.instruction, history, made_by, first, stack, lender)

    def fate(self, name: str, position: int | None = None) -> Offspring:
        """Where did this go? Without a position, all that it led to."""
        with self._lock:
            life = self._find(name, position)
            self._followed(None)
            if position is not None:
                return _offspring([life], position, any_merge=True)
            whole = _offspring([life], _number(life.born), any_merge=True)
            # Its own changes are all in its past.
            events = [each for each in whole.events if each[1:] != (life.place, "changed")]
            return Offspring(events, whole.instructions)

    def from_line(self, file: str, line: int) -> Offspring:
        """What this line led to, with whatever it calls. `file` may be the end of a path."""
        with self._lock:
            lives = [life for each in self._followed(None).by_name.values() for life in each]
            stamps = {life: life.stamp for life in lives if life.stamp}
            distinct = {_key(stamp): stamp for stamp in stamps.values()}
            stacks = {key: stamp.stack() for key, stamp in distinct.items()}
            wanted = _stacks_through(stacks, file, line)
            seeds = [life for life, stamp in stamps.items() if _key(stamp) in wanted]
            return _offspring(seeds, 0, any_merge=False)

    def _followed(self, position: int | None) -> Register:
        self._register = self._register or Register(self._history)
        self._register.advance(position)
        return self._register

    def _find(self, name: str, position: int | None) -> Life:
        register = self._followed(position)
        if position is not None and register.timeline.position < position:
            raise HloError(f"there is no step {position}: the last is {register.timeline.position}")
        scope, _, name = name.replace("%", "").rpartition("/")
        lives = [life for life in register.by_name.get(name, []) if scope in ("", life.place[0])]
        if not lives:
            hint = did_you_mean(name, register.by_name)
            raise HloError(f"{scope or 'the module'} never has an instruction {name}.{hint}")
        if position is None:
            ends = (
                life.ended.number - 1 if life.ended else register.timeline.position
                for life in lives
            )
            position = max(ends)
        lives = [life for life in lives if life.is_alive_at(position)]
        if not lives:
            raise HloError(f"there is no instruction {name} after step {position}")
        entry = register.timeline.module.header.entry
        lives = [life for life in lives if life.place.computation == entry] or lives
        if len(lives) > 1:
            choices = ", ".join("/".join(life.place) for life in lives[:5])
            raise HloError(f"{len(lives)} computations define {name}. Name one: {choices}")
        return lives[0]


def _number(step: Step | None) -> int:
    return step.number if step else 0


def _ancestry(life: Life | None) -> Iterator[Life]:
    while life:
        yield life
        life = life.parent


def _past(ancestry: list[Life], position: int | None) -> list[Event]:
    events = []
    for life in ancestry:
        changes = (step for step in life.changes if position is None or step.number <= position)
        events += [Event(step, life.place, "changed") for step in changes]
        if life.born:
            events.append(Event(life.born, life.place, _birth(life)))
            position = life.born.number - 1
    return _one_for_each_step(events)


def _birth(life: Life) -> str:
    if life.parent is None or life.born is None:
        return "created"
    parent = life.parent.place
    if isinstance(life.born.rewrite, Renaming):
        return f"renamed from {parent.name if parent.name != life.place.name else '/'.join(parent)}"
    return f"{'cloned' if life.is_clone else 'made'} from {parent.name}"


def _offspring(seeds: Iterable[Life], position: int, any_merge: bool) -> Offspring:
    since = dict.fromkeys(seeds, position)  # for each life, the step after which it counts
    waiting = list(since)
    while waiting:
        life = waiting.pop()
        for heir, start in _heirs(life, since[life], any_merge):
            if heir not in since or start < since[heir]:
                since[heir] = start
                waiting.append(heir)
    lives = sorted(since, key=lambda life: (life.instruction.opcode in INCIDENTAL, life.place))
    events = [
        Event(x.born, x.place, _birth(x)) for x in lives if x.born and x.born.number > since[x]
    ]
    for life in lives:
        later = [Event(m.step, life.place, f"replaced by {m.into.place.name}") for m in life.merges]
        later += [Event(step, life.place, "changed") for step in life.changes]
        events += [event for event in later if event.step.number > since[life]]
    events += [Event(life.ended, life.place, "removed") for life in lives if life.ended]
    left = [(life.place, life.instruction) for life in lives if life.ended is None]
    return Offspring(_one_for_each_step(events), sorted(left, key=lambda each: each[0]))


def _heirs(life: Life, start: int, any_merge: bool) -> Iterator[tuple[Life, int]]:
    """`any_merge` also follows a value into another that replaces it, and is no duplicate."""
    for child in life.children:
        if child.born and child.born.number > start:
            took_over = any(new == child.place.name for _, new in child.born.rewrite.replacements)
            if child.is_clone or took_over or child.instruction.opcode not in INCIDENTAL:
                yield child, child.born.number - 1
    is_incidental = life.instruction.opcode in INCIDENTAL
    for step, into, is_duplicate in life.merges:
        if step.number > start and (any_merge or (is_duplicate and not is_incidental)):
            yield into, step.number


def _one_for_each_step(events: list[Event]) -> list[Event]:
    """The first of each."""
    by_number = {event.step.number: event for event in reversed(events)}
    return [by_number[number] for number in sorted(by_number)]


_StampKey = tuple[str, int]


def _key(stamp: Stamp) -> _StampKey:
    return stamp.instruction.attributes["metadata"], id(stamp.tables)


def _stacks_through(stacks: dict[_StampKey, list[Frame]], file: str, line: int) -> set[_StampKey]:
    frames = {frame for stack in stacks.values() for frame in stack}
    files = sorted({frame.file for frame in frames})
    named = [each for each in files if _same_file(each, file)]
    if not files:
        raise HloError("this module has no metadata that names source lines")
    if not named:
        raise HloError(f"no instruction comes from {file}. The files are {', '.join(files[:9])}")
    lines = {frame.line for frame in frames if frame.file in named}
    if line not in lines:
        nearest = sorted(sorted(lines, key=lambda each: abs(each - line))[:3])
        hint = ", ".join(map(str, nearest))
        raise HloError(
            f"no instruction comes from {file}:{line}. The nearest lines with any: {hint}"
        )
    return {
        key
        for key, stack in stacks.items()
        if any(frame.line == line and frame.file in named for frame in stack)
    }


def _same_file(recorded: str, asked: str) -> bool:
    """Either path may be the end of the other."""
    ends = (reversed(PurePosixPath(path).parts) for path in (recorded, asked))
    return bool(recorded and asked) and all(a == b for a, b in zip(*ends, strict=False))
