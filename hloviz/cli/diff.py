"""hloviz diff"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.diff_output import alignment_json, alignment_text, difference_json, difference_text
from hloviz.cli.output import FINDING, Progress, note, print_json, refuse_overwriting, warn
from hloviz_core.dump import Dump
from hloviz_core.files import write_whole
from hloviz_core.history.diff import Alignment, Difference, DiffSource, align, compare
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.split.renaming import Renaming
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.ir import Module


def diff(
    a: Annotated[str, Argument(metavar="A", help="An HLO file or an XLA dump.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT.svg", help="Also draw it, as .svg, .png or .dot."),
    ] = None,
    explore: Annotated[
        bool, Option("--explore", help="Step through the difference in the explorer.")
    ] = False,
    as_json: options.JsonOption = False,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Compare two modules by structure, whatever their names, or find where two dumps part.

    The exit status is 1 if they differ.
    """
    refuse_overwriting(output, a, b)
    first, second = (
        Input(path, module, num_partitions, replica_count, on_warnings=warn) for path in (a, b)
    )
    alignment = None
    if first.dump and second.dump:
        first.refuse_device_counts()
        warn(first.choice_warnings)
        alignment = _align(first.dump, second.dump, module)
        old, new, difference = alignment.a, alignment.b, alignment.difference
    else:
        old, new = first.module(), second.module()
        difference = compare(old, new)
    if output:
        _draw(old, new, difference, f"{a} → {b}{_parting(alignment)}", output)
    if explore:
        from hloviz.tui.app import explore as open_explorer

        open_explorer(History(DiffSource(old, new)))
    elif as_json:
        print_json(difference_json(difference) | (alignment_json(alignment) if alignment else {}))
    else:
        lines = alignment_text(alignment) if alignment else []
        print("\n".join([*lines, *difference_text(difference)]))
    if difference:
        raise Exit(FINDING)


def _align(a: Dump, b: Dump, module: str | None) -> Alignment:
    first = DumpSource(a, module)
    # The largest module of one run need not be the largest of the other.
    namesakes = [each.name for each in b.modules if each.name == first.module.name]
    second = DumpSource(b, namesakes[0] if namesakes else module)
    warn([*first.warnings, *second.warnings])
    with Progress() as progress:
        return align(first, second, lambda run: progress.update(f"comparing after {run.name}"))


def _parting(alignment: Alignment | None) -> str:
    return f", after {alignment.parting.run.name}" if alignment and alignment.parting else ""


def _draw(a: Module, b: Module, difference: Difference, title: str, output: Path) -> None:
    from hloviz.render.picture import draw, format_of
    from hloviz.render.scene import module_scene, pass_scene

    file_format = format_of(output)
    timeline = Timeline(History(DiffSource(a, b)))
    steps = [step for step in timeline if not isinstance(step.rewrite, Renaming)]
    if difference and steps:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in difference.counts().items())
        scene = replace(pass_scene(timeline.module, steps), reason=counts, inferred=False)
    else:
        scene = replace(module_scene(b), reason="The two have the same structure.")
    write_whole(output, draw(replace(scene, title=title), file_format))
    note(f"wrote {output}")
