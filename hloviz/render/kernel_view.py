"""The kernels view: a card for each thing that runs on the device, and a frame for each loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice

from hloviz.render.figure import Card, CardLine, Face, Figure, FrameTitle, Key, Wire, card_lines
from hloviz.render.kernels import Kernel, KernelFrame, KernelGraph
from hloviz.render.labels import layer_line, shape_text
from hloviz.render.palette import FamilyColours, family_of, heat
from hloviz.render.parts import SceneSide
from hloviz.render.simplify import MAX_OPERANDS, Detail, is_tangled, short_edges
from hloviz.render.summaries import (
    devices_joined,
    is_wrapper,
    main_operation,
    operation_name,
    result_shape,
    sharding_words,
    size_basis,
    source_line,
    source_text,
)
from hloviz.render.text import joined
from hloviz_core.analysis.asynchronous import collectives_of
from hloviz_core.cost.aliasing import argument_path
from hloviz_core.cost.durations import in_seconds
from hloviz_core.cost.source import SourceFinder
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import Amounts, is_kernel
from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Module
from hloviz_core.ir.device_order import Mesh
from hloviz_core.ir.opcodes import async_stage
from hloviz_core.ir.walk import breadth_first, dependencies_first
from hloviz_core.words import counted, duration, scaled

_MAX_NESTED_KERNELS = 500  # dot is slow on larger graphs with frames inside
_MAX_UNTANGLED = 80  # cards, of which every edge can be followed
_FOLDED_NOTE = (
    "Simplified: much-used values and far inputs are named on their users (←), "
    "with ↻ if they come from the last trip of a loop."
)


def kernel_figures(
    costs: ChargeTable, mesh: Mesh | None, computation: str | None, around: str | None, limit: int
) -> Iterator[tuple[Detail, Figure]]:
    """Yields the figures that are worth a try, the most detailed first."""
    view = KernelView(costs, mesh, computation, around, limit)
    for detail in list(Detail)[not view.is_simple :]:
        yield detail, view.figure(detail)


class KernelView:
    """The kernels that are chosen, and what their cards say."""

    def __init__(
        self,
        costs: ChargeTable,
        mesh: Mesh | None,
        start: str | None,
        around: str | None,
        limit: int,
    ) -> None:
        self._module = module = costs.module
        self._mesh, self._costs = mesh, costs
        self.sources = SourceFinder(module)
        self._start = module.computations[start] if start else module.entry
        runs = self._costs.runs
        homes = (x for x in runs.computations() if not runs.is_fused(x.name))
        size = sum(is_kernel(each) for home in homes for each in home.instructions.values())
        self._graph = KernelGraph(module, self._start, min(size, limit) <= _MAX_NESTED_KERNELS)
        self.kernels = kernels = self._graph.kernels
        timed = (key for key, each in kernels.items() if each.kind in ("kernel", "scalars"))
        self._times = {key: self._time(kernels[key]) for key in timed} if costs.timer else {}
        self._longest = max(self._times.values(), default=0)
        self._centre = self._find(around) if around else None
        kept = set(self._nearest(self._centre, limit) if self._centre else list(kernels)[:limit])
        self._left_out = 0 if around else len(kernels) - len(kept)
        order = [key for key in kernels if key in kept]
        self._order = dependencies_first(order, lambda key: kernels[key].inputs)
        self._edges = [(x, key) for key in self._order for x in kernels[key].inputs if x in kept]
        self.is_simple = len(kept) <= _MAX_UNTANGLED and not is_tangled(self._order, self._edges)

    def _find(self, name: str) -> Key:
        home, wanted = self._module.find(name)
        for key, kernel in self._graph.kernels.items():
            if kernel.home is home and wanted in kernel.instructions:
                return key
        raise HloError(
            f"{wanted.name} has no card in the kernels view. Name a kernel, or use --view full"
        )

    def _nearest(self, centre: Key, limit: int) -> list[Key]:
        neighbours = defaultdict(list)
        for key, kernel in self._graph.kernels.items():
            for source in kernel.inputs:
                neighbours[source].append(key)
                neighbours[key].append(source)
        return list(islice(breadth_first([centre], neighbours.__getitem__), limit))

    def figure(self, detail: Detail) -> Figure:
        kernels, kept = self._graph.kernels, set(self._order)
        drawn = set(self._edges) if detail is Detail.FULL else set()
        if detail is Detail.FOLDED:
            drawn = short_edges(self._order, self._edges, ())
        links = {ends: {SceneSide.AFTER: Wire("operand")} for ends in self._edges if ends in drawn}
        for key in self._order if detail is Detail.FULL else ():
            for source in kernels[key].carried:
                if source != key and source in kept:
                    links.setdefault((source, key), {SceneSide.AFTER: Wire("carried")})
        named = {x for key in kept for x in self._unlinked(key, links)}
        cards = [self._card(key, links, key in named) for key in self._order]
        notes = [_FOLDED_NOTE if detail is Detail.FOLDED else detail.value]
        if self._costs.timer:
            device = self._costs.timer.hardware.name
            notes.append(f"Darker is slower. Times are predicted for {device}, over all trips.")
        if self._left_out:
            notes.append(f"Too large to draw whole: {counted(self._left_out, 'card')} left out.")
        heading = (f"{self._module.name} · kernels", self.summary(), tuple(filter(None, notes)))
        frames = self._frames(detail is not Detail.LISTED)
        for source, target in self._edges if detail is Detail.FULL else ():
            if (title := frames.get(target[0])) and title.parent == source[0]:
                frames[target[0]] = title._replace(below=(*title.below, source))
        return Figure(
            *heading, {SceneSide.AFTER: ""}, cards, links, frames, self._left_out, self._centre
        )

    def summary(self) -> str:
        kernels = [x for x in self._graph.kernels.values() if x.kind in ("kernel", "scalars")]
        count = sum(len(kernel.instructions) for kernel in kernels)
        mesh = self._mesh and zip(self._mesh.names, self._mesh.sizes, strict=True)
        axes = ", ".join(f"{name}={size}" for name, size in mesh or ())
        where = "" if self._start is self._module.entry else f" of {self._start.name}"
        where += f" on the mesh {axes}" if axes else ""
        return f"{counted(count, 'kernel')}{where}. Sizes are {size_basis(self._module)}."

    def _card(self, key: Key, links: Collection[tuple[Key, Key]], is_named: bool) -> Card:
        kernel = self._graph.kernels[key]
        first = kernel.instructions[0]
        lines = self.lines(key)
        if key in self._times:
            at_least = "at least " * bool(self._cost(kernel).unknown)
            lines.insert(1, CardLine(at_least + duration(in_seconds(self._times[key]))))
        if key in kernel.carried:
            lines.append(CardLine("↻ feeds its next trip", "muted"))
        if is_named and kernel.kind not in ("parameter", "scalars"):
            lines.insert(1, CardLine(first.name, "muted"))
        far = [
            self._name(source) + ("" if source in kernel.inputs else " ↻")
            for source in self._unlinked(key, links)
        ]
        if len(far) > MAX_OPERANDS // 2:
            far[MAX_OPERANDS // 2 - 1 :] = [f"{len(far) - MAX_OPERANDS // 2 + 1:,} more"]
        lines += [CardLine(f"← {name}", "muted") for name in far]
        if kernel.results:
            lines.append(CardLine(f"→ result {', '.join(map(str, kernel.results))}"))
        family = self.family(key)
        tint = heat(self._times.get(key, 0) / self._longest) if self._longest else None
        tooltip = ", ".join(x.name for x in kernel.instructions) + f" in {kernel.home.name}"
        return Card.of(key, {SceneSide.AFTER: Face(card_lines(lines), tooltip, family, tint=tint)})

    def _unlinked(self, key: Key, links: Collection[tuple[Key, Key]]) -> list[Key]:
        """The kernels that it reads, in this trip or from the last, and has no edge from."""
        kernel = self._graph.kernels[key]
        return [x for x in kernel.inputs | kernel.carried if x != key and (x, key) not in links]

    def _name(self, key: Key) -> str:
        kernel = self._graph.kernels[key]
        if kernel.kind == "parameter":
            return _parameter_name(kernel.instructions[0])
        return "index arithmetic" if kernel.kind == "scalars" else kernel.instructions[0].name

    def family(self, key: Key) -> FamilyColours:
        kernel = self.kernels[key]
        main = main_operation(self._module.computations, kernel.instructions[0])
        if main.opcode == "custom-call" and self._flops(kernel, main):
            return family_of("dot")
        return family_of("add" if kernel.kind == "scalars" else main.opcode)

    def lines(self, key: Key) -> list[CardLine]:
        """What a kernel is, with its source last."""
        kernel = self.kernels[key]
        first = kernel.instructions[0]
        main = main_operation(self._module.computations, first)
        frames = self._module.header.stack_frames
        line = source_line(frames, main) or source_text(self.sources.line(kernel.home.name, first))
        source = CardLine(line, "muted")
        if kernel.kind == "scalars":
            count = counted(len(kernel.instructions), "scalar operation")
            return [CardLine("index arithmetic", "name"), CardLine(count)]
        if kernel.kind == "control":
            apart = [
                name
                for name in first.callees
                if (frame := self._graph.frames.get(name))
                and (first.opcode != "conditional" or frame.stands_apart)
            ]
            title = CardLine(self._control_title(first, kernel.home.name), "name")
            return [title, *(CardLine(f"runs {name}") for name in apart), source]
        result = result_shape(first)
        collectives = collectives_of(self._module, kernel.home, first)
        if main.facts.collective:
            result = main.shape  # a start's own shape holds its operands and flags too
        size = joined(shape_text(result, with_layout=False), scaled(result.byte_size, "B"))
        sizes = [size] if len(size) <= 32 else size.split(" · ")
        if kernel.kind == "parameter":
            sharding = CardLine(sharding_words(first, self._mesh), "muted")
            return [CardLine(_parameter_name(first), "name"), *map(CardLine, sizes), sharding]
        name = operation_name(self._module.computations, main)
        if is_wrapper(first) and not main.facts.collective and _is_fused(self._module, first):
            name += " fusion"
        if first.opcode == "copy-start" and result.memory_space:
            name += f" to space {result.memory_space}"
        lines = [CardLine(joined(name, "async" if async_stage(first.opcode) else ""), "name")]
        for collective, _, _ in collectives[:2]:
            prefix = "" if main.facts.collective else f"with {collective.opcode} "
            lines.append(CardLine(prefix + devices_joined(collective, self._mesh)))
        lines += map(CardLine, sizes)
        if flops := self._flops(kernel, main):
            spelling = (
                "" if name.startswith(main.opcode) or "custom" in main.opcode else main.opcode
            )
            lines.append(CardLine(joined(scaled(flops, "FLOP"), spelling and f"as {spelling}")))
        elif main.opcode == "custom-call" and self._cost(kernel).unknown:
            lines.append(CardLine("FLOPs unknown"))
        return [*lines, CardLine(layer_line(main) or layer_line(first), "muted"), source]

    def _flops(self, kernel: Kernel, main: Instruction) -> int:
        """The FLOPs of a product, and 0 for other kernels, whose time they do not explain."""
        is_product = main.facts.family == "linear algebra" or (
            main.opcode == "custom-call" and main in kernel.instructions
        )
        return self._cost(kernel).flops if is_product else 0

    def _cost(self, kernel: Kernel) -> Amounts:
        return self._costs.of_instruction(kernel.home, kernel.instructions[0])

    def _time(self, kernel: Kernel) -> int:
        """Over all its trips. In a computation that never runs, that of one."""
        costs, places = self._costs, zip(kernel.homes, kernel.instructions, strict=True)
        return sum(
            costs.of_instruction(home, op).time * (costs.runs.of(home.name) or 1)
            for home, op in places
        )

    def _control_title(self, caller: Instruction, home: str) -> str:
        if caller.opcode != "while":
            return caller.opcode
        trips = self._costs.runs.trips(home, caller)
        return "while · trip count unknown" if trips is None else f"while ×{trips:,}"

    def _frames(self, nests: bool) -> dict[str, FrameTitle]:
        """The titles of the frames that hold a card, however deep."""
        used = {frame for frame, _ in self._order}
        for name, frame in reversed(self._graph.frames.items()):
            if name in used and nests:
                used.add(frame.parent)
        return {
            name: self._frame_title(name, frame, frame.parent if nests else "")
            for name, frame in self._graph.frames.items()
            if name in used
        }

    def _frame_title(self, name: str, frame: KernelFrame, parent: str) -> FrameTitle:
        caller = frame.caller
        title = self._control_title(caller, frame.home)
        if frame.branch is not None:
            is_pair = "true_computation" in caller.attributes
            title = f"if {('true', 'false')[frame.branch]}" if is_pair else f"branch {frame.branch}"
        if caller.opcode != "while" or frame.stands_apart:
            title = joined(title, name)
        source = source_line(self._module.header.stack_frames, caller)
        lines = [CardLine(title, "name"), CardLine(joined(layer_line(caller), source), "muted")]
        return FrameTitle(card_lines(lines), f"{caller.name} runs {name}", parent)


def _parameter_name(parameter: Instruction) -> str:
    """The argument's name in the program, where that is known."""
    path = argument_path(parameter)
    is_known = "/" not in path and path == parameter.metadata.get("op_name")
    return path.replace("\\'", "'") if is_known else f"parameter {parameter.literal}"


def _is_fused(module: Module, wrapper: Instruction) -> bool:
    """Whether it is a fusion, or the start of one."""
    bodies = filter(None, map(module.computations.get, wrapper.callees))
    return wrapper.opcode != "async-start" or any(body.root.opcode == "fusion" for body in bodies)
