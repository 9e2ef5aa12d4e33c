"""Everything that the user has chosen, and the timeline that they move."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from hloviz.api.stepping.breakpoints import Breakpoint
from hloviz.api.stepping.compiled import END
from hloviz.api.stepping.opened import OpenedInput, is_dump
from hloviz.api.stepping.search import Matches
from hloviz.api.stepping.source_lines import source_file
from hloviz.api.stepping.stepwise import HistoryQueries, is_far
from hloviz.tui.links import Branch, Link, Place, ToSourceLine
from hloviz.tui.pages.notices import notices_page
from hloviz.tui.pages.page import Page
from hloviz.tui.state.background import BackgroundChecker
from hloviz.tui.state.cache import LatestCache
from hloviz.tui.state.focus import ListingFocus
from hloviz.tui.state.jump_list import JumpList
from hloviz.tui.state.layers import LayerNode, Path, layer_tree
from hloviz.tui.state.messages import Message, failure
from hloviz.tui.state.outline import Outline
from hloviz.tui.workers import RunWorker, Workers
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.source import own_frames_first
from hloviz_core.progress import Progress

T = TypeVar("T")

_DUMP_HINT = "n takes the first step, c runs to the first wrong one, and v shows the input."
_INPUT_HINT = "This is the input. n takes the first step, and c runs to the first wrong one."


class Mode(Enum):
    """What the main pane shows."""

    MODULE = auto()
    STEP = auto()
    PASS = auto()  # from the start of the pass to the present position
    OVERVIEW = auto()
    MEMORY = auto()  # of the module at the present position
    COLLECTIVES = auto()
    TIME = auto()

    @property
    def is_change(self) -> bool:
        return self in (Mode.STEP, Mode.PASS)

    @property
    def is_of_one_step(self) -> bool:
        """Whether it shows a result about the module at the present position."""
        return self in (Mode.MEMORY, Mode.COLLECTIVES, Mode.TIME)

    @property
    def is_result(self) -> bool:
        """Whether it shows a `Result` of the API."""
        return self is not Mode.MODULE and not self.is_change


class Visit(NamedTuple):
    position: int
    mode: Mode
    place: Place


class Session:
    """The explorer's state, for one thread at a time. `place` may name what a change removed."""

    def __init__(self, given: OpenedInput) -> None:
        self.input = given
        self.workers = Workers()
        self.opened = given.opened
        self.breakpoints: list[Breakpoint] = []
        self.message: Message | None = None
        self.unified = False
        self.inspects_instruction = False  # while a change is shown
        self.shows_layers = False
        self.shows_source: bool | None = None  # None: where a source file is at hand
        self.jumps = 0  # counts the moves that the panes' cursors must follow
        self.cache = LatestCache(self.workers.let_screen_paint)
        self._begin(given.history)
        if given.position:
            self.timeline.seek(given.position)
            self.outline.reveal(self.timeline.last_step)
            self.show(Mode.STEP)
            self.message = None

    def _begin(self, history: History) -> None:
        entry = history.source.initial.entry
        self.place = Place(entry.name, entry.ordered()[0].name)  # every copy then shares the order
        self._cursor = HistoryCursor(history)
        self._ahead: Module | None = None  # a dump's compiled module, shown before its steps
        inputs = self.input.inputs if self.opened == self.input.opened else None
        queries = HistoryQueries(history, inputs, self.input.device)
        self.background = BackgroundChecker(queries, self.workers)
        self.errors: list[Message] = []
        self.mode = Mode.OVERVIEW if self.is_dump else Mode.MODULE
        self.result_rows: dict[Mode, Link] = {}  # the row that the cursor was last on
        self.jump_list: JumpList[Visit] = JumpList()
        self.outline = Outline()
        self.focus: ListingFocus | None = None
        self.left_for_pass = 0  # the step that was on screen before its whole pass
        self.path_start: Place | None = None
        self.matches = Matches()
        self.matched_at = self.moment  # that `matches` holds for
        self.search_origin: Visit | None = None  # while a query is being typed
        self.entered_by: dict[str, Place] = {}  # by callee, the caller that the user came through
        self.toggled_layers: frozenset[Path] = frozenset()
        self.by_stack = False  # whether the costs of one step are shown as a tree of calls
        self.toggled_branches: frozenset[Branch] = frozenset()
        self.browsed_line: tuple[Place, ToSourceLine] | None = None  # while that is selected
        self.answer: Page | None = None  # it fills the inspector until dismissed
        self.message = self._first_message()

    def start(self, run_worker: RunWorker) -> None:
        self.workers.run_worker = run_worker
        self.background.start()

    def open(self, history: History) -> None:
        self.workers.cancel_all()
        if self.workers.run_worker:
            self.workers.run_worker(partial(self.release, self.queries))
        self._begin(history)
        self.background.start()
        self.jumps += 1

    def release(self, queries: HistoryQueries) -> None:
        """Ends the processes that work on a history, unless somebody may come back to it."""
        if queries.history not in self.input.kept:
            queries.close()

    def _first_message(self) -> Message:
        if warnings := self.warnings:
            return Message(f"{warnings[0]} (! lists all)", "warning")
        return Message(_DUMP_HINT if self.is_dump else _INPUT_HINT)

    def switch_history(self, history: History) -> None:
        """Switches to a history that has the same steps up to the present position."""
        known, position = self.background.verdicts.copy(), self.timeline.position
        history.step(position)
        self.timeline.history = history
        queries = HistoryQueries(history, self.queries.inputs, self.input.device)
        self.background = BackgroundChecker(queries, self.workers)
        self.background.adopt({n: verdict for n, verdict in known.items() if n <= position})
        self.background.start()
        self.jump_list, self.outline = JumpList(), Outline(grouped=self.outline.grouped)
        self.errors, self.answer = [], None

    @property
    def history(self) -> History:
        return self._cursor.history

    @property
    def timeline(self) -> HistoryCursor:
        """The cursor. Ahead of the steps, this waits for them, so only commands may use it."""
        if self._ahead is not None:
            self.seek(self.make_all_steps())
        return self._cursor

    @property
    def position(self) -> int:
        """How many steps are applied, or `END` while the session is ahead of them."""
        return self._cursor.position if self._ahead is None else END

    @property
    def last_step(self) -> StepRecord | None:
        """The step that led here, if it is made."""
        return self._cursor.last_step if self._ahead is None else None

    @property
    def queries(self) -> HistoryQueries:
        return self.background.queries

    @property
    def module(self) -> Module:
        return self._cursor.module if self._ahead is None else self._ahead

    @property
    def here(self) -> Visit:
        return Visit(self.position, self.mode, self.place)

    @property
    def shown_steps(self) -> list[StepRecord]:
        """The steps whose change is on screen."""
        step = self.last_step
        if step is None or not self.mode.is_change:
            return []
        if self.mode is Mode.STEP:
            return [step]
        return self.history.steps[self.history.numbers_in(step.run.index).start - 1 : step.number]

    @property
    def moment(self) -> tuple[History, int]:
        """A key that is equal whenever the module is the same."""
        return self.history, END if self.is_at_compiled else self.position

    @property
    def is_dump(self) -> bool:
        return is_dump(self.history)

    @property
    def is_at_compiled(self) -> bool:
        """Whether the present module is the last of a dump."""
        history = self.history
        is_at_end = history.complete and self.position == len(history.steps)
        return self.position == END or (self.is_dump and is_at_end)

    @property
    def cursor_links(self) -> tuple[Link, ...]:
        """Where the main pane's cursor belongs."""
        if not self.mode.is_result:
            return (self.place,)
        return (self.result_rows[self.mode],) if self.mode in self.result_rows else ()

    @property
    def warnings(self) -> list[str]:
        source = self.history.source
        return list(dict.fromkeys([*source.warnings, *source.initial.warnings]))

    @property
    def version(self) -> object:
        """A value that changes whenever the background work has more to show."""
        return self.background.version, len(self.background.messages), self.workers.running

    def poll(self, group: str, key: object, work: Callable[[Progress], T]) -> T | str | None:
        """Returns a background job's result, or the text of its error, or None until it ends."""
        messages = self.background.messages

        def guarded(progress: Progress) -> T | str:
            try:
                return work(progress)
            except Exception as error:
                if not isinstance(error, HloError):
                    messages.append(failure(error))
                return failure(error).text

        return self.workers.poll(group, key, guarded)

    def problems(self) -> dict[Place, list[str]]:
        """The verifier's problems in the input, with the instructions that no step has changed."""
        found, initial = self.background.problems, self.history.source.initial.computations

        def is_unchanged(place: Place) -> bool:
            home = initial.get(place.computation)
            return home is not None and self.find(place) == home.instructions.get(place.name)

        return self.cache.get(
            "problems",
            (self.moment, len(found)),
            lambda: {place: texts for place, texts in found.items() if is_unchanged(place)},
        )

    def report(self, message: Message) -> None:
        """Shows a message, and keeps an error for `!`. Further lines go into the inspector."""
        self.message = message._replace(text=message.text.partition("\n")[0])
        if message.tone == "wrong" and message not in self.errors:
            self.errors.append(message)
        if "\n" in message.text:
            self.answer = notices_page([message], (), {})

    def say(self, text: str) -> None:
        self.message = Message(text)

    def set_matches(self, matches: Matches) -> None:
        self.matches, self.matched_at = matches, self.moment

    def find(self, place: Place) -> Instruction | None:
        home = self.module.computations.get(place.computation)
        return None if home is None else home.instructions.get(place.name)

    def find_before(self, place: Place) -> Instruction | None:
        """The instruction before the change on screen, or None if that did not touch it."""
        edits = (step.rewrite.delta.edit_in(place.computation) for step in self.shown_steps)
        versions = (edit.before.instructions.get(place.name) for edit in edits if edit)
        return next(filter(None, versions), None)

    def source_line(self) -> ToSourceLine | None:
        """The selection's line of Python, or the one that the source pane's cursor is on."""
        if self.browsed_line and self.browsed_line[0] == self.place:
            return self.browsed_line[1]
        selected = self.find(self.place) or self.find_before(self.place)
        frames = own_frames_first(self.module.stack(selected)) if selected else []
        at_hand = (each for each in frames if source_file(each.file, self.input.folders))
        frame = next(chain(at_hand, frames), None)
        return frame and ToSourceLine(frame.file, frame.line)

    def caller_of(self, computation: str) -> Place | None:
        """The caller that the user came through, or else the first."""
        if computation == self.module.header.entry:
            return None
        callers = [Place(home.name, each.name) for home, each in self.module.callers(computation)]
        came_through = self.entered_by.get(computation)
        return came_through if came_through in callers else next(iter(callers), None)

    def in_focus(self) -> set[str] | None:
        """The names that the listing is narrowed to, or None where it shows all."""
        focus, home = self.focus, self.module.computations.get(self.place.computation)
        if focus is None or home is None:
            return None
        names = self.cache.get("focus", (focus, home.name, self.moment), lambda: focus.names(home))
        return names if self.place.name in names else None

    def layers(self) -> LayerNode | None:
        """The present module's layers, or None while a background job works them out."""
        tree = self.poll("layers", self.moment, partial(layer_tree, self.module_copy()))
        return LayerNode() if isinstance(tree, str) else tree

    def module_copy(self) -> Module:
        """The present module for background jobs to read. It stays as it is when the user steps."""
        return self.cache.get("module", self.moment, self.module.copy)

    def selection(self) -> tuple[Computation, Instruction]:
        """The selected instruction. Where the shown change removed it, this steps back to it."""
        for step in reversed(self.shown_steps):
            if self.find(self.place) is None:
                self.seek(step.number - 1)
                self.show(Mode.MODULE, self.place)
        self.keep_selection_valid()
        home = self.module.computations[self.place.computation]
        return home, home[self.place.name]

    def keep_selection_valid(self) -> None:
        if self.find(self.place) is None:
            home = self.module.computations.get(self.place.computation) or self.module.entry
            self.place = Place(home.name, home.header.root)

    def make_all_steps(self) -> int:
        """Waits for the last step, and returns its number."""
        while self.background.step(len(self.history.steps) + 1):
            pass
        return len(self.history.steps)

    def seek(self, position: int) -> None:
        """Moves to a position, or else to the nearer end. A dump's `END` needs no step."""
        if position == END and self.is_dump and self.background.last_module is None:
            if self._ahead is None:
                read = self.queries.compiled.read
                self._ahead = self.workers.wait_for("Reading the compiled module", read)
            return
        self._leap_towards(position)
        timeline, self._ahead = self._cursor, None
        while timeline.position > max(position, 0):
            self.workers.progress(f"Going back, at step {timeline.position:,}")
            timeline.back()
        while timeline.position < position and self.background.step(timeline.position + 1):
            self.workers.progress(f"Going forward, at step {timeline.position:,}")
            timeline.forward()

    def catch_up(self) -> None:
        """Moves the cursor to the compiled module that is shown, once the steps lead there."""
        if self._ahead is not None and (last := self.background.last_module) is not None:
            self._ahead = None
            self._cursor = HistoryCursor(self.history, last.copy(), len(self.history.steps))
            self.background.wanted = self.position

    def _leap_towards(self, position: int) -> None:
        """Takes a dump's module from its end or from a snapshot, where that saves many steps."""
        history, last = self.history, self.background.last_module
        position = max(min(position, len(history.steps)), 0)
        if not is_far(self._cursor, position):
            return
        if last is not None and position == len(history.steps):
            module = last.copy()
        else:
            find = partial(history.module_at, position)
            module = self.workers.wait_for(f"Going to step {position:,}", find)
        self._cursor = HistoryCursor(history, module, position)

    def show(self, mode: Mode, place: Place | None = None) -> None:
        """Switches the main pane. Without a place, it selects what the last step made."""
        step = self.last_step
        self.mode = Mode.MODULE if mode.is_change and step is None else mode
        self.place = place or (step and _result_of(step)) or self.place
        self.background.wanted = step.number if step else 0
        self.jumps += 1

    def jump(self, place: Place) -> None:
        """Selects an instruction of the present module, and remembers the way back."""
        self.jump_list.leave(self.here)
        self.show(Mode.MODULE, place)
        self.answer = None


def _result_of(step: StepRecord) -> Place | None:
    rewrite = step.rewrite
    edits = sorted(rewrite.delta.edits, key=lambda edit: edit.computation != rewrite.computation)
    for edit in edits:
        made = [new for _, new in rewrite.replacements if new in edit.after.instructions]
        if names := made or edit.added[-1:] or edit.changed or edit.removed:
            return Place(edit.computation, names[0])
    return None
