"""One rewrite on a timeline, and the run of a pass that it belongs to."""

from dataclasses import dataclass

from hloviz_core.rewrite.rewrite import Rewrite


@dataclass(frozen=True, slots=True)
class PassRun:
    """One run of a pass. A pass that runs again, as in a fixed-point loop, has another."""

    index: int  # its place in `History.passes`
    name: str
    pipeline: tuple[str, ...] = ()  # the enclosing pipelines and iterations, outermost first


@dataclass(frozen=True, slots=True)
class Step:
    number: int  # from 1; after this step, a timeline's position is this number
    run: PassRun
    rewrite: Rewrite

    @property
    def pass_name(self) -> str:
        return self.run.name

    @property
    def removed(self) -> list[str]:
        return [name for edit in self.rewrite.delta.edits for name in edit.removed]

    @property
    def added(self) -> list[str]:
        return [name for edit in self.rewrite.delta.edits for name in edit.added]

    @property
    def changed(self) -> list[str]:
        return [name for edit in self.rewrite.delta.edits for name in edit.changed]

    def as_json(self) -> dict[str, object]:
        return {
            "step": self.number,
            "pass": self.pass_name,
            "rule": self.rewrite.rule,
            "reason": self.rewrite.reason,
            "computation": self.rewrite.computation,
            "removed": self.removed,
            "added": self.added,
            "changed": self.changed,
            "inferred": self.rewrite.inferred,
        }
