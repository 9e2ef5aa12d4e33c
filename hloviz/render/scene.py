"""Scenes: bounded, immutable extracts of a module, for the terminal and for pictures alike.

A scene holds no reference to the module, so another thread may draw it while the timeline moves.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloviz.render.changes import ComputationChange, Status, net_changes
from hloviz.render.parts import Part, changed_part, unchanged_part
from hloviz.render.summaries import is_wrapper, reducer_words
from hloviz_core.analysis.neighbourhood import nearest
from hloviz_core.history.step import StepRecord
from hloviz_core.ir import Computation, Module
from hloviz_core.ir.source import StackFrames
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.words import counted

STEP_LIMIT = 150
MODULE_LIMIT = 5_000
AROUND_LIMIT = 25
CONTEXT = 6
_MOVED_LIMIT = 48  # cards for what only moved, which says less than an edit


class Focus(NamedTuple):
    """Instructions to show besides what changed. They do not count towards a scene's limit."""

    computation: str
    names: Collection[str]


@dataclass(frozen=True, slots=True)
class Scene:
    title: str
    reason: str
    parts: tuple[Part, ...]  # the main computation first; none where only a header changed
    compares: bool  # whether it has a before and an after; if not, the two sides are equal
    inferred: bool = False
    left_out: int = 0  # instructions that belong in it, but exceed its limit
    notes: tuple[str, ...] = ()  # sentences for the reader, one of them on `left_out`
    centre: str = ""  # an instruction of the first part, for a picture to point out
    stack_frames: StackFrames = StackFrames()  # noqa: RUF009 (it is frozen)


def step_scene(
    module_after: Module,
    step: StepRecord,
    limit: int = STEP_LIMIT,
    context: int = CONTEXT,
    focus: Focus | None = None,
) -> Scene:
    """What the step touched, its direct neighbours, and the nearest up to `context` unchanged.

    A step that touches more gets less of that last kind, so that it stays compact.
    """
    rewrite = step.rewrite
    title = f"Step {step.number} · {step.run.label} · {rewrite.rule}"
    scene = _comparison(module_after, [step], limit, context, focus, no_progress)
    return replace(scene, title=title, reason=rewrite.reason)


def pass_scene(
    module_after: Module,
    steps: Sequence[StepRecord],
    limit: int = STEP_LIMIT,
    focus: Focus | None = None,
    progress: Progress = no_progress,
) -> Scene:
    """The net effect of one or more consecutive steps, given the module after the last."""
    first, last = steps[0].number, steps[-1].number
    passes = ", ".join(dict.fromkeys(step.run.label for step in steps))
    title = f"Steps {first}–{last} · {passes}" if last > first else f"Step {first} · {passes}"
    counts = Counter(step.rewrite.rule for step in steps)
    rules = [f"{number}× {rule}" for rule, number in counts.most_common(6)]
    if len(counts) > len(rules):
        rules.append(f"and {len(counts) - len(rules)} other kinds")
    scene = _comparison(module_after, steps, limit, CONTEXT, focus, progress)
    return replace(scene, title=title, reason=", ".join(rules))


def module_scene(
    module: Module,
    computation: str | None = None,
    names: Collection[str] | None = None,
    limit: int = MODULE_LIMIT,
) -> Scene:
    """Some instructions of a computation, or all; with no computation, the whole module.

    That is every computation but the fused ones, the wrapped ones and the simple reducers.
    """
    homes = [module.computations[computation]] if computation else _worth_drawing(module)
    parts, wanted, room = [], 0, limit
    for home in homes:
        chosen = home.instructions if names is None else names
        wanted += len(chosen)
        if room > 0:
            parts.append(unchanged_part(module.computations, home, chosen, room))
            room -= len(parts[-1].nodes)
    left_out = wanted - (limit - room)
    title = f"{module.name} · {computation}" if computation else module.name
    if names is not None:
        size = f"{len(names):,} of {counted(len(homes[0]), 'instruction')}"
    else:
        size = f"{counted(wanted, 'instruction')} in {counted(len(homes), 'computation')}"
    note = f"Too large to draw whole: {counted(left_out, 'instruction')} left out."
    notes, frames = (note,) if left_out else (), module.header.stack_frames
    return Scene(title, size, tuple(parts), False, False, left_out, notes, "", frames)


def neighbourhood_scene(module: Module, name: str, limit: int = AROUND_LIMIT) -> Scene:
    """The instructions nearest to the one that a user names."""
    home, centre = module.find(name)
    scene = module_scene(module, home.name, nearest(home, [centre.name], limit), limit)
    return replace(scene, title=f"{scene.title} · around {centre.name}", centre=centre.name)


def with_fusions(scene: Scene, module: Module, limit: int = MODULE_LIMIT) -> Scene:
    """The scene with the body of each fusion in it, as far as `limit` nodes in all allow."""
    parts = list(scene.parts)
    seen = {part.computation for part in parts}
    room, closed = limit - sum(len(part.nodes) for part in parts), 0
    for part in parts:  # it grows, since a fusion may hold fusions
        for name in _fused_computations(part):
            if name in seen or (body := module.computations.get(name)) is None:
                continue
            seen.add(name)
            if len(body) > room:
                closed += 1
            else:
                parts.append(unchanged_part(module.computations, body, body.instructions, room))
                room -= len(body)
    note = f"Too large to expand every fusion: {closed:,} left closed."
    return replace(scene, parts=tuple(parts), notes=scene.notes + ((note,) if closed else ()))


