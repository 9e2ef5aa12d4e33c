"""The tables, lines and JSON that the result of `hloviz.diff` is made of."""

from collections.abc import Iterator, Mapping, Sequence

from hloviz.render.document.parts import (
    DocumentPart,
    Heading,
    Sentence,
    Styled,
    Table,
)
from hloviz_core.cost.lines import LineChange
from hloviz_core.cost.summary import COST_NAMES, format_cost
from hloviz_core.diff.causes import ArgumentChange, CostCause
from hloviz_core.diff.compiles import AlignedCompiles, PassPair
from hloviz_core.diff.modules import Difference
from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.attributes import ANNOTATION_KEYS
from hloviz_core.words import listed

_NO_ANNOTATIONS = dict.fromkeys(ANNOTATION_KEYS)
_LISTED_LINES = 8
_LISTED_ARGUMENTS = 4
_LISTED_PASSES = 3  # on each side of the one at which they part
_LARGEST_RATIO = 1000  # that is worth a percentage
NAMES = {"seconds": "predicted time"} | COST_NAMES
HEDGE = ", as far as they could be compared"
_SAME_TEXT = "  // the same names stand for other things here"


def flag_table(flags: Mapping[str, tuple[str | None, str | None]]) -> Table:
    rows = [
        [name, *("(default)" if v is None else v for v in pair)] for name, pair in flags.items()
    ]
    return Table(("flag", "A", "B"), rows, "<<<")


def cost_table(
    costs: Mapping[str, tuple[float, float]],
    bases: Mapping[str, str],
    causes: Mapping[str, CostCause],
) -> Table:
    """`bases` says of some costs whose figures they are, or which device they are for."""
    rows = []
    for cost, (old, new) in costs.items():
        name = f"{NAMES[cost]} ({bases[cost]})" if cost in bases else NAMES[cost]
        share = f"{(new - old) / old:+.1%}" if new < old * _LARGEST_RATIO else ""
        amounts = format_cost(cost, old), format_cost(cost, new), format_cost(cost, new - old, True)
        rows.append([name, *amounts, share, *([_cause(cost, causes.get(cost))] if causes else [])])
    headings = [
        "cost in the end",
        "A",
        "B",
        "change",
        "",
        *(["the gap opens at"] if causes else []),
    ]
    return Table(headings, rows, "<>>>><")


def _cause(cost: str, cause: CostCause | None) -> str:
    if cause is None:
        return ""
    pair = cause.passes
    side = "" if pair is None or (pair.a and pair.b) else ", only in A" if pair.a else ", only in B"
    change = format_cost(cost, cause.change, True)
    estimated = "an estimated " * (cost in ("peak_bytes", "seconds"))
    return f"{pair.run.label if pair else 'the inputs'}{side}, by {estimated}{change}"


def causes_json(causes: Mapping[str, CostCause]) -> dict[str, object]:
    return {
        cost: {"pass": pair and pair.run.name, "change": change}
        for cost, (pair, change) in causes.items()
    }


def argument_parts(changes: Sequence[ArgumentChange], is_whole: bool) -> Iterator[DocumentPart]:
    shown = changes if is_whole else changes[:_LISTED_ARGUMENTS]
    rows = [(name, a or "(none)", b or "(none)") for name, a, b in shown]
    yield Heading("The arguments differ, and JAX compiles again for that")
    yield Table(("argument", "A", "B"), rows, "<<<")
    if rest := len(changes) - len(shown):
        yield Sentence(f"and {rest:,} more, which --all lists")


def second_compile(are_inputs_equal: bool) -> Sentence:
    """Why one program compiled a function twice, where its arguments do not show it."""
    if are_inputs_equal:
        return Sentence(
            "XLA was given the same module twice. JAX compiles again for what HLO does not show: "
            "a weak type (0.1 for an array), a new function object, or a static argument."
        )
    return Sentence(
        "The arguments are alike, so a static argument or a value that it closes over has changed."
    )


def cost_changes(costs: Mapping[str, tuple[float, float]]) -> list[str]:
    return [
        f"{format_cost(cost, new - old, True)} {NAMES[cost]}" for cost, (old, new) in costs.items()
    ]


def line_table(lines: Sequence[LineChange], is_whole: bool) -> Iterator[DocumentPart]:
    """Yields nothing where the modules name no lines."""
    if not any(each.a or each.b for each in lines):
        return
    shown = lines if is_whole else lines[:_LISTED_LINES]
    columns = [cost for cost in NAMES if any(cost in each.costs for each in shown)]
    rows = []
    for each in shown:
        changes = {cost: format_cost(cost, y - x, True) for cost, (x, y) in each.costs.items()}
        rows.append([source_change(each), *(changes.get(cost, "") for cost in columns)])
    yield Table(("change by source line", *(NAMES[cost] for cost in columns)), rows)
    if rest := len(lines) - len(shown):
        yield Sentence(f"and {rest:,} more, which --all lists")


