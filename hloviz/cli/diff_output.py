"""What hloviz diff prints."""

from collections.abc import Iterator

from hloviz_core.history.diff import Alignment, Difference, PassPair
from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.attributes import ANNOTATION_KEYS
from hloviz_core.words import counted

_NO_ANNOTATIONS = dict.fromkeys(ANNOTATION_KEYS)
_SAME_TEXT = "  // the same names stand for other things here"


def difference_text(difference: Difference) -> Iterator[str]:
    for key, values in difference.attributes.items():
        for sign, value in zip("-+", values, strict=True):
            yield from [f"{sign} HloModule {key}={value}"] if value is not None else []
    for before, after, lines in difference.sections:
        names = dict.fromkeys(each.name for each in (before, after) if each is not None)
        side = " (only in B)" if before is None else " (only in A)" if after is None else ""
        yield f"@@ {' → '.join(names)}{side}"
        for old, new in lines:
            was, now = old and _line(before, old), new and _line(after, new)
            yield from [f"- {was}"] if was else []
            yield from [f"+ {now}{_SAME_TEXT * (was == now)}"] if now else []
    if difference:
        yield ", ".join(f"{count:,} {kind}" for kind, count in difference.counts().items())
    else:
        yield "No difference in structure."
    if difference.elided:
        constants = counted(difference.elided, "constant")
        yield f"Not compared: the values of {constants} printed as {{...}}."


def _line(home: Computation | None, instruction: Instruction) -> str:
    is_root = home is not None and home.header.root == instruction.name
    plain = instruction._replace(attributes=instruction.attributes.updated(_NO_ANNOTATIONS))
    return f"{'ROOT ' * is_root}{plain}"


def difference_json(difference: Difference) -> dict[str, object]:
    computations = [
        {
            "a": None if before is None else before.name,
            "b": None if after is None else after.name,
            "removed": [old.name for old, new in lines if old and not new],
            "added": [new.name for old, new in lines if new and not old],
            "changed": [[old.name, new.name] for old, new in lines if old and new],
        }
        for before, after, lines in difference.sections
    ]
    return {
        "equal": not difference,
        "attributes": difference.attributes,
        "computations": computations,
    }


def alignment_text(alignment: Alignment) -> Iterator[str]:
    parting = alignment.parting
    if parting is None:
        differ = "The two compiles differ from the start: their inputs are not the same."
        yield differ if alignment.difference else "The two compiles agree after every pass."
        return
    yield f"The two compiles first part at {_title(parting)}."
    if not ((parting.a and parting.b) or parting.is_uncertain):
        has, lacks = "AB" if parting.a else "BA"
        yield f"It changed the module in {has}. In {lacks} it did not run, or changed nothing."
    yield "\nPasses that left a snapshot, in A, in B or in both:"
    for pair in alignment.passes:
        sides = f"{'A' if pair.a else ' '} {'B' if pair.b else ' '}"
        yield f"{'>' if pair is parting else ' '} {sides}  {_title(pair)}"
    yield f"\nThe difference just after {parting.run.name}:"


def _title(pair: PassPair) -> str:
    run = pair.run
    return f"{run.name} ({' › '.join(run.pipeline)})" if run.pipeline else run.name


def alignment_json(alignment: Alignment) -> dict[str, object]:
    def described(pair: PassPair) -> dict[str, object]:
        sides = {"a": pair.a is not None, "b": pair.b is not None}
        return {"pass": pair.run.name, "pipeline": pair.run.pipeline, **sides}

    parting = alignment.parting
    return {
        "parting": described(parting) if parting else None,
        "passes": [described(pair) for pair in alignment.passes],
    }