def _comparison(
    module: Module,
    steps: Sequence[StepRecord],
    limit: int,
    context: int,
    focus: Focus | None,
    progress: Progress,
) -> Scene:
    """The scene of some steps, without its title and reason."""
    changes = net_changes(module, steps, progress)
    gone = {each.name: each for change in changes if (each := change.removed_computation())}
    computations = ChainMap(gone, module.computations)
    chosen = {focus.computation: list(focus.names)} if focus else {}
    total = sum(len(change.touched) for change in changes)
    # Where changes must be left out anyway, a little context is worth a few more of them.
    spare = min(context, limit // 10) if total > limit else 0
    shown = _edited_to_show(changes, limit - spare, steps[0].rewrite)
    room = limit - sum(map(len, shown))
    moved = _moved_to_show(changes, shown, min(max(room - context, 0), _MOVED_LIMIT))
    room -= sum(map(len, moved))
    parts: list[Part] = []
    left_out = unmoved = 0
    for change, edited, carried in zip(changes, shown, moved, strict=True):
        # The first leaves half of the room to the rest.
        share, names = room if change is changes[-1] else room // 2, edited or carried[:context]
        filling = (context // 2 if parts else context) - len(edited + carried) // 2
        around = change.context(names, share, max(filling, 0)) if names else []
        room -= len(around)
        wanted = (name for name in chosen.pop(change.computation, ()) if change.knows(name))
        if everything := {*edited, *carried, *around, *wanted}:
            parts.append(changed_part(computations, change, everything))
        left_out += len(set(change.touched) - everything)
        unmoved += sum(name not in everything for name in change.carried_over if change.after(name))
    for name, names in chosen.items():  # the focus lies in a computation that did not change
        parts.append(unchanged_part(computations, module.computations[name], names, len(names)))
    notes = _header_notes(steps)
    if left_out:
        notes.append(f"Too large to show whole: {left_out:,} of {total:,} changes left out.")
    if unmoved:
        notes.append(f"Not shown: {counted(unmoved, 'instruction')} that only moved.")
    if not total and not any(change.carried_over for change in changes):
        notes.append("No instruction changed.")
    inferred, frames = any(step.rewrite.inferred for step in steps), module.header.stack_frames
    return Scene("", "", tuple(parts), True, inferred, left_out, tuple(notes), "", frames)


def _edited_to_show(
    changes: list[ComputationChange], limit: int, rewrite: Rewrite
) -> list[list[str]]:
    """The touched names to show of each. A huge one leaves half of the room to those after it."""
    waiting = sum(len(change.touched) for change in changes)
    anchors = [rewrite.subject, *(name for pair in rewrite.replacements[:1] for name in pair)]
    shown, room = [], limit
    for change in changes:
        waiting -= len(change.touched)
        count = max(room - waiting, (room + 1) // 2)
        shown.append(change.most_connected(change.touched, count, anchors))
        room -= len(shown[-1])
    return shown


def _moved_to_show(
    changes: list[ComputationChange], edited: list[list[str]], limit: int
) -> list[list[str]]:
    """The names to show of each among those that only moved: new ones, each with its old self."""
    if not any(change.carried_over for change in changes):
        return [[] for _ in changes]
    by_name = {change.computation: change for change in changes}
    shown: dict[str, dict[str, None]] = {name: {} for name in by_name}
    for change, names in zip(changes, edited, strict=True):
        arrived = list(filter(change.after, change.carried_over))
        anchors = [each for name in names for each in change.predecessors(name)]
        for name in change.most_connected(arrived, limit // 2, anchors):
            limit -= 2
            shown[change.computation][name] = None
            old = change.origins.get(name)
            if old and (home := by_name.get(old.computation)) and home.before(old.name):
                shown[old.computation][old.name] = None
    return [
        [name for name in shown[change.computation] if change.status(name) is Status.MOVED]
        for change in changes
    ]


def _header_notes(steps: Sequence[StepRecord]) -> list[str]:
    was, now = steps[0].rewrite.delta.header_before, steps[-1].rewrite.delta.header_after
    if was is now:
        return []
    old, new = ({"name": h.name, "entry": h.entry, **h.attributes} for h in (was, now))
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    return [f"The module's header changed: {', '.join(keys)}."] if keys else []


def _worth_drawing(module: Module) -> list[Computation]:
    """The computations that get a frame, callers first, so that a limit cuts the innermost."""
    folded: set[str] = set()
    for _, each in module.walk():
        if callees := each.attributes.callees:
            folded.update(callees if is_wrapper(each) else reducer_words(module.computations, each))
    others = (each for each in reversed(module.ordered()) if each is not module.entry)
    return [module.entry, *(each for each in others if each.name not in folded)]


def _fused_computations(part: Part) -> Iterable[str]:
    for node in part.nodes:
        for instruction in (node.before, node.after):
            if instruction and is_wrapper(instruction):
                yield from instruction.attributes.callees