def source_change(change: LineChange) -> str:
    a, b, _ = change
    if a and b:
        return str(b) if str(a) == str(b) else f"{a} → {b}"
    return f"{a} (only in A)" if a else f"{b} (only in B)" if b else "(no line)"


def difference_lines(difference: Difference) -> Iterator[Styled]:
    for key, (old_value, new_value) in difference.attributes.items():
        if old_value is not None:
            yield Styled(f"- HloModule {key}={old_value}", "removed")
        if new_value is not None:
            yield Styled(f"+ HloModule {key}={new_value}", "added")
    for before, after, lines in difference.sections:
        names = dict.fromkeys(each.name for each in (before, after) if each is not None)
        side = " (only in B)" if before is None else " (only in A)" if after is None else ""
        yield Styled(f"@@ {' → '.join(names)}{side}", "name")
        for old, new in lines:
            was, now = old and _line(before, old), new and _line(after, new)
            if was:
                yield Styled(f"- {was}", "removed")
            if now:
                yield Styled(f"+ {now}{_SAME_TEXT if was == now else ''}", "added")


def structure_summary(difference: Difference, is_partial: bool) -> str:
    if difference.sections:
        return difference.summary()
    if difference:
        return "Only the attributes of the module differ."
    return f"No difference in structure{HEDGE if is_partial else ''}."


def _line(home: Computation | None, instruction: Instruction) -> str:
    is_root = home is not None and home.header.root == instruction.name
    return f"{'ROOT ' if is_root else ''}{instruction.with_attributes(_NO_ANNOTATIONS)}"


def computations_json(difference: Difference) -> list[dict[str, object]]:
    return [
        {
            "a": None if before is None else before.name,
            "b": None if after is None else after.name,
            "removed": [old.name for old, new in lines if old and not new],
            "added": [new.name for old, new in lines if new and not old],
            "changed": [[old.name, new.name] for old, new in lines if old and new],
        }
        for before, after, lines in difference.sections
    ]


def alignment_parts(
    alignment: AlignedCompiles, flags_differ: bool, is_partial: bool, is_whole: bool
) -> Iterator[DocumentPart]:
    """Says where two compiles part, and heads the difference there."""
    if alignment.parting:
        at, passes = alignment.passes.index(alignment.parting), alignment.passes
        near = passes[max(at - _LISTED_PASSES, 0) : at + _LISTED_PASSES + 1]
        yield from _parting(alignment.parting, passes if is_whole else near)
    elif alignment.difference:
        yield from _different_inputs(alignment.passes)
    elif flags_differ:
        yield Sentence(
            "The flags differ, but no pass shows it. They may change the code made from the HLO."
        )
    else:
        yield Sentence(f"The two compiles agree after every pass{HEDGE if is_partial else ''}.")


def _different_inputs(passes: Sequence[PassPair]) -> Iterator[DocumentPart]:
    yield Sentence("The two compiles differ from the start: their inputs are not the same.")
    in_a = dict.fromkeys(pair.run.name for pair in passes if pair.a)
    in_b = dict.fromkeys(pair.run.name for pair in passes if pair.b)
    for side, own, other in (("A", in_a, in_b), ("B", in_b, in_a)):
        if names := [name for name in own if name not in other]:
            yield Sentence(f"Passes that left a snapshot only in {side}: {listed(names, 8)}.")
    yield Heading("The difference between the inputs")


def _parting(parting: PassPair, passes: Sequence[PassPair]) -> Iterator[DocumentPart]:
    yield Sentence(f"The two compiles first part at {_title(parting)}.")
    if not ((parting.a and parting.b) or parting.is_uncertain):
        has, lacks = "AB" if parting.a else "BA"
        yield Sentence(
            f"It changed the module in {has}. In {lacks} it did not run, or changed nothing."
        )
    yield Heading("Passes around it that left a snapshot, in A, in B or in both")
    rows = []
    for pair in passes:
        marks = ">" if pair is parting else " ", "A" if pair.a else " ", "B" if pair.b else " "
        rows.append((" ".join(marks), _title(pair)))
    yield Table((), rows, "<<")
    yield Heading(f"The difference just after {parting.run.name}")


def _title(pair: PassPair) -> str:
    run = pair.run
    return f"{run.label} ({' › '.join(run.pipeline)})" if run.pipeline else run.label


def alignment_json(alignment: AlignedCompiles) -> dict[str, object]:
    def described(pair: PassPair) -> dict[str, object]:
        sides = {"a": pair.a is not None, "b": pair.b is not None}
        return {"pass": pair.run.name, "pipeline": list(pair.run.pipeline), **sides}

    parting = alignment.parting
    return {
        "parting": described(parting) if parting else None,
        "passes": [described(pair) for pair in alignment.passes],
    }
