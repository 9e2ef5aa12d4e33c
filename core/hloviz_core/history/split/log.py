"""Collects edits to a module into described steps."""

from collections.abc import Sequence
from typing import NamedTuple

from hloviz_core.ir import Delta, Editor, Module
from hloviz_core.ir.device_order import Mesh
from hloviz_core.match.correspondence import Correspondence, Place
from hloviz_core.match.links import Linker
from hloviz_core.match.values import Forms, ValueTable
from hloviz_core.progress import Progress
from hloviz_core.rewrite.rewrite import Rewrite

SMALL_STEP = 40
"""The most instructions that a step should edit, where there is a choice: about one screen."""


class StepDescription(NamedTuple):
    rule: str
    reason: str
    computation: str
    subject: str = ""
    replacements: tuple[tuple[str, str], ...] = ()
    bookkeeping: bool = False


class StepLog:
    """Edit through `editor`, then call `end_step`."""

    def __init__(
        self, module: Module, mesh: Mesh | None, forms: Forms | None, progress: Progress
    ) -> None:
        self.progress = progress
        self.module = module
        self.mesh = mesh  # has the axis names for descriptions
        self.editor = self.last_editor = Editor(module)
        self.rewrites: list[Rewrite] = []
        self.table = ValueTable(forms)
        self._linker = Linker(self.table)

    def link(
        self, delta: Delta, subject: Place, swaps: Sequence[tuple[str, str]]
    ) -> Correspondence:
        return self._linker.link(self.module, delta, subject, swaps)

    def end_step(
        self,
        words: StepDescription,
        links: Correspondence | None = None,
        delta: Delta | None = None,
        kind: type[Rewrite] = Rewrite,
    ) -> None:
        """Makes a step of the edits so far, if there are any. `links` default to inferred ones."""
        self.progress("")
        delta = delta or self.editor.delta()
        if not delta.edits:
            return
        rule, reason, home, subject, swaps, bookkeeping = words
        links = links or self.link(delta, Place(home, subject), swaps)
        self.rewrites.append(
            kind(
                *(rule, reason, home, delta, subject, swaps, True),
                correspondence=links,
                bookkeeping=bookkeeping,
            )
        )
        self.last_editor, self.editor = self.editor, Editor(self.module)

    def roll_back(self) -> None:
        """Undoes the edits since the last step."""
        self.editor.roll_back()
        self.editor = Editor(self.module)
