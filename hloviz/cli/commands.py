"""Finds the command that was asked for, imports only that, and runs it."""

import functools
import os
import sys
from collections.abc import Callable
from importlib import import_module

import typer

from hloviz.cli.streams import BAD_INPUT
from hloviz_core.errors import HloError, did_you_mean

COMMANDS = {
    "explore": "Open the explorer. This is what hloviz [PATH] does.",
    "print": "Print HLO that XLA reads.",
    "stats": "Count opcodes, bytes and FLOPs.",
    "overview": "Show what each pass did to the costs, and the steps that matter most.",
    "time": "Show which kernels the time goes to, as predicted or as profiled.",
    "memory": "Show peak memory, what is alive then, and what became of donations.",
    "collectives": "Show what moves between devices, how often, and why.",
    "verify": "List structural and shape errors.",
    "passes": "List the passes and their rules.",
    "opt": "Print the module after the passes.",
    "steps": "List the steps, one rewrite each.",
    "why": "Say why XLA copies, sends or does not fuse an instruction.",
    "svg": "Draw a step before and after, or the module.",
    "report": "Write the timeline as one offline page.",
    "run": "Evaluate the module.",
    "check": "Say whether two modules compute the same.",
    "diff": "Compare two modules or compiles: flags, costs and structure.",
    "record": "Run a program with every XLA pass dumped.",
    "recompile": "Compile again with the real XLA and one change, and compare.",
    "blame": "Give an instruction's history, back to the source line.",
    "bisect": "Find the first step that changes the result.",
    "reduce": "Shrink a module while a test keeps succeeding.",
}

_FILES = {  # any other command has a file of its own name
    "costs": ("stats", "overview", "memory", "collectives", "diff"),
    "instructions": ("why", "blame"),
    "modules": ("print", "verify"),
    "pictures": ("svg", "report"),
    "steps": ("steps", "opt"),
    "verdicts": ("check", "bisect"),
}

_OVERVIEW = """Step through XLA's compiler passes one rewrite at a time.

hloviz [PATH] opens the explorer on an HLO file or an XLA dump, or without a path on a short tour.

Exit status: 0 fine, 1 a finding, 2 bad input or usage, 3 could not be checked,
70 a fault in hloviz itself."""

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE


def run_command(arguments: list[str]) -> None:
    first = arguments[0] if arguments else ""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(help=_OVERVIEW)(_overview)
    if first in ("-h", "--help", "--version"):
        for name, summary in COMMANDS.items():
            app.command(name, help=summary, short_help=summary)(lambda: None)
    else:
        if first not in COMMANDS:
            _refuse_misspelt_command(first)
            first, arguments = "explore", ["explore", *arguments]
        app.command(first)(_with_exit_status(command_function(first)))
    app(arguments, prog_name="hloviz")


def command_function(name: str) -> Callable[..., None]:
    file = next((file for file, names in _FILES.items() if name in names), name)
    module = import_module(f"hloviz.cli.{file}")
    function: Callable[..., None] = getattr(module, "print_" if name == "print" else name)
    return function


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hloviz {version('hloviz')}")
        raise typer.Exit


def _overview(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha() and not os.path.exists(word):
        hint = did_you_mean(word, COMMANDS) or " See hloviz --help."
        print(f"error: {word} is no command, file or directory.{hint}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        from hloviz.cli.output import PRINTS_JSON

        PRINTS_JSON.set(bool(kwargs.get("as_json")))
        try:
            try:
                command(*args, **kwargs)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt as interrupt:
            for note in getattr(interrupt, "__notes__", ()):  # on how far the work had come
                print(note, file=sys.stderr)
            raise
        except HloError as error:
            print(error if error.location else f"error: {error}", file=sys.stderr)
            sys.exit(BAD_INPUT)
        except MemoryError:
            print("error: this machine is out of memory", file=sys.stderr)
            sys.exit(BAD_INPUT)
        except EOFError as error:  # Typer would take it for the user's answer, and exit with 1
            from hloviz.cli.faults import exit_for_fault

            exit_for_fault(error)
        except OSError as error:
            if error.filename is None:  # Python would flush once more as it exits, and complain
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                sys.exit(_CLOSED_PIPE)
            place = f"{error.filename}: " if error.filename else ""
            print(f"error: {place}{error.strerror or error}", file=sys.stderr)
            sys.exit(BAD_INPUT)

    return run
