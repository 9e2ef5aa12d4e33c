"""Exports into the working directory, and the clipboard.

`api.pictures` is imported where it is used, since the first screen must not wait for it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

import hloviz
from hloviz.api.stepping.compiled import END
from hloviz.api.stepping.stepwise import save_inputs
from hloviz.tui.commands.requests import Copy, Menu, Option
from hloviz.tui.commands.stepping import arrive
from hloviz.tui.session import Mode, Session
from hloviz_core.files import write_whole

if TYPE_CHECKING:
    from hloviz.api.pictures import Picture


def export(session: Session) -> None:
    """Exports the memory plot, whole pass or focus that is on screen, or else the step."""
    if session.mode is Mode.MEMORY:
        _export_memory(session)
    elif session.mode is Mode.PASS:
        _export_pass(session, "svg")
    elif session.last_step is None or (session.mode is Mode.MODULE and session.in_focus()):
        _export_listing(session, "svg")
    else:
        _export_step(session, "svg")


def export_menu(session: Session) -> Menu:
    subjects: list[tuple[str, Callable[..., None]]] = []
    if step := session.last_step:
        subjects += [
            (f"step {step.number:,}", _export_step),
            (f"pass {step.pass_name}", _export_pass),
        ]
    listing = (
        f"focus: {session.focus}"
        if session.in_focus()
        else f"computation {session.place.computation}"
    )
    subjects += [
        (listing, _export_listing),
        ("kernels: what runs on the device", partial(_export_view, view="kernels")),
        ("layers: the model's own scopes", partial(_export_view, view="layers")),
    ]
    options = [
        Option(_label(format, subject), partial(write, format=format))
        for subject, write in subjects
        for format in ("svg", "png", "dot")
    ]
    expanded = partial(_export_listing, format="svg", fusions=True)
    options.append(Option(_label("svg", f"{listing}, with fusions expanded"), expanded))
    options.append(Option(_label("hlo", "module, as it is now"), _export_module))
    verdict = session.background.verdicts.get(session.position)
    if verdict and verdict.witness:
        options.append(Option(_label("npz", "witness, for --inputs"), _export_witness))
    return Menu("Export", options, "into the working directory, never over a file")


def copy_instruction(session: Session) -> Copy:
    instruction = session.find(session.place) or session.find_before(session.place)
    instruction = instruction or session.selection()[1]
    session.say(f"Sent {instruction.name} to the terminal's clipboard.")
    return Copy(str(instruction))


def _label(format: str, subject: str) -> Text:
    return Text.assemble((f"{format.upper()} ", "opcode"), subject)


def _export_step(session: Session, format: str) -> None:
    from hloviz.api.pictures import draw_steps

    step = session.timeline.last_step
    assert step
    drawing = partial(draw_steps, steps=[step], verdict=session.background.verdict(step.number))
    _draw(session, drawing, f"step-{step.number}", format)


def _export_pass(session: Session, format: str) -> None:
    from hloviz.api.pictures import draw_steps

    arrive(session, session.timeline.position, Mode.PASS)
    steps = session.shown_steps
    stem = f"{steps[0].pass_name}-steps-{steps[0].number}-{steps[-1].number}"
    _draw(session, partial(draw_steps, steps=steps), stem, format)


def _export_listing(session: Session, format: str, fusions: bool = False) -> None:
    from hloviz.api.pictures import draw_instructions

    home, instruction = session.selection()
    names = session.in_focus()
    drawing = partial(draw_instructions, computation=home.name, names=names, expand_fusions=fusions)
    _draw(session, drawing, f"focus-{instruction.name}" if names else home.name, format)


def _export_view(session: Session, format: str, view: str) -> None:
    from hloviz.api.pictures import draw_instructions

    stem = f"{view}-{_position_words(session)}"
    _draw(session, partial(draw_instructions, view=view), stem, format)


def _export_memory(session: Session) -> None:
    if session.is_at_compiled:
        ask = partial(hloviz.memory, session.queries.compiled.target(offers_steps=False))
    else:
        ask = partial(hloviz.memory, session.queries.timeline(), step=session.position)
    plot = session.workers.wait_for("Drawing", lambda progress: ask(progress=progress).svg())
    _write(session, f"memory-{_position_words(session)}", "svg", partial(write_whole, content=plot))


def _position_words(session: Session) -> str:
    if session.position == END:
        return "compiled"
    return f"after-step-{session.position}" if session.position else "input"


def _export_module(session: Session) -> None:
    module = session.module.copy()
    text = session.workers.wait_for("Printing the module", lambda _: str(module))
    _write(session, _position_words(session), "hlo", partial(write_whole, content=text))


def _export_witness(session: Session) -> None:
    step = session.timeline.last_step
    assert step
    find = partial(session.queries.witness_inputs, session.module.copy(), step)
    arrays = session.workers.wait_for("Finding the inputs", find)
    stem = f"step-{step.number}-inputs"
    _write(session, stem, "npz", partial(save_inputs, arrays=arrays))


def _draw(session: Session, drawing: Callable[..., Picture], stem: str, format: str) -> None:
    draw = partial(drawing, session.module.copy(), history=session.history)
    picture = session.workers.wait_for("Drawing", lambda _: draw())
    content = session.workers.wait_for("Drawing", lambda _: picture.encoded(format))
    _write(session, stem, format, partial(write_whole, content=content))


def _write(session: Session, stem: str, suffix: str, write: Callable[[Path], None]) -> None:
    """Writes a file under a name that nothing has yet."""
    session.workers.progress()
    stem = re.sub(r"[^\w.\-]+", "_", f"{session.module.name[:60]}-{stem[:100]}").lstrip(".-")
    names = (f"{stem}-{n}.{suffix}" if n > 1 else f"{stem}.{suffix}" for n in count(1))
    name = next(name for name in names if not os.path.lexists(name))
    write(Path(name))
    kept = "" if name == f"{stem}.{suffix}" else f", and kept the earlier {stem}.{suffix}"
    session.say(f"Wrote ./{name}{kept}")
