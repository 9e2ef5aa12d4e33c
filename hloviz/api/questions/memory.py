"""`hloviz.memory`: peak memory, what is alive then, and what became of each donation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, NamedTuple

from hloviz.api.questions.advice import Advice, advice_list, memory_advice
from hloviz.api.questions.stack_tree import is_by_stack, stack_json, stack_tree
from hloviz.api.questions.stats import refuse_uncountable
from hloviz.api.result import Result
from hloviz.api.targets.device import Device, hardware_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    DocumentPart,
    Gap,
    Heading,
    Plot,
    RowLink,
    Sentence,
    Styled,
    Table,
)
from hloviz_core.analysis.devices import is_global
from hloviz_core.cost.aliasing import Argument, arguments_of
from hloviz_core.cost.calls import Stack
from hloviz_core.cost.hardware import Hardware
from hloviz_core.cost.holdings import Holdings
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.memory import HOST_MEMORY, MemoryProfile, reported_memory
from hloviz_core.cost.savings import savings
from hloviz_core.cost.source import SourceLine
from hloviz_core.errors import HloError
from hloviz_core.files import write_whole
from hloviz_core.ir import Module
from hloviz_core.ir.shape import element_name
from hloviz_core.progress import Progress, no_progress
from hloviz_core.words import counted, scaled

_LISTED_BUFFERS = 10
_LISTED_DONATIONS = 3
_GPU_POOL = 0.75  # the share of a GPU's memory that JAX takes by default
_UNPLACED = "more in XLA's figure than in the estimate"


class MemoryGroup(NamedTuple):
    name: str
    bytes: int


@dataclass(frozen=True)
class LiveBuffer:
    """An array that is alive at the peak."""

    name: str  # of the instruction that writes it
    computation: str
    element: tuple[int, ...]  # its index in a result that is a tuple
    shape: str
    bytes: int
    unpadded_bytes: int
    source: SourceLine | None
    layer: str
    origin: str  # the line and the layer, or the argument, in words
    stack: Stack = ()  # for an argument and its copies, that of the first use
    group: str = ""

    @property
    def label(self) -> str:
        return element_name(self.name, self.element)


@dataclass(frozen=True, repr=False)
class Memory(Result):
    """The memory that a module takes on one device."""

    title: str
    peak_bytes: int
    basis: Literal["xla", "estimate"]
    buffers: tuple[LiveBuffer, ...]  # largest first
    arguments: tuple[Argument, ...]
    curve: Sequence[int]  # the bytes alive at each place in the schedule
    schedule: Sequence[tuple[str, str]]  # the computation and the instruction at each place
    peak_at: int
    memory_spaces: Mapping[int, int]  # the bytes in each at the peak
    notes: tuple[str, ...]
    printed_peak_bytes: int | None  # what XLA's report calls "peak usage"
    groups: tuple[MemoryGroup, ...]  # they add up to the peak
    advice: tuple[Advice, ...]
    allocated_bytes: int | None  # what XLA sets aside for a run, and so must fit
    device_bytes: int | None
    _hardware: Hardware | None
    _by_stack: bool
    _is_whole: bool

    @property
    def fits(self) -> bool | None:
        """None where the device's memory is not known."""
        return None if self.device_bytes is None else self._needed <= self.device_bytes

    @property
    def _needed(self) -> int:
        return self.peak_bytes if self.allocated_bytes is None else self.allocated_bytes

    def to_json(self) -> dict[str, Any]:
        refuse_uncountable(self.title, self.peak_bytes)
        return {
            "peak_bytes": self.peak_bytes,
            "basis": self.basis,
            "printed_peak_bytes": self.printed_peak_bytes,
            "allocated_bytes": self.allocated_bytes,
            "device_bytes": self.device_bytes,
            "fits": self.fits,
            "groups": [each._asdict() for each in self.groups],
            "advice": [each.as_json() for each in self.advice],
            "peak_at": self.schedule[self.peak_at][1],
            "buffers": [
                vars(each)
                | {"element": list(each.element), "source": each.source and each.source._asdict()}
                | {"stack": stack_json(each.stack)}
                for each in self.buffers
            ],
            "arguments": [
                {
                    key: getattr(each, key)
                    for key in ("number", "name", "bytes", "donated", "aliased")
                }
                for each in self.arguments
            ],
        }

    def svg(self) -> str:
        """Plots the bytes alive over the schedule, above the largest buffers at the peak."""
        from hloviz.render.memory_plot import memory_svg

        refuse_uncountable(self.title, self.peak_bytes)
        rows = [
            (f"{each.label}  {each.shape.partition('{')[0]}  {each.origin}", each.bytes)
            for each in self.buffers
        ]
        return memory_svg(f"Memory of {self.title}", self.curve, self.peak_at, rows, self.notes[0])

    def document(self) -> Iterator[DocumentPart]:
        _, name = self.schedule[self.peak_at]
        yield Sentence(f"Peak memory of {self.title}: {in_both_units(self.peak_bytes)}, at {name}")
        yield from self._fit()
        yield from map(Sentence, self.notes)
        if len(self.memory_spaces) > 1:
            spaces = (f"{scaled(size, 'B')} in space {n}" for n, size in self.memory_spaces.items())
            yield Sentence(f"By memory space: {', '.join(spaces)}.")
        yield Gap()
        if self._by_stack:
            yield Heading("Alive at the peak, by call. An argument counts where it is first used.")
            charges = ((each.stack, each.bytes) for each in self.buffers)
            yield stack_tree(charges, lambda size: scaled(int(size), "B"), self._is_whole)
            return
        total = self.peak_bytes or 1
        rows = [(scaled(size, "B"), f"{size / total:.0%}", name) for name, size in self.groups]
        yield Table((), rows, ">><")
        if self.advice:
            yield Heading("What would help, and by about how much, as hloviz estimates it")
            yield advice_list(self.advice)
        yield Gap()
        yield Plot(
            self.curve, "B", f"{counted(len(self.curve), 'instruction')}, from first to last"
        )
        yield Gap()
        yield from self._buffer_table()
        if self.arguments:
            yield Gap()
            yield from self._argument_table()

    def _fit(self) -> Iterator[Sentence]:
        if self.allocated_bytes not in (None, self.peak_bytes):
            yield Sentence(
                f"What must fit is the {in_both_units(self._needed)} that XLA allocates."
            )
        if self._hardware is None or not self.device_bytes:
            return
        share = self._needed / self.device_bytes
        room = f"the {scaled(self.device_bytes, 'B')} of one {self._hardware.name}"
        if not self.fits:
            excess = scaled(self._needed - self.device_bytes, "B")
            yield Sentence(Styled("It does not fit", "wrong"), f": that is {excess} over {room}.")
            return
        percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
        yield Sentence(Styled("It fits", "good"), f": that is {percent} of {room}.")
        if share > _GPU_POOL and not self._hardware.is_tpu:
            yield Sentence("JAX takes only 75% unless XLA_PYTHON_CLIENT_MEM_FRACTION is raised.")

    def _buffer_table(self) -> Iterator[DocumentPart]:
        alike: dict[object, list[LiveBuffer]] = {}
        for each in self.buffers:
            is_argument = each.origin.startswith(("argument ", "made from "))
            key = each.group, each.shape, "" if is_argument else each.origin
            alike.setdefault(id(each) if self._is_whole else key, []).append(each)
        runs = sorted(alike.values(), key=lambda run: -len(run) * run[0].bytes)
        shown = runs if self._is_whole else runs[:_LISTED_BUFFERS]
        padding = sum(each.bytes - each.unpadded_bytes for each in self.buffers)
        padded = f", with {scaled(padding, 'B')} of tile padding" if padding else ""
        yield Sentence(f"Alive at the peak: {counted(len(self.buffers), 'buffer')}{padded}")
        size_headings = ["bytes", "unpadded"] if padding else ["bytes"]
        rows = []
        for each, *others in shown:
            sizes = [each.bytes, each.unpadded_bytes] if padding else [each.bytes]
            cells = (scaled(size * (1 + len(others)), "B") for size in sizes)
            shape = each.shape if each.bytes > each.unpadded_bytes else each.shape.partition("{")[0]
            times = f" × {1 + len(others):,}" if others else ""
            more = ", …" if any(other.origin != each.origin for other in others) else ""
            rows.append([*cells, each.label, shape + times, each.origin + more])
        headings = [*size_headings, "buffer", "shape", "from"]
        links = [RowLink(None, each.computation, each.name) for each, *_ in shown]
        yield Table(headings, rows, ">" * len(size_headings) + "<<<", links)
        if rest := [each for run in runs[len(shown) :] for each in run]:
            size = scaled(sum(each.bytes for each in rest), "B")
            yield Sentence(f"and {len(rest):,} more, of {size} together, which --all lists")

    def _argument_table(self) -> Iterator[DocumentPart]:
        yield Sentence(donations(self.arguments))
        shown = list(self.arguments)
        if not self._is_whole:
            wasted = (each for each in shown if each.fate == "donated in vain")
            shown = sorted(wasted, key=lambda each: -each.bytes)[:_LISTED_DONATIONS]
        if shown:
            rows = [(str(a.number), scaled(a.bytes, "B"), a.fate, a.name) for a in shown]
            links = [RowLink(None, each.computation, each.parameter) for each in shown]
            yield Table(("number", "bytes", "donation", "argument"), rows, ">><<", links)


