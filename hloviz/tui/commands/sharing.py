"""Exports into the working directory, and the clipboard."""

import os
import re
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from rich.text import Text

from hloviz.render.scene import Scene, module_scene, pass_scene, step_scene, with_fusions
from hloviz.tui.commands.requests import Copy, Menu, Option
from hloviz.tui.commands.stepping import arrive, end_of_pass
from hloviz.tui.state.session import Mode, Session
from hloviz_core.check.verdict import Verdict
from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.progress import Progress


def export(session: Session) -> None:
    """The step, unless a whole pass or a focus is on screen, or there is no step yet."""
    if session.mode is Mode.PASS:
        _export_pass(session, "svg")
    elif session.timeline.position == 0 or (session.mode is Mode.MODULE and session.in_focus()):
        _export_listing(session, "svg")
    else:
        _export_step(session, "svg")


def export_menu(session: Session) -> Menu:
    subjects: list[tuple[str, Callable[..., None]]] = []
    if step := session.timeline.last_step:
        subjects += [
            (f"step {step.number:,}", _export_step),
            (f"pass {step.pass_name}", _export_pass),
        ]
    listing = (
        f"focus: {session.focus}"
        if session.in_focus()
        else f"computation {session.place.computation}"
    )
    subjects.append((listing, _export_listing))
    options = [
        Option(_label(format, subject), partial(write, format=format))
        for subject, write in subjects
        for format in ("svg", "png", "dot")
    ]
    expanded = partial(_export_listing, format="svg", fusions=True)
    options.append(Option(_label("svg", f"{listing}, with fusions expanded"), expanded))
    options.append(Option(_label("hlo", "module, as it is now"), _export_module))
    verdict = session.background.verdicts.get(session.timeline.position)
    if verdict and verdict.witness:
        options.append(Option(_label("npz", "witness, for --inputs"), _export_witness))
    return Menu("Export", options, "into the working directory, never over a file")


def copy_instruction(session: Session) -> Copy:
    instruction = session.find(session.place) or session.as_it_was(session.place)
    instruction = instruction or session.selection()[1]
    session.say(f"Sent {instruction.name} to the terminal's clipboard.")
    return Copy(str(instruction))


def _label(format: str, subject: str) -> Text:
    return Text.assemble((f"{format.upper()} ", "opcode"), subject)


def _export_step(session: Session, format: str) -> None:
    step = session.timeline.last_step
    assert step
    scene = step_scene(session.module, step)
    _draw(session, scene, f"step-{step.number}", format, session.background.verdict(step.number))


def _export_pass(session: Session, format: str) -> None:
    arrive(session, end_of_pass(session, session.timeline.position), Mode.PASS)
    steps = session.shown_steps
    stem = f"{steps[0].pass_name}-steps-{steps[0].number}-{steps[-1].number}"
    _draw(session, pass_scene(session.module, steps), stem, format)


def _export_listing(session: Session, format: str, fusions: bool = False) -> None:
    home, instruction = session.selection()
    names = session.in_focus()
    scene = module_scene(session.module, home.name, names)
    scene = with_fusions(scene, session.module) if fusions else scene
    _draw(session, scene, f"focus-{instruction.name}" if names else home.name, format)


def _export_module(session: Session) -> None:
    module = session.module.copy()
    text = session.workers.wait_for("Printing the module", lambda _: str(module))
    position = session.timeline.position
    stem = f"after-step-{position}" if position else "input"
    _write(session, stem, "hlo", partial(write_whole, content=text))


def _export_witness(session: Session) -> None:
    from hloviz_core.history.verdicts import StepChecker  # imports numpy
    from hloviz_core.interpret.npz import write_npz

    checker, module, step = (
        StepChecker(session.history),
        session.module.copy(),
        session.timeline.last_step,
    )
    assert step
    witness = session.workers.wait_for(
        "Finding the inputs", lambda _: checker.check(module, step)
    ).witness
    if witness is None or (case := witness.case) is None:
        raise HloError("This witness has no inputs to save.")
    arrays = session.workers.wait_for("Making the inputs", lambda _: case.arguments())
    stem = f"step-{session.timeline.position}-inputs"
    _write(session, stem, "npz", partial(write_npz, arrays=arrays))


def _draw(
    session: Session, scene: Scene, stem: str, format: str, verdict: Verdict | None = None
) -> None:
    def drawn(_: Progress) -> bytes:
        from hloviz.render.picture import draw  # imports graphviz

        return draw(scene, format, verdict)

    content = session.workers.wait_for("Drawing", drawn)
    _write(session, stem, format, partial(write_whole, content=content))


def _write(session: Session, stem: str, suffix: str, write: Callable[[Path], None]) -> None:
    """Under a name that nothing has yet."""
    session.workers.progress()
    stem = re.sub(r"[^\w.\-]+", "_", f"{session.module.name[:60]}-{stem[:100]}").lstrip(".-")
    names = (f"{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in count(1))
    name = next(name for name in names if not os.path.lexists(name))
    write(Path(name))
    kept = "" if name == f"{stem}.{suffix}" else f", and kept the earlier {stem}.{suffix}"
    session.say(f"Wrote ./{name}{kept}")
