"""Rules from the user's own Python files."""

import linecache
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType

from hloviz_core.errors import HloError, Location
from hloviz_core.ir.opcodes import OPCODES, split_async
from hloviz_core.passes.pipeline import USER_PASS
from hloviz_core.rewrite.lines import failing_line, location_of
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Outcome, Pass, Rule


def load_rules(paths: Iterable[Path]) -> Pass:
    """Loads the rules in these files. Each is run afresh, so that a second call sees edits."""
    with redirect_stdout(sys.stderr):
        own = user_pass(rule for path in dict.fromkeys(paths) for rule in _rules_in(Path(path)))
    return replace(own, rules=tuple(map(_isolated, own.rules)))


def user_pass(rules: Iterable[Rule]) -> Pass:
    named: dict[str, Rule] = {}
    for rule in rules:
        if named.setdefault(rule.name, rule) is not rule:
            cause = f"two rules are named {rule.name}. Steps go by that name, so rename one"
            raise HloError(cause, location_of(rule.line))
        for opcode in sorted(rule.opcodes or ()):
            if meant := _opcode_meant(opcode):
                cause = (
                    f"rule {rule.name} is on {opcode}, which is no opcode. Did you mean {meant}?"
                )
                raise HloError(cause, location_of(rule.line))
    return Pass(USER_PASS, "Your own rules", tuple(named.values()), trusted=False)


def _opcode_meant(opcode: str) -> str | None:
    """Suggests a known opcode for a misspelt one.

    Returns None for one that is like no other, since it may be newer than hloviz.
    """
    if opcode in OPCODES or split_async(opcode):
        return None
    # An abbreviation is cut within a word, so exp means exponential and not exp2.
    longer = [each for each in OPCODES if each.startswith(opcode)]
    longer.sort(key=lambda each: (each[-1].isdigit(), len(each)))
    return next(iter(longer or get_close_matches(opcode.lower(), OPCODES, cutoff=0.75)), None)


def _isolated(rule: Rule) -> Rule:
    """Wraps a user's rule, so that it prints to standard error and gets a node of its own."""

    def function(node: Node) -> Outcome:
        context, home, instruction = site_of(node)
        with redirect_stdout(sys.stderr):
            return rule.function(type(node)(instruction, home, context))

    return replace(rule, function=function)


def _rules_in(path: Path) -> list[Rule]:
    rules = [value for value in vars(_run(path)).values() if isinstance(value, Rule)]
    if not rules:
        raise HloError(f'{path} defines no rule. Put @rule(on="opcode") above a function')
    return rules


def _run(path: Path) -> ModuleType:
    """Runs a file of rules. Importing it could miss an edit made within the same second."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise HloError(f"cannot read {path}: {error.strerror}") from error
    file = str(path)
    linecache.cache.pop(file, None)
    module = ModuleType(f"hloviz_rules_{path.stem}")
    module.__file__ = file
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    sys.path.insert(0, folder := str(path.resolve().parent))  # as for a script
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit, GeneratorExit) as error:
        raise _failure(error, file) from error
    finally:
        sys.path.remove(folder)
    return module


def _failure(error: BaseException, file: str) -> HloError:
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        at = Location(error.filename, error.lineno, error.offset or 1, (error.text or "").rstrip())
        return HloError(f"{kind}: {error.msg}", at)
    if line := failing_line(error, file):
        return HloError(f"{kind}: {error}", location_of(line))
    return HloError(f"{file} is not Python: {error}")
