"""The reducer, the verifier and the counts, as commands on real models."""

from collections.abc import Iterator

from harness import HLOVIZ, JAXLIB_PARSING, SCRATCH, Row, model, process
from hloviz_core.read import load

MINUTE = 60
MOST_INSTRUCTIONS = 10


def rows() -> Iterator[Row]:
    output = SCRATCH / "reduced.hlo"
    for name, part, opcode in (
        ("ResNet-50", "resnet50", "reduce-window"),
        ("Mixtral", "mixtral", "scatter"),
    ):
        test = f"grep -q ' {opcode}('"
        ours = process([*HLOVIZ, "reduce", model(part), "--test", test, "-o", output]).seconds
        yield Row(f"Reducing {name} to its {opcode}", ours, "the limit", MINUTE, target=1)
        left = load(output).instruction_count
        yield Row("What is left of it", left, "the limit", MOST_INSTRUCTIONS, "instructions", 1)

    mixtral = model("mixtral")
    theirs = process([*JAXLIB_PARSING, mixtral]).seconds
    for command in ("verify", "stats"):
        ours = process([*HLOVIZ, command, mixtral]).seconds
        yield Row(f"`hloviz {command}` on Mixtral", ours, "jaxlib only parsing it", theirs)
