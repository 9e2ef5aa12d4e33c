"""How each part of a module begins: enough to tell HLO from the text around it."""

from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.source import TABLES
from hloviz_core.ir.syntax import STRING
from hloviz_core.read.cursor import NAME, SPACE

TABLE_TITLE = f"(?:{'|'.join(TABLES)})"
TABLE_ROW = rf"\d++\s++(?:{STRING}|\{{[^{{}}]*+\}})"

SHAPE = rf"(?:(?:b?\(\s*)*+(?:{'|'.join(BITS)}|token|opaque)\[|\(+\))"
DEFINITION = rf"(?:ROOT\s++)?%?{NAME}\s*=\s*"

_LAYOUT = r"\{(?=[\d:])[^{}]*+\}"
# The body says all that a signature does, and wins where they disagree, so it is only skipped.
_SIGNATURE = (
    rf"\(\s*(?:\)\s*->|(?:/\*.*?\*/)?%?{NAME}\s*(?::|{SHAPE}))"
    rf"(?:[A-Za-z0-9_ \n.\-%:,()\[\]<>?/*]++|…|=(?=\d)|{_LAYOUT})*+"
)
COMPUTATION = (
    rf"(?P<entry>ENTRY\b{SPACE})?(?P<mark>%)?(?P<name>{NAME}):?{SPACE}"
    rf"(?P<signature>{_SIGNATURE}|\(\s*\.\.\.[^{{}}\n]*+)?{SPACE}\{{"
)
MODULE = rf"HloModule\b{SPACE}%?(?P<module>{NAME}):?"
