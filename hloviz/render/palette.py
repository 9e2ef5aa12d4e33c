"""The colours of pictures. None carries meaning alone: a word, a sign or a line style backs it."""

from typing import NamedTuple

from hloviz.render.changes import Status
from hloviz_core.ir import EXTERNAL
from hloviz_core.ir.opcodes import OPCODES, split_async

PAPER = "#ffffff"
PANEL = "#f6f8fa"
FRAME = "#e9edf2"
OUTLINE = "#8c959f"
RULE = "#c8d1da"
INK = "#1f2328"
MUTED = "#59636e"
WIRE = "#6e7781"


class Family(NamedTuple):
    name: str
    stripe: str
    tint: str


OTHER = Family("other", "#57606a", "#eaeef2")
_ELEMENTWISE = Family("elementwise", "#ddaa33", "#fdf6e0")
_COLLECTIVE = Family("communication", "#cc6677", "#fbe9ec")
_LISTED = {
    Family("input", "#afb8c1", "#ffffff"): f"""constant iota parameter partition-id replica-id rng
        rng-bit-generator rng-get-and-update-state {EXTERNAL}""",
    Family("data movement", "#44aa99", "#e3f5f1"): """bitcast bitcast-convert broadcast concatenate
        copy copy-done copy-start dynamic-reshape dynamic-slice dynamic-update-slice gather
        get-dimension-size pad reshape reverse scatter set-dimension-size slice transpose""",
    Family("linear algebra", "#332288", "#e4e1f7"): """cholesky convolution dot fft ragged-dot
        scaled-dot triangular-solve""",
    Family("reduction", "#aa4499", "#f7e6f4"): """batch-norm-grad batch-norm-inference
        batch-norm-training reduce reduce-window scan select-and-scatter sort topk""",
    Family("call", "#66b8e0", "#e2f2fb"): """async-done async-start async-update call conditional
        custom-call fusion map while""",
    Family("tuple or token", "#8c959f", "#eff2f5"): """add-dependency after-all domain
        get-tuple-element opt-barrier tuple""",
    _COLLECTIVE: """all-gather-done all-reduce-done collective-permute-done infeed outfeed recv
        recv-done send send-done""",
}
FAMILIES: dict[str, Family] = {
    **{opcode: _ELEMENTWISE for opcode, facts in OPCODES.items() if facts.elementwise},
    **{opcode: _COLLECTIVE for opcode, facts in OPCODES.items() if facts.collective},
    **{opcode: family for family, opcodes in _LISTED.items() for opcode in opcodes.split()},
}


def family_of(opcode: str) -> Family:
    wrapped = split_async(opcode)
    return FAMILIES.get(wrapped[0] if wrapped else opcode, OTHER)


class Mark(NamedTuple):
    sign: str
    colour: str
    tint: str
    dashed: bool = False


# After Okabe and Ito's hues for colour-blind readers, darkened so that white signs show on them.
MARKS: dict[Status, Mark] = {
    Status.REMOVED: Mark("−", "#b34700", "#fdebdd", dashed=True),
    Status.ADDED: Mark("+", "#007a5a", "#dcf5ec"),
    Status.REWIRED: Mark("~", "#0066a8", "#e3f0fa"),
    Status.CHANGED: Mark("\N{ASTERISK OPERATOR}", "#9c3f78", "#f9e8f2"),
    Status.MOVED: Mark("↕", MUTED, "#eff2f5"),
}
VERDICT_MARKS: dict[str, Mark] = {
    "same": Mark("=", "#007a5a", "#dcf5ec"),
    "inexact": Mark("≈", "#8a6100", "#fdf3d1"),
    "differs": Mark("≠", "#b3261e", "#fde7e5"),
    "unchecked": Mark("?", MUTED, "#eff2f5"),
}
