"""Edits that make a computation equal to another, in order too, and record only what differs."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import count, groupby, pairwise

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
    ranks = instruction_ranks(present, target)
    for gone in [each for each in present.instructions if each not in target.instructions]:
        editor.remove(name, gone)
    for each, instruction in target.instructions.items():
        if present.ranks.get(each) != ranks[each] or present.instructions[each] != instruction:
            editor.put(name, instruction, ranks[each])


def overwrite_module(editor: Editor, target: Module) -> None:
    module = editor.module
    for name, rank in computation_ranks(module, target).items():
        overwrite(editor, target.computations[name], rank)
    for name in [name for name in module.computations if name not in target.computations]:
        editor.remove_computation(name)
    editor.set_module_header(target.header)


def instruction_ranks(present: Computation, target: Computation) -> Ranks:
    if not present.ranks or present.ranks == target.ranks:
        return target.ranks
    return _ranks_for(target.ranks, present.ranks)


def computation_ranks(present: Module, target: Module) -> Ranks:
    old, new = (
        {name: each.header.rank for name, each in module.computations.items()}
        for module in (present, target)
    )
    return _ranks_for(new, old)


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


def _ranks_for(wanted: Ranks, present: Ranks) -> Ranks:
    """Ranks in the order of `wanted`, as many as possible of them the present ones."""
    order = [name for _, name in sorted(zip(wanted.values(), wanted, strict=True))]
    staying = _longest_rise([name for name in order if name in present], present)
    if len(staying) == len(order):
        return staying
    ranks = dict(staying)
    runs = [list(run) for _, run in groupby(order, staying.__contains__)]
    for index, run in enumerate(runs):
        if run[0] not in staying:
            high = staying[runs[index + 1][0]] if index + 1 < len(runs) else None
            low = staying[runs[index - 1][-1]] if index else (high or 0) - len(run) - 1
            stride = 1 if high is None else (high - low) / (len(run) + 1)
            ranks.update((name, low + stride * place) for place, name in enumerate(run, 1))
    if all(low < high for low, high in pairwise(map(ranks.__getitem__, order))):
        return ranks
    return {name: place for place, name in enumerate(order)}  # floats ran out between two ranks


def _longest_rise(names: Sequence[str], ranks: Ranks) -> dict[str, float]:
    """A longest subsequence whose ranks increase, by patience sorting."""
    values = [ranks[name] for name in names]
    if values == sorted(set(values)):
        return dict(zip(names, values, strict=True))
    tails: list[float] = []
    lengths = []
    for value in values:
        length = bisect_left(tails, value)
        tails[length : length + 1] = [value]
        lengths.append(length)
    rise: dict[str, float] = {}
    for index in reversed(range(len(names))):
        if lengths[index] == len(tails) - len(rise) - 1:
            rise[names[index]] = values[index]
    return rise
