"""Words the findings on a program's shardings, for `collectives` and `overview`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from hloviz.api.questions.advice import Advice
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz_core.analysis.devices import is_global
from hloviz_core.analysis.mesh import describe_sharding, program_mesh
from hloviz_core.cost.aliasing import argument_path
from hloviz_core.cost.calls import frame_title
from hloviz_core.cost.shardings import first_lost_batch, is_worth_keeping, regathered
from hloviz_core.cost.source import SourceFinder, SourceLine
from hloviz_core.errors import unless_damaged
from hloviz_core.history.replay import DumpSource
from hloviz_core.ir import Module
from hloviz_core.ir.device_order import Mesh
from hloviz_core.words import counted, listed, scaled


def sharding_advice(at: ModuleAtStep) -> tuple[Advice, ...]:
    """Needs a dump, since only the modules next to its partitioner show what went wrong."""
    if not at.has_history or is_global(at.module):
        return ()
    source = at.history.source
    runs = [run for run in source.passes if run.name.endswith("spmd-partitioning")]
    if not (isinstance(source, DumpSource) and runs and runs[0].index):
        return ()
    ends = None
    with unless_damaged(lambda error: at.given.warn(f"the shardings are not examined: {error}")):
        ends = source.module_after(source.passes[runs[0].index - 1]), source.module_after(runs[0])
    if ends is None:
        return ()
    before, after = ends
    return (*_lost_batch(before, at.module, program_mesh(at.first_module)), *_regathered(after))


def _lost_batch(module: Module, last: Module, mesh: Mesh | None) -> Iterator[Advice]:
    lost = first_lost_batch(module, mesh)
    if lost is None or not is_worth_keeping(lost, module, last, mesh):
        return
    home, op, dimension, batch, axes, loop = lost
    sources = SourceFinder(module)
    stack = sources.calls(loop.home.name, loop.op) if loop else sources.calls(home.name, op)
    frame = sources.namer.anchor(stack) if stack else None
    split = describe_sharding(op.sharding, mesh) if op.sharding else "replicated"
    names = f'"{axes[0]}"' if len(axes) == 1 else str(axes).replace("'", '"')
    text = (
        f"The batch's sharding is first lost at {frame_title(frame) if frame else op.name}: "
        f"{argument_path(batch)} is split over {'+'.join(axes)}, but the "
        f"{op.shape.without_layout} {'that this loop carries' if loop else 'made from it there'} "
        f"is {split}. Try jax.lax.with_sharding_constraint on it"
        f"{' in the body of the loop' if loop else ''}, with P({'None, ' * dimension}{names})."
    )
    line = frame and SourceLine(frame.file, frame.line)
    yield Advice("constrain", text, None, line, spec=(*[()] * dimension, axes))


def _regathered(module: Module) -> Iterator[Advice]:
    if not (found := list(regathered(module))):
        return
    sources, sizes = SourceFinder(module), Counter[SourceLine | str]()
    for home, op, size in found:
        stack = sources.calls(home.name, op)
        sizes[SourceLine(*sources.namer.anchor(stack)[:2]) if stack else op.name] += size
    places = [place for place, _ in sizes.most_common()]
    text = (
        f"At {listed(list(map(str, places)), 3)}, XLA gathers {counted(len(found), 'value')} of "
        f"{scaled(sizes.total(), 'B')} in all, only to split each again. It knows no cheaper way "
        "between the two shardings, so constrain the value to one of them."
    )
    yield Advice("reshard", text, None, places[0] if isinstance(places[0], SourceLine) else None)
