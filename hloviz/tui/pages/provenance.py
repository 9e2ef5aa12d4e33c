"""Where an instruction came from, and where it went. Each row leads to its step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from hloviz.tui.links import Place, ToStep
from hloviz.tui.pages.code import code
from hloviz.tui.pages.facts import Fact, and_more, labelled, said, stack_rows
from hloviz.tui.pages.page import Row, TextPage
from hloviz_core.ir import Instruction

if TYPE_CHECKING:
    from hloviz_core.history.provenance.queries import Ancestry, Descendants, ProvenanceEvent

_HINT = "enter goes there · esc closes"
_MOST_ROWS = 500
_RECENT = 4


def blame_page(blame: Ancestry, instruction: Instruction) -> TextPage:
    first = (
        [(Text(f"{blame.first.name} in the input"), ToStep(0, blame.first))] if blame.first else []
    )
    rows = [
        Row(code(instruction), hang=None),
        *labelled("made by", [_maker(blame)]),
        *labelled("history", [*first, *_events(blame.history)]),
        *source_rows(blame),
    ]
    return TextPage(rows, f"Where {instruction.name} came from", _HINT)


def recent_history(blame: Ancestry) -> list[Fact]:
    """The step that made an instruction, and the last few that touched it."""
    recent = [each for each in blame.history[-_RECENT:] if each.step is not blame.made_by]
    maker, link = _maker(blame)
    lead = Text.assemble("made by " if blame.made_by else "", maker)
    more = [(Text("B lists all of it", "muted"), None)] * (len(blame.history) > _RECENT)
    return [(lead, link), *_events(recent), *more]


def source_rows(blame: Ancestry) -> Iterator[Row]:
    if not blame.stack:
        return said("source", ["not recorded"])
    return stack_rows(blame.stack, blame.inherited_from)


def descendants_page(
    title: str, descendants: Descendants, last: int, head: Sequence[Row]
) -> TextPage:
    """Lists the steps that touched something, and what is left of it after step `last`."""

    def listed(instructions: Sequence[tuple[Place, Instruction]]) -> list[Fact]:
        return [
            (Text.assemble(code(x), (f" in {place.computation}", "muted")), ToStep(last, place))
            for place, x in instructions[:_MOST_ROWS]
        ]

    left = listed(descendants.instructions) or [(Text("nothing: none of it is left"), None)]
    is_fused = descendants.kernels != descendants.instructions
    rows = [
        *head,
        *labelled("kernels", listed(descendants.kernels) if is_fused else [], wrap=False),
        *labelled("steps", _events(descendants.events) or [(Text("none touches it"), None)]),
        *labelled("ends as", left, wrap=False),
    ]
    size = f"{len(descendants.events):,} steps, {len(descendants.instructions):,} left"
    return TextPage(rows, title, f"{size} · {_HINT}")


def maker_link(blame: Ancestry) -> ToStep | None:
    if (step := blame.made_by) is None:
        return None
    return ToStep(step.number, next((x.place for x in blame.history if x.step is step), None))


def _maker(blame: Ancestry) -> Fact:
    if (step := blame.made_by) is None:
        return Text("no pass: it is from the input"), None
    text = Text.assemble(
        (step.run.label, "match"), f" at step {step.number:,}: ", (step.rewrite.rule, "opcode")
    )
    return text, maker_link(blame)


def _events(events: Sequence[ProvenanceEvent]) -> list[Fact]:
    facts: list[Fact] = [
        (
            Text.assemble(
                (f"{step.number:,} ", "muted"),
                (step.run.label, "name"),
                f" {place.name} {what}",
                (f" · {step.rewrite.rule}", "muted"),
            ),
            ToStep(step.number, place),
        )
        for step, place, what in events[:_MOST_ROWS]
    ]
    return facts + and_more(len(events) - len(facts))
