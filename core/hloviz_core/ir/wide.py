"""Makes edits of an instruction with very many operands cheap to make and to keep.

A pass may replace each of 20,000 operands in a step of its own. The steps keep the operands in
chunks, and share every chunk that they leave alone.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import chain

from hloviz_core.ir.instruction import Instruction

WIDE = 512
"""The count of operands from which an instruction is kept in chunks."""

_CHUNK = 128
_Chunks = tuple[tuple[str, ...], ...]


class _Unpacked(Instruction):
    """A whole instruction that knows its chunks. A copy made by `_replace` knows none."""

    chunks: _Chunks = ()


# A step is applied and looked at just after it is made, and need not be unpacked for that.
_recent: deque[_Unpacked] = deque(maxlen=8)


def with_operand_replaced(user: Instruction, old: str, new: str) -> Instruction:
    """Returns a copy of `user` that has `new` wherever it had the operand `old`."""
    if len(user.operands) < WIDE:
        name, opcode, shape, names, attributes, literal = user  # quicker than `_replace`
        names = tuple([new if each == old else each for each in names])
        return Instruction(name, opcode, shape, names, attributes, literal)
    # The index moves on to the copy, which is the one that the next step edits.
    operands, positions = getattr(user, "__dict__", {}).pop("index", None) or _index(user)
    chunks = list(_chunks_of(user))
    found = positions.pop(old, [])
    positions[new] += found
    for position in found:
        operands[position] = new
    for number in {position // _CHUNK for position in found}:
        chunks[number] = tuple(operands[number * _CHUNK : (number + 1) * _CHUNK])
    result = _unpacked(user, tuple(operands), tuple(chunks))
    vars(result)["index"] = operands, positions
    return result


def differing_operands(a: Instruction, b: Instruction) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Lists the operands of each. Of wide ones it leaves out the positions that agree."""
    if len(a.operands) < WIDE or len(a.operands) != len(b.operands):
        return a.operands, b.operands
    chunks = zip(_chunks_of(a), _chunks_of(b), strict=True)
    pairs = [p for x, y in chunks if x is not y for p in zip(x, y, strict=True) if p[0] != p[1]]
    return tuple(x for x, _ in pairs), tuple(y for _, y in pairs)


def packed(instructions: dict[str, Instruction]) -> Mapping[str, Instruction]:
    """Returns the same mapping in the form that costs least to keep."""
    is_wide = _Unpacked in map(type, instructions.values())
    return _PackedInstructions(instructions) if is_wide else instructions


class _PackedInstructions(Mapping[str, Instruction]):
    def __init__(self, instructions: dict[str, Instruction]) -> None:
        self._chunks = {
            n: c for n, each in instructions.items() if (c := getattr(each, "chunks", ()))
        }
        self._rest = instructions | {n: instructions[n]._replace(operands=()) for n in self._chunks}

    def __getitem__(self, name: str) -> Instruction:
        if (chunks := self._chunks.get(name)) is None:
            return self._rest[name]
        recent = next((each for each in _recent.copy() if each.chunks is chunks), None)
        return recent or _unpacked(self._rest[name], tuple(chain.from_iterable(chunks)), chunks)

    def __contains__(self, name: object) -> bool:
        return name in self._rest

    def __iter__(self) -> Iterator[str]:
        return iter(self._rest)

    def __len__(self) -> int:
        return len(self._rest)


def _unpacked(like: Instruction, operands: tuple[str, ...], chunks: _Chunks) -> _Unpacked:
    result = _Unpacked(*like._replace(operands=operands))
    result.chunks = chunks
    _recent.append(result)
    return result


def _chunks_of(user: Instruction) -> _Chunks:
    starts = range(0, len(user.operands), _CHUNK)
    return getattr(user, "chunks", ()) or tuple(user.operands[i : i + _CHUNK] for i in starts)


def _index(user: Instruction) -> tuple[list[str], defaultdict[str, list[int]]]:
    positions = defaultdict(list)
    for position, name in enumerate(user.operands):
        positions[name].append(position)
    return list(user.operands), positions
