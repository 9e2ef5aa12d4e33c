"""Makes the get-tuple-elements that operands such as `%x#1` and `%x#1#0` imply.

As in XLA's parser, `%x#1` is one instruction named `x_1`, which stands just before its first user.
So it keeps its name and place from one snapshot to the next for as long as `x` and that user do.
"""

from collections.abc import Container
from functools import lru_cache

from hloviz_core.errors import HloError
from hloviz_core.ir import Attributes, Instruction
from hloviz_core.ir.shape import UNKNOWN

INDICES = r"(?:\#\d{1,9}+)*+"


class NoSuchElement(HloError):
    def __init__(self, user: str, operand: str, whole: Instruction) -> None:
        super().__init__(f"{user} uses {operand}, but {whole.name} is {whole.shape.without_layout}")
        self.user = user


def with_implied_elements(
    written: dict[str, Instruction], users: Container[str] | None = None
) -> dict[str, Instruction]:
    """The instructions in order, with the implied ones. Each tuple must be among `written`.

    `users` names those that have such operands, if that is known.
    """
    result: dict[str, Instruction] = {}
    elements: dict[str, Instruction] = {}  # by the operand as it is written

    def element(operand: str, user: str) -> Instruction:
        path, *indices = operand.split("#")
        whole = written[path]
        for index in map(int, indices):
            path = f"{path}#{index}"
            if path not in elements:
                if whole.shape is UNKNOWN:
                    shape = UNKNOWN
                elif whole.shape.is_tuple and index < len(whole.shape.elements):
                    shape = whole.shape.elements[index]
                else:
                    raise NoSuchElement(user, operand, whole)
                name = stem = f"{whole.name}_{index}"
                suffix = 0
                while name in written or name in result:
                    name = f"{stem}.{(suffix := suffix + 1)}"
                fields = name, "get-tuple-element", shape, (whole.name,), _index_attribute(index)
                result[name] = elements[path] = Instruction(*fields)
            whole = elements[path]
        return whole

    for name, each in written.items():
        if "#" in "".join(each.operands) if users is None else name in users:
            operands = [element(o, name).name if "#" in o else o for o in each.operands]
            each = each._replace(operands=tuple(operands))
        result[name] = each
    return result


@lru_cache(maxsize=1 << 12)
def _index_attribute(index: int) -> Attributes:
    return Attributes({"index": str(index)})
