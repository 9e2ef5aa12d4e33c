"""Edits that make a computation equal to another, in order too, and record only what differs."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import compress, count, filterfalse, groupby, repeat
from operator import is_, is_not, lt, ne, or_
from typing import Any

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.ir import Computation, Editor, Instruction, Module
from hloviz_core.ir.walk import dependencies_first, reached

Ranks = Mapping[str, float]


def overwrite(editor: Editor, target: Computation, rank: float) -> None:
    """Makes the namesake of `target`, which need not exist, the same as it."""
    name, header = target.name, target.header
    header = header if header.rank == rank else header._replace(rank=rank)
    present = editor.module.computations.get(name)
    if present is None or present.header != header:
        editor.set_computation_header(name, header)
    present = editor.module.computations[name]
    if present.instructions == target.instructions and present.by_rank() == target.by_rank():
        return
    ranks, olds = instruction_ranks(present, target), present.ranks
    for gone in list(filterfalse(target.instructions.__contains__, present.instructions)):
        editor.remove(name, gone)
    news = target.instructions
    differs = map(ne, map(present.instructions.get, news), news.values())
    moves = map(ne, map(olds.get, news), map(ranks.__getitem__, news))
    for each in list(compress(news, map(or_, differs, moves))):
        editor.put(name, news[each], ranks[each])


def overwrite_module(editor: Editor, target: Module) -> None:
    module = editor.module
    for name, rank in computation_ranks(module, target).items():
        overwrite(editor, target.computations[name], rank)
    for name in [name for name in module.computations if name not in target.computations]:
        editor.remove_computation(name)
    editor.set_module_header(target.header)


def instruction_ranks(present: Computation, target: Computation) -> Ranks:
    if not present.ranks:
        return target.ranks
    return _ranks_for(target.by_rank(), present.ranks)


def computation_ranks(present: Module, target: Module) -> Ranks:
    old, new = (
        {name: each.header.rank for name, each in module.computations.items()}
        for module in (present, target)
    )
    if old == new:
        return new
    return _ranks_for([name for _, name in sorted(zip(new.values(), new, strict=True))], old)


def sweep(
    editor: Editor, home: Computation, names: Iterable[str], keep: Container[str] = ()
) -> list[Instruction]:
    """Removes those of `names` that nothing uses, and so on for their operands. Returns them."""
    waiting, gone = list(names), []
    while waiting:
        each = home.instructions.get(waiting.pop())
        if each is None or each.name in keep or home.successors(each.name):
            continue
        if each is not home.root and each.opcode != "parameter" and not has_own_effect(each):
            editor.remove(home.name, each.name)
            gone.append(each)
            waiting += each.predecessors
    return gone


def needed(
    names: Iterable[str], needs: Callable[[str], Iterable[str]], present: Container[str]
) -> list[str]:
    """Lists the `names` that are not present and all that they need, each after what it needs."""
    starts = [name for name in names if name not in present]
    missing = reached(starts, lambda name: [each for each in needs(name) if each not in present])
    return dependencies_first([*starts, *missing], needs)


def with_callees(caller: Instruction, new_names: Mapping[str, str]) -> Instruction:
    attributes = caller.attributes.with_callees_renamed(lambda name: new_names.get(name, name))
    return caller._replace(attributes=attributes)


def spare_name(name: str, *taken: Container[str], suffix: str = "old") -> str:
    """Makes a free name from `name`, as for an old value that stays while another takes it."""
    spares = (f"{name}.{suffix}{number or ('' if suffix else 0)}" for number in count())
    return next(spare for spare in spares if not any(spare in names for names in taken))


def _ranks_for(order: Sequence[str], present: Ranks) -> Ranks:
    """Ranks in this order, as many as possible of them the present ones."""
    ranks: list[Any] = list(map(present.get, order))
    kept = list(compress(count(), map(is_not, ranks, repeat(None))))
    for place in _outside_longest_rise(list(map(ranks.__getitem__, kept))):
        ranks[kept[place]] = None
    missing = compress(count(), map(is_, ranks, repeat(None)))
    for _, run in groupby(enumerate(list(missing)), lambda each: each[1] - each[0]):
        first, *rest = (place for _, place in run)
        end = first + len(rest) + 1
        high = ranks[end] if end < len(ranks) else None
        low = ranks[first - 1] if first else (high or 0) - (end - first) - 1
        stride = 1 if high is None else (high - low) / (end - first + 1)
        ranks[first:end] = [low + stride * place for place in range(1, end - first + 1)]
    is_rising = all(map(lt, ranks, ranks[1:]))  # or else floats ran out between two ranks
    return dict(zip(order, ranks if is_rising else count(), strict=False))


def _outside_longest_rise(values: Sequence[float]) -> list[int]:
    """The places to leave out for a longest rising subsequence, by patience sorting."""
    if all(map(lt, values, values[1:])):
        return []
    tails: list[float] = [values[0]]
    lengths = [0]
    for value in values[1:]:
        if value > tails[-1]:
            lengths.append(len(tails))
            tails.append(value)
        else:
            lengths.append(length := bisect_left(tails, value))
            tails[length] = value
    wanted, outside = len(tails) - 1, []
    for place in reversed(range(len(values))):
        if lengths[place] == wanted:
            wanted -= 1
        else:
            outside.append(place)
    return outside
