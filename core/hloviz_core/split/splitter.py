"""Turns one module into another by a series of small rewrites.

What changes a signature goes first: partitioning, and the states of loops and conditionals. Then
the computations can be paired, and each is changed instruction by instruction.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

from hloviz_core.collector import collector_paused
from hloviz_core.guessing import Budget, Guess
from hloviz_core.ir import Editor, Instruction, Module
from hloviz_core.ir.device_order import Mesh
from hloviz_core.match.correspondence import Place
from hloviz_core.match.modules import match
from hloviz_core.match.pair import ComputationPair, same_bytes, same_signature
from hloviz_core.match.values import Forms, ValueTable
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite
from hloviz_core.split.describe import describe_order, end_change
from hloviz_core.split.editing import overwrite_module
from hloviz_core.split.folding import partial_folds
from hloviz_core.split.inlining import inline_nested
from hloviz_core.split.log import Description, StepLog
from hloviz_core.split.partition import is_partitioning, partition
from hloviz_core.split.patcher import ComputationPatcher, ModulePatcher
from hloviz_core.split.plan import ChangePlanner, PlannedChange
from hloviz_core.split.preserved import preserved_names
from hloviz_core.split.renaming import rename
from hloviz_core.split.states.driver import change_states

Pairs = dict[str, ComputationPair]

UNSPLIT = "unsplit change"
"""The rule of the one step that stands for a change which could not be split."""

# The budget of one split, in instructions read or edited. Real passes take about 6 for each of
# theirs, so this ends only a search whose work has begun to grow faster than the module.
_WORK_PER_INSTRUCTION = 200
_LEAST_WORK = 1_000_000


def split(
    module: Module,
    target: Module,
    fuzzy: bool = False,
    mesh: Mesh | None = None,
    forms: Forms | None = None,
    progress: Progress = no_progress,
    warn: Callable[[str], None] = warnings.warn,
) -> list[Rewrite]:
    """Changes `module` until it prints as `target` does, and returns the rewrites.

    Where the change cannot be split, it is one rewrite, and `warn` is told why.

    `fuzzy` is for modules that no pass connects: what is only alike is paired too, and nothing is
    taken for partitioning or a change of loop state. `mesh` has the axis names for descriptions.
    One `forms` for all passes of a dump saves reading their instructions again.
    """
    size = module.instruction_count + target.instruction_count
    table = ValueTable(forms, Budget(_LEAST_WORK + _WORK_PER_INSTRUCTION * size))
    guess = Guess("split the change into steps", "it is shown as one", warn, progress)
    with collector_paused():
        progress("")
        with guess as watched, StepLog(module, mesh, table, watched) as log:
            _make_steps(log, target, fuzzy)
            return log.rewrites
        return [_whole_change(module, target)]


def _make_steps(log: StepLog, target: Module, fuzzy: bool) -> None:
    frames = target.header.stack_frames
    log.editor.set_module_header(log.module.header._replace(stack_frames=frames))
    if fuzzy:
        _change_module(log, target, fuzzy=True)
    elif is_partitioning(log.module, target):
        _change_module(log, partition(log, target))
        _change_signature(log, target, "each device now takes and returns only its shards")
    else:
        _change_module(log, target, known=change_states(log, target))
    _apply_order_and_header(log, target)


def _whole_change(module: Module, target: Module) -> Rewrite:
    """Makes the whole change at once, which takes no guess."""
    editor = Editor(module)
    overwrite_module(editor, target)
    reason = "hloviz could not split this change, so the step holds all of it"
    return Rewrite(UNSPLIT, reason, target.header.entry, editor.delta(), inferred=True)


def _change_signature(log: StepLog, target: Module, reason: str) -> None:
    overwrite_module(log.editor, target)
    log.end_step(Description("change signature", reason), Place(target.header.entry, ""))


def _change_module(
    log: StepLog, target: Module, fuzzy: bool = False, known: Mapping[str, str] | None = None
) -> None:
    module = log.module
    matching = match(module, target, fuzzy, log.table, log.progress, known)
    pairs = rename(log, matching, target.computations)
    preserved = {name: preserved_names(pair) for name, pair in pairs.items()}
    replaced = {name for name in pairs if not _lasts(module, pairs, name, preserved[name])}
    replaced |= matching.merely_alike
    if target.header.entry in replaced:
        reason = "the parameters or the result change shape, so all the rest changes with them"
        _change_signature(log, target, reason)
        return
    lasting = matching.computations.keys() - replaced
    false_namesakes = (module.computations.keys() & target.computations.keys()) - lasting
    for name in replaced | false_namesakes:
        for home, _ in module.callers(name):
            if home.name in lasting and home.name not in pairs:
                pairs[home.name] = ComputationPair.by_name(home, target.computations[home.name])
                preserved[home.name] = set(home.instructions)
    modules = ModulePatcher(log, target, lasting)
    _remove_uncalled(log, modules)
    for name in [name for name in target.computations if name in pairs and name in lasting]:
        log.progress("")
        pair = pairs[name]
        planner = ChangePlanner(pair, preserved[name], lasting, target, bool(false_namesakes))
        if changes := planner.plan():
            patcher = ComputationPatcher(log, modules, pair, preserved[name])
            for change in changes:
                _prepare(log, modules, patcher, pair, change)
                unused = patcher.apply(change)
                end_change(log, pair, change)
                if unused:
                    patcher.apply(removal := PlannedChange(remove=unused))
                    end_change(log, pair, removal)
    for name in reversed(target.computations):
        if name not in modules.final:
            modules.install([name])
            _end_uncalled(log, "add unused computation", name)
    _remove_uncalled(log, modules)


def _prepare(
    log: StepLog,
    modules: ModulePatcher,
    patcher: ComputationPatcher,
    pair: ComputationPair,
    change: PlannedChange,
) -> None:
    """Makes steps of the inlining or folding within what a change replaces, if there is much."""
    home = pair.before
    for name, new in _replaced(pair, change):
        if name in patcher.final or name not in home:
            continue
        old = home[name]
        if old.opcode == "get-tuple-element" and old.operands[0] not in patcher.final:
            inline_nested(log, modules, home[old.operands[0]])
        elif old.opcode == "call":
            inline_nested(log, modules, old)
        elif new.opcode == "constant" and old.operands and old.shape.compatible(new.shape):
            for constant, opcode in partial_folds(log.module, home, name, new, patcher.final):
                patcher.overwrite_old(constant)
                reason = f"{constant.name} is on the way to XLA's {new.name}; hloviz computed it"
                log.end_step(Description(f"fold {opcode}", reason), Place(home.name, constant.name))


def _replaced(pair: ComputationPair, change: PlannedChange) -> list[tuple[str, Instruction]]:
    """Lists the old values that lose users by a change, each with what takes its place."""
    swaps = [(move.old, move.new) for move in change.moves]
    for name in change.define:
        if name in pair.before:
            swaps += zip(pair.before[name].operands, pair.after[name].operands, strict=False)
    return [(old, pair.after[new]) for old, new in swaps]


def _lasts(module: Module, pairs: Pairs, name: str, preserved: set[str]) -> bool:
    """Whether a computation means the same on both sides, and can change apart from its callers."""
    before, after = pairs[name].before, pairs[name].after
    old, new = ([(p.name, p.literal) for p in each.parameters] for each in (before, after))
    if old != new or not preserved.issuperset(dict(new)) or not same_signature(before, after):
        return False
    for home, caller in module.callers(name):
        if caller.opcode == "fusion" and home.name in pairs:
            now = pairs[home.name].after.instructions.get(caller.name)
            if not (
                now and now.operands == caller.operands and same_bytes(now.shape, caller.shape)
            ):
                return False
    return True


def _remove_uncalled(log: StepLog, modules: ModulePatcher) -> None:
    for name in [name for name in log.module.computations if name not in modules.final]:
        if name in log.module.computations and not log.module.callers(name):
            modules.sweep([name])
            _end_uncalled(log, "remove dead computation", name)


def _end_uncalled(log: StepLog, rule: str, name: str) -> None:
    log.end_step(Description(rule, f"nothing calls {name}", bookkeeping=True), Place(name, ""))


def _apply_order_and_header(log: StepLog, target: Module) -> None:
    """Adds the target's order and header to the last step, or makes them one if there is none."""
    overwrite_module(log.last_editor, target)
    delta = log.last_editor.delta()
    if log.rewrites:
        log.rewrites[-1] = replace(log.rewrites[-1], delta=delta)
    elif delta.edits or delta.header_before != delta.header_after:
        rule, reason, is_minor = describe_order(delta)
        entry = target.header.entry
        log.rewrites.append(
            Rewrite(rule, reason, entry, delta, inferred=True, bookkeeping=is_minor)
        )
