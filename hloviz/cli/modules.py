"""The commands on a module as it stands: print and verify."""

from typing import Any

from typer import Exit

import hloviz
from hloviz.cli import options
from hloviz.cli.output import FINDING, input_of, print_json, write_module
from hloviz_core.analysis.verify import Problem
from hloviz_core.ir import Module
from hloviz_core.words import counted

_LINE_WIDTH = 200


@options.with_module
def print_(path: options.PathArgument, output: options.OutputOption = None, **common: Any) -> None:
    """Print HLO that XLA reads. Of a dump, the module as XLA left it in the end.

    With -o, a name that ends in .pb gives an HloModuleProto, and .gz compresses.
    """
    given = input_of(path, **common)
    given.destination(output)
    write_module(given.module(), output)


@options.with_module
def verify(path: options.PathArgument, as_json: options.JsonOption = False, **common: Any) -> None:
    """List structural and shape errors, and exit 1 if there are any.

    It checks every module of a file. Of a dump, it checks one module as XLA left it in the end.
    """
    given = input_of(path, **common)
    modules = [given.module()] if given.dump else given.every_module()
    found = [(each, hloviz.verify(each)) for each in modules]
    if as_json:
        rows = [{"module": m.name, **p._asdict()} for m, problems in found for p in problems]
        print_json({"problems": rows})
    else:
        for each, problems in found:
            _print_problems(each, problems)
    if any(problems for _, problems in found):
        raise Exit(FINDING)


def _print_problems(module: Module, problems: list[Problem]) -> None:
    for problem in problems:
        print(problem)
        home = module.computations.get(problem.computation)
        if home is not None and problem.instruction in home:
            line = str(home[problem.instruction].with_attributes({"metadata": None}))
            shown = "".join(c if c.isprintable() else " " for c in line[:_LINE_WIDTH])
            print(f"  {shown}{'…' if len(line) > _LINE_WIDTH else ''}")
    outcome = counted(len(problems), "problem") if problems else "no problems"
    print(f"{module.name}: {outcome} in {counted(module.instruction_count, 'instruction')}")
