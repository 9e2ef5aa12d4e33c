"""The fast path's reader of attributes, for the forms that XLA prints."""

import json
import re

from hloviz_core.errors import HloError
from hloviz_core.ir import Attributes
from hloviz_core.ir.attributes import REFERENCE_KEYS
from hloviz_core.ir.syntax import STRING
from hloviz_core.read.cursor import NAME
from hloviz_core.read.old_spellings import OLD_KEYS
from hloviz_core.read.values import CHECKED_KEYS, LIST_KEYS, attribute_value

_TEXT = rf"""[^{{}}()\[\]"'/]++|{STRING}|'\w++'"""
_AXES = r"\{(?:'\w++'(?::\(\d++\)\d++)?|[, ])*+\}"  # of a mesh, in a named sharding
_FLAT = rf"\((?:{_TEXT})*+\)|\[(?:{_TEXT}|{_AXES})*+\]"
_BRACES = rf"\{{(?:{_TEXT}|{_FLAT}|\{{(?:{_TEXT}|{_FLAT}|\{{[\d,]*+\}})*+\}})*+\}}"
_WORD = r"[\w%\-][\w.\->?]*+(?<!\.)"
_IOTA = r"\[[\d,]++\](?:T\([\d,]++\))?"
_GROUPS = (
    rf"\[[\d,]++\]<={_IOTA}"
    rf"|mesh\[[\w'=,]*+\](?:, device_ids=\((?:{_IOTA}|[\d,]++)\))? \{{[\w',:()]*+\}}"
)
_VALUE = rf"\{{[\d,]*+\}}|(?!\{{?\s*[.…])(?:{_BRACES}|{STRING}|{_GROUPS}|{_WORD})"
_ATTRIBUTE = re.compile(rf", ({NAME})=({_VALUE})|(.+)")
# Without escapes a string ends at the next quote, which is found several times faster.
_METADATA = re.compile(r"""\{[\w =]*+(?:"[^"]*+"[\w =]*+)*+\}""", re.ASCII)
_ESCAPED_METADATA = re.compile(rf"\{{(?:[\w =]++|{STRING})*+\}}", re.ASCII)
_CALLEE = re.compile(f"%{NAME}")
_ONE_CALLEE = REFERENCE_KEYS.difference(LIST_KEYS)
_decode_json = json.JSONDecoder().raw_decode

_Values = dict[str, str]


class AttributeReader:
    """Reads what follows an instruction's operands.

    The metadata differs from line to line, but the text on each side of it repeats, so it is kept.
    """

    def __init__(self) -> None:
        self._known: dict[str, _Values | None] = {"": {}}

    def read(self, text: str) -> Attributes | None:
        """Returns None where the general grammar must read the text."""
        before, _, rest = text.partition(", metadata=")
        metadata = rest and (_ESCAPED_METADATA if "\\" in rest else _METADATA).match(rest)
        if not metadata:
            values = _read_values(text)
            return None if values is None else Attributes(values)
        known, after = self._known, rest[metadata.end() :]
        first = known[before] if before in known else known.setdefault(before, _read_values(before))
        last = known[after] if after in known else known.setdefault(after, _read_values(after))
        if first is None or last is None:
            return None
        values = {**first, "metadata": metadata[0], **last}
        return Attributes(values) if len(values) > len(first) + len(last) else None


def _read_values(text: str) -> _Values | None:
    before, _, config = text.partition(', backend_config={"')
    try:
        found = _ATTRIBUTE.findall(before)
        if config:  # JSON nests deeper than a pattern can follow
            config = f'{{"{config}'
            end = _decode_json(config)[1]
            found += [("backend_config", config[:end], ""), *_ATTRIBUTE.findall(config, end)]
        elif before != text:
            return None
        values = {}
        for key, value, stray in found:
            if stray or key in values or key in OLD_KEYS:
                return None
            is_ready = key not in CHECKED_KEYS or (key in _ONE_CALLEE and _CALLEE.fullmatch(value))
            values[key] = value if is_ready else attribute_value(key, value)
    except (HloError, ValueError, RecursionError):
        return None
    return values
