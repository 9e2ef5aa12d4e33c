"""hloviz svg"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hloviz.api.draw import at_most_one, draw, draw_each_step, format_of, select
from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.drawing import CheckOption, ExpandOption, deliver
from hloviz.cli.output import ProgressLine, warn
from hloviz_core.errors import HloError
from hloviz_core.files import check_destination


def svg(
    path: options.PathArgument,
    output: options.OutputOption = None,
    passes: options.PassesOption = None,
    view: Annotated[
        str,
        Option(
            metavar="full|kernels|layers",
            help="Every instruction, what runs on the device, or the model's own layers.",
        ),
    ] = "full",
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="The levels of scopes in --view layers.")
    ] = None,
    step: Annotated[
        int | None, Option("--step", metavar="N", min=1, help="Draw this step before and after.")
    ] = None,
    whole_pass: Annotated[
        str | None,
        Option(metavar="NAME", help="Draw a pass before and after. NAME:2 is its second run."),
    ] = None,
    each_step: Annotated[
        str | None, Option(metavar="NAME", help="Draw each step of a pass, as OUT-0001.svg etc.")
    ] = None,
    around: Annotated[
        str | None, Option(metavar="NAME", help="Draw the instructions nearest to this one.")
    ] = None,
    computation: Annotated[
        str | None, Option(metavar="NAME", help="Draw this computation.")
    ] = None,
    expand_fusions: ExpandOption = False,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="The most instructions to draw.")
    ] = None,
    check: CheckOption = True,
    inputs: options.InputsOption = None,
    module: options.ModuleOption = None,
    rules: options.RulesOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Draw a step or a pass before and after, or else the module (after --passes, if given).

    OUT's suffix chooses the format: .svg, .png or .dot.
    """
    at_most_one({"--step": step, "--whole-pass": whole_pass, "--each-step": each_step})
    to_folder = each_step is not None and output is not None and output.is_dir()
    check_destination(output, path, inputs, *(rules or ()), is_folder=to_folder)
    format = format_of(output) if output and not to_folder else "svg"
    with ProgressLine() as progress:
        if each_step is None:
            picture = draw(
                path,
                around,
                view=view,
                depth=depth,
                step=step,
                whole_pass=whole_pass,
                computation=computation,
                expand_fusions=expand_fusions,
                limit=limit,
                check=check,
                inputs=inputs,
                module=module,
                passes=passes,
                rules=rules,
                num_partitions=num_partitions,
                replica_count=replica_count,
                progress=progress.update,
            )
            pictures = iter([(output, picture)])
        elif output is None or str(output) == "-":
            raise HloError("--each-step writes several files. Name them with -o, as in -o step.svg")
        else:
            given = Input(path, module, num_partitions, replica_count, passes, rules, warn)
            selection = select(around, computation, expand_fusions, limit, view, depth)
            steps = draw_each_step(given, each_step, selection, check, inputs, progress.update)
            pictures = ((_numbered(output, number), picture) for number, picture in steps)
        for file, picture in pictures:
            progress.clear()
            warn(picture.warnings)
            deliver(picture.encoded(format), file)


def _numbered(output: Path, number: int) -> Path:
    if output.is_dir():
        return output / f"step-{number:04}.svg"
    return output.with_name(f"{output.stem}-{number:04}{output.suffix or '.svg'}")
