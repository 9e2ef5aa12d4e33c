"""hloviz verify"""

from typer import Exit

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.output import FINDING, print_json, warn
from hloviz_core.analysis.verify import Problem
from hloviz_core.analysis.verify import verify as problems_of
from hloviz_core.ir import Module
from hloviz_core.words import counted

_LINE_WIDTH = 200


def verify(
    path: options.PathArgument,
    module: options.ModuleOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
    json: options.JsonOption = False,
) -> None:
    """List structural and shape errors, and exit 1 if there are any.

    It checks every module of a file. Of a dump, it checks one module as XLA left it in the end.
    """
    given = Input(path, module, num_partitions, replica_count, on_warnings=warn)
    modules = [given.module()] if given.dump else given.every_module()
    found = [(each, problems_of(each)) for each in modules]
    if json:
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
            instruction = home[problem.instruction]
            plain = instruction.attributes.updated({"metadata": None})
            line = str(instruction._replace(attributes=plain))
            shown = "".join(c if c.isprintable() else " " for c in line[:_LINE_WIDTH])
            print(f"  {shown}{'…' if len(line) > _LINE_WIDTH else ''}")
    outcome = counted(len(problems), "problem") if problems else "no problems"
    print(f"{module.name}: {outcome} in {counted(module.instruction_count, 'instruction')}")
