"""The commands on what a compile costs: stats, overview, memory, collectives and diff."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import hloviz
from hloviz.cli import options
from hloviz.cli.output import FINDING, ask, note, show, warn

_BY_STACK = "With stack, a tree of Python calls."


@options.with_module
def stats(path: options.PathArgument, as_json: options.JsonOption = False, **common: Any) -> None:
    """Count instructions, bytes written and FLOPs, by opcode.

    Where PATH holds several modules, each gets one line; --module shows the opcodes of one.
    The executed counts include every trip of a loop.
    A dump's modules are counted as XLA left them in the end.
    """
    show(result := hloviz.stats(path, **common), as_json)
    if len(result.modules) > 1 and not as_json:
        note("For the opcodes of one, add --module NAME.")


@options.with_passes
def overview(
    path: options.PathArgument,
    top: Annotated[int, Option("--top", metavar="N", min=0, help="How many steps to list.")] = 8,
    device: options.DeviceOption = None,
    every_row: options.AllOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Show any waste, what each part of the model costs, and what each pass did to the costs.

    The costs are time, FLOPs, memory, collectives, copies, kernels and precision.
    """
    show(ask(hloviz.overview, path, top=top, device=device, all=every_row, **common), as_json)


@options.with_passes
def memory(
    path: options.PathArgument,
    step: options.AfterStepOption = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT.svg", help="Also save the plot.")
    ] = None,
    device: Annotated[
        str | None,
        Option("--device", metavar="NAME", help="Say whether it fits this device, such as h100."),
    ] = None,
    by: Annotated[str, Option("--by", metavar="buffer|stack", help=_BY_STACK)] = "buffer",
    every_row: options.AllOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Show the peak memory, whether it fits, what fills it, and what would help.

    The figures are XLA's own for a dump's last module, and otherwise an estimate.
    """
    shown = {"device": device, "by": by, "all": every_row}
    show(ask(hloviz.memory, path, step=step, output=output, **shown, **common), as_json)
    if output:
        note(f"wrote {output}")


@options.with_passes
def collectives(
    path: options.PathArgument,
    step: options.AfterStepOption = None,
    device: options.DeviceOption = None,
    by: Annotated[str, Option("--by", metavar="collective|stack", help=_BY_STACK)] = "collective",
    every_row: options.AllOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Show what moves between devices: how much, how often, over which mesh axes, and why."""
    shown = {"device": device, "by": by, "all": every_row}
    show(ask(hloviz.collectives, path, step=step, **shown, **common), as_json)


@options.with_module
def diff(
    a: Annotated[str, Argument(metavar="A", help="An HLO file, an XLA dump or a profile.")],
    b: Annotated[str, Argument(metavar="B", help="Another.")],
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT.svg", help="Also draw it, as .svg, .png or .dot."),
    ] = None,
    explore: Annotated[
        bool, Option("--explore", help="Step through the difference in the explorer.")
    ] = False,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="PERCENT", min=0, help="Exit with 1 only if a cost of B is so far above A's."
        ),
    ] = None,
    device: options.DeviceOption = None,
    module_a: Annotated[
        str | None, Option(metavar="NAME", help="As --module, for A alone.")
    ] = None,
    module_b: Annotated[
        str | None, Option(metavar="NAME", help="As --module, for B alone.")
    ] = None,
    jobs: options.JobsOption = None,
    every_row: options.AllOption = False,
    as_json: options.JsonOption = False,
    **common: Any,
) -> None:
    """Compare two compiles or modules: flags, costs by source line, and where they part.

    Structure is compared whatever the names. The exit status is 1 if it differs.
    Of two profiles, it says which lines and kernels got slower.
    """
    common |= {"module_a": module_a, "module_b": module_b, "device": device, "all": every_row}
    result = ask(hloviz.diff, a, b, output=output, tolerance=tolerance, jobs=jobs, **common)
    if explore:
        warn(result.warnings)
        hloviz.explore(result.timeline())
    else:
        show(result, as_json)
    if output:
        note(f"wrote {output}")
    if not result:
        raise Exit(FINDING)
