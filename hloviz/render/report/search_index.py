"""Records which instructions and source lines each step touched, for the report's search."""

from hloviz.render.text import clipped
from hloviz_core.history.step import StepRecord
from hloviz_core.ir import Instruction
from hloviz_core.ir.source import StackFrames

_ROLES = ("made", "changed", "removed", "moved")
_LONGEST = 1_000


class SearchIndex:
    """Each name and each `file:line` is kept once, and steps refer to it by its number."""

    def __init__(self) -> None:
        self._terms: dict[tuple[str, bool], int] = {}  # a text, and whether it is a source line
        self._lines: dict[tuple[StackFrames, str], list[int]] = {}
        self._touched: list[list[list[int]]] = []

    def add(self, step: StepRecord) -> None:
        delta, moved = step.rewrite.delta, set(step.moved)
        found: dict[str, set[int]] = {role: set() for role in _ROLES}
        for edit in delta.edits:
            before, after = edit.before.instructions, edit.after.instructions
            for name in {**before, **after}:
                role = "removed" if name not in after else "changed" if name in before else "made"
                terms = found["moved" if name in moved else role]
                terms.add(self._number(name, False))
                for side, header in ((before, delta.header_before), (after, delta.header_after)):
                    if name in side:
                        terms.update(self._source_lines(header.stack_frames, side[name]))
        self._touched.append([sorted(found[role]) for role in _ROLES])

    def data(self) -> dict[str, object]:
        return {
            "roles": _ROLES,
            "terms": [clipped(text, _LONGEST) for text, _ in self._terms],
            "sourceTerms": [number for (_, is_line), number in self._terms.items() if is_line],
            "touched": self._touched,
        }

    def _number(self, text: str, is_line: bool) -> int:
        return self._terms.setdefault((text, is_line), len(self._terms))

    def _source_lines(self, frames: StackFrames, instruction: Instruction) -> list[int]:
        """Every frame of its stack, so that the line of a call finds what the callee made."""
        if (key := (frames, instruction.attributes.get("metadata", ""))) not in self._lines:
            stack = frames.stack(instruction.metadata)
            self._lines[key] = [self._number(str(frame), True) for frame in stack]
        return self._lines[key]