def memory(
    target: Target,
    *,
    step: int | None = None,
    output: str | PathLike[str] | None = None,
    device: Device = None,
    by: Literal["buffer", "stack"] = "buffer",
    all: bool = False,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Memory:
    """Finds the peak memory, whether it fits the device, what fills it, and what would help.

    The figures are XLA's own for the last module of a dump and for a `Compiled`, and otherwise an
    estimate. With `output`, the plot is also saved there as SVG. `by` and `all` only choose what
    the text shows.
    """
    by_stack = is_by_stack(by, "buffer")
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    at = ModuleAtStep(given, step)
    if (path := given.destination(output)) and path.suffix.lower() != ".svg":
        raise HloError(f"the plot is an SVG, so {path} must end in .svg")
    hardware = hardware_for(given, device)
    reported = reported_profile(at)
    profile = reported or estimate_memory(at.module, progress)
    if not profile.is_complete:
        at.given.warn("there are too many calls to follow them all, so the peak may be higher")
    holdings = Holdings(at.module, profile, arguments_at(at))
    groups = [MemoryGroup(*each) for each in holdings.groups()]
    allocated = allocated_bytes(at, profile, hardware_for(given))
    notes = _caveats(at.module)
    if reported:
        notes = ("From XLA's own live ranges and buffer assignment.",)
    elif allocated is not None:
        notes = ("The total is XLA's own. How it divides is an estimate from the module's text.",)
        if unplaced := allocated - profile.peak_bytes:
            name = _UNPLACED if unplaced > 0 else _UNPLACED.replace("more", "less")
            groups.append(MemoryGroup(name, unplaced))
    spaces = Counter[int]()
    for each in holdings.at_peak:
        spaces[each.buffer.shape.memory_space] += each.buffer.size
    result = Memory(
        at.title,
        sum(each.bytes for each in groups),
        "estimate" if allocated is None else "xla",
        tuple(_live_buffers(holdings)),
        tuple(holdings.arguments),
        profile.curve,
        profile.schedule,
        profile.peak_at,
        dict(sorted(spaces.items())),
        notes,
        profile.printed_peak,
        tuple(groups),
        tuple(memory_advice(each, holdings) for each in savings(holdings, at.first_module)),
        allocated,
        int(hardware.memory_bytes) if hardware and hardware.memory_bytes else None,
        hardware,
        by_stack,
        all,
        warnings=at.warnings,
    )
    if path:
        write_whole(path, result.svg())
    return result


def _live_buffers(holdings: Holdings) -> Iterator[LiveBuffer]:
    sources = holdings.sources
    labels = sources.namer.labels(each.stack for each in holdings.at_peak)
    for buffer, group, argument, copy_of, stack in holdings.at_peak:
        op, shape, size = buffer.instruction, buffer.shape, buffer.size
        place = buffer.computation, op, buffer.element
        layer = sources.layer(*place)
        if argument:
            origin = f"argument {argument.name}"
        elif copy_of:
            origin = f"made from {copy_of}"
        else:
            origin = f"{labels[stack]} {layer}".strip() or op.metadata.get("op_name", "")
        yield LiveBuffer(
            op.name,
            buffer.computation,
            buffer.element,
            str(shape) if shape.is_array else shape.element_type,
            size,
            min(shape.byte_size, size) if shape.is_array else size,  # pointers have no padding
            sources.line(*place),
            layer,
            origin,
            stack,
            group,
        )


def allocated_bytes(at: ModuleAtStep, profile: MemoryProfile, own: Hardware | None) -> int | None:
    """What XLA sets aside in the device's main memory, where a dump or a `Compiled` says."""
    if profile.allocated is None:
        return None if at.given.has_passes or at.step is not None else at.given.allocated_bytes
    if own and own.is_tpu:  # its other spaces are memories of their own
        return profile.allocated.get(0, 0)
    return sum(size for space, size in profile.allocated.items() if space != HOST_MEMORY)


def reported_profile(at: ModuleAtStep) -> MemoryProfile | None:
    """XLA's own figures, which only a dump's last module has. Warns where they are unusable."""
    if at.given.dumped is None or not at.is_last:
        return None
    from hloviz_core.dump.reports.memory import memory_report

    module, instead = at.module, "the peak memory is an estimate"
    return at.report(lambda dumped: reported_memory(module, memory_report(dumped)), instead)


def arguments_at(at: ModuleAtStep) -> list[Argument]:
    return arguments_of(at.module, at.first_module, at.given.donated)


def donations(arguments: Sequence[Argument]) -> str:
    """A sentence on how many donations were used."""
    donated = [each for each in arguments if each.donated]
    if not donated:
        return "No argument is donated."
    fates = Counter(each.fate for each in donated)
    used = sum(each.aliased for each in donated)
    text = f"XLA used {used:,} of {counted(len(donated), 'donation')}"
    if fates["donated"]:
        return f"{text} so far."
    wasted = sum(each.bytes for each in donated if not each.aliased)
    return text + (f"; {scaled(wasted, 'B')} is donated in vain." if wasted else ".")


def in_both_units(size: int) -> str:
    """Adds the binary unit, in which XLA reports that it ran out of memory."""
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    if power < 2 or size.bit_length() > 64:
        return scaled(size, "B")
    return f"{scaled(size, 'B')} ({size / 1024**power:,.2f} {'MGT'[power - 2]}iB)"


def _caveats(module: Module) -> tuple[str, ...]:
    notes = ["An estimate from liveness, aliasing and updates in place."]
    if not module.is_scheduled:
        notes.append("The module has no schedule yet, so the order of its text stands for one.")
    if is_global(module):
        notes.append("It is not partitioned yet, so the sizes are those of whole arrays.")
    return tuple(notes)
