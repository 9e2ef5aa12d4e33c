"""Packs the rewrites of a pass as compressed lines of JSON, for the cache and for other processes.

What a step removes is only named, since the module before it has that. So passes are unpacked in
order, from the module before the first.
"""

import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, count
from operator import ne
from sys import intern
from typing import Any

from hloviz_core.collector import building_to_keep, collector_paused
from hloviz_core.ir import Attributes, Delta, Edit, Instruction, Module, Shape
from hloviz_core.ir.computation import ComputationHeader
from hloviz_core.ir.delta import Side
from hloviz_core.ir.module import ModuleHeader
from hloviz_core.ir.source import StackFrames
from hloviz_core.match.correspondence import NO_LINKS, Correspondence, Place, as_place
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.split.renaming import Renaming

_BATCH = 200  # steps in a line, so that reading one does not hold up the explorer's screen
_LONG = 1 << 20  # bytes of a line, which take about 10 ms to read
_WIDE = 16  # operands, from which on only those that change are written

_Row = list[Any]
_new_tuple = tuple.__new__  # several times faster than a named tuple's constructor
_EMPTY: Mapping[Any, Any] = {}
_ABSENT = Side(None, _EMPTY, _EMPTY)


def pack(rewrites: Sequence[Rewrite]) -> bytes:
    packer, compressor, parts = _Packer(), zlib.compressobj(1), []
    with collector_paused():
        for start in range(0, len(rewrites), _BATCH):
            line = json.dumps(
                packer.batch(rewrites[start : start + _BATCH]),
                check_circular=False,
                separators=(",", ":"),
            )
            parts.append(compressor.compress(f"{line}\n".encode()))
    return b"".join([*parts, compressor.flush()])


