"""Names the formats that get mistaken for HLO text, and says how to get HLO from each."""

import re

from hloviz_core.errors import HloError

_FROM_JAX = "print jax.jit(f).lower(*args).as_text('hlo')"
_FROM_DUMP = "open a .txt module from XLA_FLAGS=--xla_dump_to=DIR, or the whole directory"
_FROM_TORCH = "run with XLA_SAVE_TENSORS_FMT=hlo and XLA_SAVE_TENSORS_FILE=FILE"
_FROM_TENSORFLOW = "print f.experimental_get_compiler_ir(*args)(stage='hlo')"

_MLIR = r"^[^\n\"]{0,200}?(?:\bfunc\.func\b|= \"?(?:stablehlo|mhlo|vhlo)\.\w)"
_MLIR_BYTECODE = b"ML\xefR"
_HEADER = re.compile(r"HloModule\s+%?[\w.\-]+:?[ \t]*(?:\n|,\s*\w+=|/[/*]|ENTRY)")
_ESCAPED_BODY = re.compile(r"^(?>.*?HloModule ).*?\\n\\n(?:ENTRY|%|FileNames)", re.MULTILINE)
_SAMPLE = 1 << 16

_TEXT_FORMATS = (
    (r"^IR \{|^(?>.*?= ).*\b(?:aten|xla|prim)::\w+\(", "PyTorch/XLA lazy IR", _FROM_TORCH),
    (r"torch\.ops\.aten\.", "a PyTorch FX graph", _FROM_TORCH),
    (_MLIR, "StableHLO", "give the file to hloviz.load or to a command, which convert it"),
    (r"\{ lambda (?:;|\w+:)", "a jaxpr", _FROM_JAX),
    (r"^; ModuleID|^define .*@|^target triple", "LLVM IR", _FROM_DUMP),
    (r"^\.version \d.*\n\.target", "PTX", _FROM_DUMP),
    (r"\A\s*(?:strict )?digraph\b", "a Graphviz graph", _FROM_DUMP),
    (r"(?i)\A\s*<(?:!doctype|html|\?xml|svg)", "HTML or XML", _FROM_DUMP),
    (r"^ *entry_computation_name:|^hlo_module \{", "an HLO proto in text format", _FROM_DUMP),
    (r"^node \{\s+name:", "a TensorFlow GraphDef", _FROM_TENSORFLOW),
    (
        r"\ABufferAssignment:|\AHloLiveRange|\ATotal bytes",
        "one of XLA's memory reports",
        _FROM_DUMP,
    ),
    (r"\A\s*(?:\[\s*)?\{\s*\"", "JSON", _FROM_DUMP),
)
_BINARY_FORMATS = {
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "UTF-16 text; save it as UTF-8",
    b"PK\x03\x04": f"a zip archive with no XLA dump in it; {_FROM_DUMP}",
    b"\x89PNG": f"a PNG picture; {_FROM_DUMP}",
    b"%PDF": f"a PDF document; {_FROM_DUMP}",
    b"\x7fELF": f"compiled code; {_FROM_DUMP}",
    b"\x93NUMPY": f"a NumPy array; {_FROM_DUMP}",
    b"BZh9": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
}


def refuse_other_text(text: str, file: str) -> None:
    if _HEADER.search(text) and not re.match(r"\s*(?:<|digraph\b)", text[:_SAMPLE]):
        if text.find(r"\n\n", 0, _SAMPLE) >= 0 and _ESCAPED_BODY.search(text, 0, _SAMPLE):
            raise _escaped(file)
        return
    if re.search(r"HloModule [\w.\-]+\\n", text[:_SAMPLE]):
        raise _escaped(file)
    for pattern, name, way_out in _TEXT_FORMATS:
        if re.search(pattern, text[:_SAMPLE], re.MULTILINE):
            raise HloError(f"{file} is {name}, not HLO text. To get HLO, {way_out}")


def refuse_other_bytes(data: bytes, file: str) -> None:
    for magic, what in _BINARY_FORMATS.items():
        if data.startswith(magic):
            raise HloError(f"{file} is not HLO text but {what}")


def is_stablehlo(data: bytes) -> bool:
    if data.startswith(_MLIR_BYTECODE):
        return True
    return b"HloModule" not in data and bool(re.search(_MLIR.encode(), data[:_SAMPLE], re.M))


def is_proto(data: bytes) -> bool:
    """Whether the data is a proto.

    Each of XLA's protos begins with field 1, and has control characters that text does not.
    """
    return data.startswith(b"\n") and bool(re.search(rb"[\x01-\x08\x12\x1a]", data[:_SAMPLE]))


def _escaped(file: str) -> HloError:
    return HloError(
        f"{file} holds HLO as a quoted string, with \\n for its line breaks. "
        "Save the string's content, with print(text), not its repr or JSON"
    )
