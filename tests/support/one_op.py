"""Modules around a single instruction, written as `operand shapes | instruction`."""

import re

CALLEES = {
    "add": "a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)",
    "less": "a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = pred[] compare(a, b), direction=LT",
    "pairs": """a = f32[] parameter(0)\n i = s32[] parameter(1)\n b = f32[] parameter(2)
        j = s32[] parameter(3)\n ROOT c = (f32[], s32[]) tuple(a, j)""",
    "flip": "a = f32[2,3]{0,1} parameter(0)\n ROOT b = f32[2,3]{0,1} negate(a)",
    "never": "a = f32[2,3] parameter(0)\n ROOT b = pred[] constant(false)",
    "step": """x = f32[3] parameter(0)\n sum = f32[3] parameter(1)\n new = f32[3] add(x, sum)
        ROOT both = (f32[3], f32[3]) tuple(new, new)""",
}


def one_op(case, shape="", header=""):
    """Its operands are the parameters p0, p1, ..., which `()` after the opcode stands for."""
    operands, _, instruction = (part.strip() for part in case.partition("|"))
    shapes = operands.split()
    names = ", ".join(f"p{i}" for i in range(len(shapes)))
    lines = [f"p{i} = {each} parameter({i})" for i, each in enumerate(shapes)]
    lines.append(f"ROOT r = {shape} {instruction.replace('()', f'({names})', 1)}")
    called = set(re.findall(r"%(\w+)", instruction))
    callees = "".join(f"{name} {{\n {CALLEES[name]}\n}}\n" for name in CALLEES if name in called)
    return f"HloModule m{header}\n{callees}ENTRY main {{\n " + "\n ".join(lines) + "\n}\n"