class _Packer:
    """Writes each shape, header and set of attributes once, and from then on its number."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by identity; the rewrites keep the objects alive
        self._new: list[object] = []

    def batch(self, rewrites: Iterable[Rewrite]) -> tuple[list[object], list[_Row]]:
        self._new = []
        return self._new, list(map(self._rewrite, rewrites))

    def _rewrite(self, rewrite: Rewrite) -> _Row:
        links = rewrite.correspondence
        maps = links.moved, links.resharded, links.rewritten, links.merged
        return [
            rewrite.rule,
            rewrite.reason,
            rewrite.computation,
            rewrite.subject,
            rewrite.replacements,
            rewrite.bookkeeping,
            isinstance(rewrite, Renaming),
            any(maps) and [[*chain.from_iterable(chain.from_iterable(x.items()))] for x in maps],
            self._module_header(rewrite.delta),
            list(map(self._edit, rewrite.delta.edits)),
        ]

    def _module_header(self, delta: Delta) -> _Row | None:
        old, new = delta.header_before, delta.header_after
        if old is new or old == new:
            return None
        frames = None if old.stack_frames == new.stack_frames else new.stack_frames.text
        return [new.name, new.entry, self._attributes(new.attributes), frames, new.next_id]

    def _edit(self, edit: Edit) -> _Row:
        before, after = edit.before, edit.after
        olds, numbers = before.instructions, self._numbers
        news = []
        for name, opcode, shape, operands, attributes, literal in after.instructions.values():
            written: object = operands
            if len(operands) >= _WIDE and name in olds:
                written = _changed_operands(olds[name].operands, operands)
            of_shape = numbers.get(id(shape)) or self._shape(shape)
            news.append((name, opcode, of_shape, written, self._attributes(attributes), literal))
        ranks = [list(map(side.ranks.__getitem__, side.instructions)) for side in (before, after)]
        moving = before.ranks.keys() - olds.keys() if len(before.ranks) > len(olds) else ()
        moves = (
            [(x, before.ranks[x], after.ranks[x]) for x in before.ranks if x in moving]
            if moving
            else []
        )
        headers = self._header(before.header), self._header(after.header)
        return [edit.computation, *headers, list(olds), news, *ranks, moves]

    def _header(self, header: ComputationHeader | None) -> int | None:
        if header is None:
            return None
        return self._numbers.get(id(header)) or self._add(
            header, [header.root, self._attributes(header.attributes), header.rank]
        )

    def _attributes(self, attributes: Attributes) -> int:
        return self._numbers.get(id(attributes)) or self._add(attributes, attributes.as_dict())

    def _shape(self, shape: Shape) -> int:
        parts = [self._numbers.get(id(each)) or self._shape(each) for each in shape.elements]
        layout = shape.minor_to_major, shape.layout_details
        fields = shape.element_type, shape.dims, *layout, sorted(shape.dynamic), parts
        return self._add(shape, fields)

    def _add(self, thing: object, written: object) -> int:
        self._new.append(written)
        number = self._numbers[id(thing)] = len(self._numbers) + 1
        return number


def _changed_operands(old: Sequence[str], new: Sequence[str]) -> Sequence[str] | dict[int, str]:
    if len(old) != len(new):
        return new
    return {place: new[place] for place in compress(count(), map(ne, old, new))}


class Unpacker:
    """Unpacks one pass after another. Their steps share instructions as a module's copies do."""

    def __init__(self, module: Module) -> None:
        self._header = module.header
        self._bodies = {name: dict(each.instructions) for name, each in module.computations.items()}
        self._shapes: dict[tuple[object, ...], Shape] = {}
        self._attributes: dict[tuple[str, ...], Attributes] = {}
        self._table: list[Any] = []

    def unpack(self, packed: bytes) -> Iterator[Rewrite]:
        self._table = [None]
        for line in io.BytesIO(zlib.decompress(packed)):
            with building_to_keep():
                # One step may be megabytes. Only a call back into Python lets other threads run.
                things, rows = json.loads(line, parse_int=_as_int if len(line) > _LONG else None)
                for each in things:
                    self._table.append(self._thing(each))
                rewrites = list(map(self._rewrite, rows))
            yield from rewrites

    def _thing(self, written: dict[str, str] | _Row) -> Attributes | ComputationHeader | Shape:
        if isinstance(written, dict):
            texts = (*written, *written.values())
            if (known := self._attributes.get(texts)) is None:
                texts = tuple(map(intern, texts))
                values = dict(zip(texts, texts[len(written) :], strict=False))
                known = self._attributes[texts] = Attributes(values)
            return known
        if len(written) == len(ComputationHeader._fields):
            return ComputationHeader(intern(written[0]), self._table[written[1]], written[2])
        kind, dims, order, details, dynamic, parts = written
        elements = tuple(map(self._table.__getitem__, parts))
        fields = kind, tuple(dims), tuple(order), details, frozenset(dynamic)
        key = *fields, *map(id, elements)
        return self._shapes.get(key) or self._shapes.setdefault(key, Shape(*fields, elements))

    def _rewrite(self, row: _Row) -> Rewrite:
        rule, reason, home, subject, swaps, bookkeeping, renames, links, header, edits = row
        before = self._header
        if header:
            name, entry, attributes, text, next_id = header
            frames = before.stack_frames if text is None else StackFrames(text)
            self._header = ModuleHeader(name, entry, self._table[attributes], frames, next_id)
        return (Renaming if renames else Rewrite)(
            intern(rule),
            reason,
            intern(home),
            Delta(tuple(map(self._edit, edits)), before, self._header),
            intern(subject),
            tuple([(intern(old), intern(new)) for old, new in swaps]),
            inferred=True,
            correspondence=Correspondence(*map(_links, links)) if links else NO_LINKS,
            bookkeeping=bookkeeping,
        )

    def _edit(self, row: _Row) -> Edit:
        home, was, now, old_names, rows, old_values, new_values, moves = row
        body, table = self._bodies.setdefault(home := intern(home), {}), self._table
        olds = {each[0]: each for each in map(body.pop, old_names)}
        news = {}
        for name, opcode, shape, operands, attributes, literal in rows:
            name = intern(name)
            if type(operands) is dict:
                operands = _with_operands(olds[name].operands, operands)
            else:
                operands = tuple(map(intern, operands))
            fields = name, intern(opcode), table[shape], operands, table[attributes], literal
            news[name] = body[name] = _new_tuple(Instruction, fields)
        old_ranks = dict(zip(olds, old_values, strict=True))
        new_ranks = dict(zip(news, new_values, strict=True))
        for name, old_rank, new_rank in moves:
            name = intern(name)
            old_ranks[name], new_ranks[name] = old_rank, new_rank
        if now is None:
            del self._bodies[home]
        before = (
            _ABSENT
            if was is None
            else _new_tuple(Side, (table[was], olds or _EMPTY, old_ranks or _EMPTY))
        )
        after = (
            _ABSENT
            if now is None
            else _new_tuple(Side, (table[now], news or _EMPTY, new_ranks or _EMPTY))
        )
        return _new_tuple(Edit, (home, before, after))


def _as_int(text: str) -> int:
    return int(text)


def _with_operands(old: tuple[str, ...], changes: dict[str, str]) -> tuple[str, ...]:
    operands = list(old)
    for place, name in changes.items():
        operands[int(place)] = intern(name)
    return tuple(operands)


def _links(names: list[str]) -> Mapping[Place, Place]:
    if not names:
        return _EMPTY
    shared = map(intern, names)
    places = map(as_place, zip(shared, shared, strict=True))
    return {place: next(places) for place in places}  # unlike dict(zip()), it lets threads run
