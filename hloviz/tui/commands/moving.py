"""Moving within the module, and between modules and pages."""

from collections.abc import Sequence
from functools import partial

from rich.text import Text

from hloviz.api.stepping.compiled import END
from hloviz.tui.commands.requests import Menu, Option
from hloviz.tui.links import Place
from hloviz.tui.pages.code import code
from hloviz.tui.session import Mode, Session, Visit
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation


def toggle_module(session: Session) -> None:
    if session.mode is Mode.MODULE and session.timeline.position == 0:
        raise HloError("This is the input, so there is no change to show. n takes the first step.")
    session.show(Mode.STEP if session.mode is Mode.MODULE else Mode.MODULE, session.place)


def show_result(session: Session, mode: Mode) -> None:
    """Opens the overview, or the memory, collectives or time at this step.

    From a dump's input, the last three go to its end, since only the compiled module runs.
    """
    session.jump_list.leave(session.here)
    if mode is Mode.OVERVIEW:
        if not session.is_dump:  # our passes may have no end, and Escape must stop them
            session.make_all_steps()
    elif session.is_dump and (session.position == 0 or session.mode is mode):
        session.seek(END)
    session.result_rows.pop(mode, None)
    session.toggled_branches = frozenset()
    session.show(mode, session.place)
    session.answer = None


def toggle_by_stack(session: Session) -> None:
    if not session.mode.is_of_one_step:
        raise HloError(
            "The tree of calls is of memory, collectives or time. Press 2, 3 or 4 first."
        )
    session.by_stack = not session.by_stack
    session.toggled_branches = frozenset()
    session.result_rows.pop(session.mode, None)


def toggle_inspector(session: Session) -> None:
    if session.mode.is_change and session.answer is None:
        session.inspects_instruction = not session.inspects_instruction
    session.answer = None


def to_operand(session: Session) -> Menu | None:
    home, instruction = session.selection()
    names = [name for name in dict.fromkeys(instruction.predecessors) if name in home]
    if not names:
        raise HloError(f"{instruction.name} has no operand.")
    return _one_of(session, f"Operands of {instruction.name}", home, names)


def to_user(session: Session) -> Menu | None:
    home, instruction = session.selection()
    names = [each.name for each in home if instruction.name in each.predecessors]
    if not names:
        root = instruction.name == home.header.root
        raise HloError(f"{instruction.name} {'is the root' if root else 'has no user'}.")
    return _one_of(session, f"Users of {instruction.name}", home, names)


def to_root(session: Session) -> None:
    home, _ = session.selection()
    session.jump(Place(home.name, home.header.root))


def enter(session: Session) -> Menu | None:
    """Goes from a change to the module, or from an instruction into what it calls."""
    came_from = session.here
    _, instruction = session.selection()
    if came_from.mode is not Mode.MODULE:
        session.jump_list.leave(came_from)
        session.show(Mode.MODULE, session.place)
        return None
    callees = [name for name in instruction.callees if name in session.module.computations]
    if not instruction.callees:
        raise HloError(f"{instruction.name} calls nothing.")
    if not callees:
        missing = instruction.callees[0]
        raise HloError(f"{instruction.name} calls {missing}, which is not in this text.")
    if len(callees) == 1:
        to_computation(session, callees[0])
        return None
    roles = {text.removeprefix("%"): key for key, text in instruction.attributes.items()}
    options = [
        Option(
            Text.assemble((f"{roles.get(name, f'branch {index}')} ", "muted"), name),
            partial(to_computation, name=name),
        )
        for index, name in enumerate(callees)
    ]
    return Menu(f"Go into {instruction.name}", options)


def to_computation(session: Session, name: str) -> None:
    if (home := session.module.computations.get(name)) is None:
        raise HloError(f"There is no {name} at this step.")
    if (caller := session.find(session.place)) and name in caller.callees:
        session.entered_by[name] = session.place
    if session.mode is not Mode.MODULE or session.place.computation != name:
        session.jump(Place(name, home.header.root))


def leave(session: Session) -> None:
    home, _ = session.selection()
    if (caller := session.caller_of(home.name)) is None:
        is_entry = home is session.module.entry
        raise HloError(f"{home.name} is the entry." if is_entry else f"Nothing calls {home.name}.")
    session.jump(caller)


def back(session: Session) -> None:
    _return_to(session, session.jump_list.back(session.here), "back")


def forward(session: Session) -> None:
    _return_to(session, session.jump_list.forward(session.here), "forward")


def module_menu(session: Session) -> Menu:
    if not (modules := session.input.modules):
        raise HloError(f"{session.module.name} is the only module here.")
    options = [
        Option(Text.assemble(each.name, (f"  {each.size}", "muted")), partial(open_module, index=i))
        for i, each in enumerate(modules)
    ]
    return Menu("Open a module", options)


def open_module(session: Session, index: int) -> None:
    if index != session.opened:
        offered = session.input.modules[index]
        history = session.workers.wait_for(f"Opening {offered.name}", lambda _: offered.open())
        session.opened = index
        session.open(history)


def _return_to(session: Session, stop: Visit | None, way: str) -> None:
    if stop is None:
        raise HloError(f"There is nowhere to go {way} to.")
    session.seek(stop.position)
    session.show(stop.mode, stop.place)


def _one_of(session: Session, title: str, home: Computation, names: Sequence[str]) -> Menu | None:
    places = [Place(home.name, name) for name in names]
    if len(places) == 1:
        session.jump(places[0])
        return None
    return Menu(title, [Option(code(home[p.name]), partial(Session.jump, place=p)) for p in places])
