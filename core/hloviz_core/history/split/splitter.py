"""Turns one module into another by a series of small rewrites."""

from collections.abc import Callable
from functools import partial

from hloviz_core.collector import collector_paused
from hloviz_core.history.split.describe import (
    StepDescription,
    describe_change,
    describe_order,
    describe_renaming,
)
from hloviz_core.history.split.editing import overwrite_module
from hloviz_core.history.split.patcher import ComputationPatcher, ModulePatcher
from hloviz_core.history.split.plan import plan
from hloviz_core.history.split.preserved import preserved_names
from hloviz_core.history.split.renaming import Renamed, Renaming, rename
from hloviz_core.ir import Delta, Editor, Module
from hloviz_core.match.modules import match
from hloviz_core.match.pair import ComputationPair, Matching, same_signature
from hloviz_core.rewrite.rewrite import Rewrite


def split(module: Module, target: Module, matching: Matching | None = None) -> list[Rewrite]:
    """Changes `module` until it prints as `target` does, and returns the rewrites."""
    with collector_paused():
        return _Splitter(module, target).run(matching or match(module, target))


class _Splitter:
    def __init__(self, module: Module, target: Module) -> None:
        self._module, self._target = module, target
        self._editor = Editor(module)
        self._steps: list[tuple[StepDescription, Delta]] = []
        self._last_editor = self._editor

    def run(self, matching: Matching) -> list[Rewrite]:
        module, target = self._module, self._target
        frames = target.header.stack_frames
        self._editor.set_module_header(module.header._replace(stack_frames=frames))
        renamed = rename(self._editor, matching, target)
        starts_with_renaming = self._end_step(lambda delta: describe_renaming(renamed, delta))
        self._change_computations(matching, renamed)
        self._settle()
        rewrites = [
            Rewrite(*each[:3], delta, *each[3:], inferred=True) for each, delta in self._steps
        ]
        if starts_with_renaming:
            description, delta = self._steps[0]
            names = renamed.computations, renamed.instructions
            rewrites[0] = Renaming(*description[:3], delta, "", (), True, *names)
        return rewrites

    def _end_step(self, describe: Callable[[Delta], StepDescription]) -> bool:
        """False if there is nothing to make a step of."""
        delta = self._editor.delta()
        if delta.edits:
            self._steps.append((describe(delta), delta))
            self._last_editor, self._editor = self._editor, Editor(self._module)
        return bool(delta.edits)

    def _change_computations(self, matching: Matching, renamed: Renamed) -> None:
        module, target, pairs = self._module, self._target, renamed.pairs
        preserved = {name: preserved_names(pair) for name, pair in pairs.items()}
        recast = {
            name for name, pair in pairs.items() if not self._lasts(pair, preserved[name], pairs)
        }
        if target.header.entry in recast:
            overwrite_module(self._editor, target)
            reason = "the parameters or the result change shape, so all the rest changes with them"
            self._end_step(
                lambda _: StepDescription("change signature", reason, target.header.entry)
            )
            return
        lasting = matching.computations.keys() - recast
        for name in recast | (module.computations.keys() & target.computations.keys() - lasting):
            for home, _ in module.callers(name):
                if home.name in lasting and home.name not in pairs:
                    pairs[home.name] = ComputationPair.by_name(home, target.computations[home.name])
                    preserved[home.name] = set(home.instructions)
        patcher = ModulePatcher(module, target, lasting)
        self._remove_uncalled(patcher)
        for name in target.computations:
            if name in lasting and name in pairs:
                self._change_instructions(patcher, pairs[name], preserved[name], lasting)
        self._add_uncalled(patcher)
        self._remove_uncalled(patcher)

    def _lasts(
        self, pair: ComputationPair, preserved: set[str], pairs: dict[str, ComputationPair]
    ) -> bool:
        """Whether it means the same on both sides, and can change apart from its callers."""
        before, after = pair.before, pair.after
        old, new = ([(p.name, p.literal) for p in each.parameters] for each in (before, after))
        if old != new or not preserved.issuperset(dict(new)) or not same_signature(before, after):
            return False
        for home, caller in self._module.callers(before.name):
            if caller.opcode == "fusion" and home.name in pairs:
                now = pairs[home.name].after.instructions.get(caller.name)
                if now is None or (now.operands, now.shape) != (caller.operands, caller.shape):
                    return False
        return True

    def _change_instructions(
        self, modules: ModulePatcher, pair: ComputationPair, preserved: set[str], lasting: set[str]
    ) -> None:
        if changes := plan(pair, preserved, lasting):
            patcher = ComputationPatcher(modules, pair, preserved)
            for change in changes:
                patcher.apply(self._editor, change)
                self._end_step(partial(describe_change, self._module, pair, change))

    def _remove_uncalled(self, patcher: ModulePatcher) -> None:
        for name in [name for name in self._module.computations if name not in patcher.final]:
            patcher.sweep(self._editor, [name])
            description = StepDescription("remove dead computation", f"nothing calls {name}", name)
            self._end_step(_always(description))

    def _add_uncalled(self, patcher: ModulePatcher) -> None:
        for name in reversed(self._target.computations):
            if name not in patcher.final:
                patcher.install(self._editor, [name])
                description = StepDescription(
                    "add unused computation", f"nothing calls {name}", name
                )
                self._end_step(_always(description))

    def _settle(self) -> None:
        """Order and the module's header go with the last step, or are a step if there is none."""
        overwrite_module(self._last_editor, self._target)
        delta = self._last_editor.delta()
        if self._steps:
            self._steps[-1] = self._steps[-1][0], delta
        elif delta.edits or delta.header_before != delta.header_after:
            self._steps.append((describe_order(delta), delta))


def _always(description: StepDescription) -> Callable[[Delta], StepDescription]:
    return lambda _: description
