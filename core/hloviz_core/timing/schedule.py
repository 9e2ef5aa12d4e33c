"""Follows a module's schedule, to see how much of each transfer the computation hides.

Kernels run one after another. Collectives queue on one lane beside them, and asynchronous copies
on another. At a done, the kernels wait for what is left.
"""

import re
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import collectives_of, is_chained
from hloviz_core.cost.memory import MemoryProfile
from hloviz_core.cost.summary import Costs, module_costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import NO_WORK
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.opcodes import async_stage
from hloviz_core.progress import reporting
from hloviz_core.timing.lanes import Lane
from hloviz_core.timing.run import COMMUNICATION, COMPUTATION, COPIES, LANES, TimedKernel, TimedRun

_MADE_SYNCHRONOUS = re.compile(r"is_sync\W+true")
_CHAIN = re.compile(r"chain_id=\W*(\w+)")
_ENDS = ("send-done", "recv-done")


class _Transfer(NamedTuple):
    name: str
    lane: str
    start: int
    end: int


def timed_costs(table: ChargeTable, memory: MemoryProfile | None = None) -> Costs:
    """A module's costs, with its predicted time if the table has a timer."""
    found = module_costs(table, memory)
    if table.timer is None:
        return found
    # Until there is a schedule nothing overlaps, and the time is a column's sum.
    time = predicted_run(table).time if table.module.is_scheduled else table.total.time
    return found._replace(time=time)


def predicted_run(table: ChargeTable) -> TimedRun:
    """Times one run of the module of a table that has a timer."""
    homes = stepped_through(table)
    walks: dict[str, _Walk] = {}
    for home in reversed(homes):
        walks[home.name] = _Walk(table, home, walks)
    kernels = []
    for home in homes:
        trips, walk = table.runs_of(home.name).time, walks[home.name]
        for op, lane, time, is_asynchronous in walk.kernels:
            exposed = time if lane == COMPUTATION else walk.exposed[op.name]
            times = time * trips, exposed * trips
            kernels.append(TimedKernel(home, op, lane, trips, *times, is_asynchronous))
    entry = walks[table.module.header.entry]
    return TimedRun(entry.now, kernels, entry.lanes)


def stepped_through(table: ChargeTable) -> list[Computation]:
    """The entry and what its control flow reaches, callers first. These hold the kernels."""
    reached, homes = {table.module.header.entry}, []
    for home in table.runs.computations():
        if home.name in reached:
            homes.append(home)
            calls = table.runs.calls(home.name)
            reached.update(callee for site, callee, _ in calls if is_control_flow(site))
    return homes


def is_control_flow(op: Instruction) -> bool:
    return op.facts.control_flow and not async_stage(op.opcode)


def lane_of(table: ChargeTable, home: Computation, op: Instruction) -> str:
    """Arithmetic is computation also on another stream, since it takes its share of the cores."""
    amounts = table.charged(home.name, op.name)
    if amounts.sent:
        return COMMUNICATION
    only_moves = not amounts.flops and not amounts.unknown
    return COPIES if only_moves and overlaps(table.module, home, op) else COMPUTATION


def overlaps(module: Module, home: Computation, op: Instruction) -> bool:
    """Whether a kernel only starts its work, so that others may run before that is done."""
    stage = async_stage(op.opcode)
    starts = op.opcode in ("send", "recv") or (stage is not None and stage.stage == "start")
    if not (module.is_scheduled and (starts or chain_of(module, home, op, "start"))):
        return False
    return not _MADE_SYNCHRONOUS.search(op.attributes.get("backend_config", ""))


def chain_of(module: Module, home: Computation, op: Instruction, stage: str) -> Hashable | None:
    """What tells one collective of a TPU from another, if this fusion is that stage of one."""
    if op.attributes.get("kind") != "kCustom":
        return None
    for collective, _, own_stage in collectives_of(module, home, op):
        if own_stage == stage and is_chained(collective):
            found = _CHAIN.search(collective.attributes["frontend_attributes"])
            return "chain", found and found[1]
    return None


class _Walk:
    """One run of one computation, whose callees have been walked."""

    def __init__(self, table: ChargeTable, home: Computation, callees: dict[str, "_Walk"]) -> None:
        self.now = 0
        self.kernels: list[tuple[Instruction, str, int, bool]] = []
        self.exposed = Counter[str]()
        self.lanes = {name: Lane() for name in LANES}
        self._queues = {name: deque[_Transfer]() for name in (COMMUNICATION, COPIES)}
        self._in_flight: dict[Hashable, _Transfer] = {}

        calls: dict[str, list[tuple[_Walk, int]]] = {}
        for site, callee, factors in table.calls(home):
            if callee in callees and is_control_flow(site):
                calls.setdefault(site.name, []).append((callees[callee], factors.time))
        for op in reporting(home.ordered(), table.progress):
            stage = async_stage(op.opcode)
            if stage and stage.stage != "start":
                self._continue(op, is_done=stage.stage == "done")
            elif is_control_flow(op):
                for walk, times in calls.get(op.name, ()):
                    self._repeat(walk, times)
            elif op.opcode not in NO_WORK:
                self._launch(table, home, op)
        for lane in self._queues:  # a loop may carry a start on to its next trip
            self._drain(lane)
        for each in self.lanes.values():
            each.length = self.now

    def _launch(self, table: ChargeTable, home: Computation, op: Instruction) -> None:
        module, amounts = table.module, table.charged(home.name, op.name)
        if (chain := chain_of(module, home, op, "done")) in self._in_flight:
            self._wait_for(self._in_flight[chain])
        if not amounts.time:
            return
        is_asynchronous = overlaps(module, home, op)
        lane = lane_of(table, home, op)
        self.kernels.append((op, lane, amounts.time, is_asynchronous and lane != COMPUTATION))
        if lane == COMPUTATION:
            self.lanes[lane].add(self.now, self.now + amounts.time)
            self.now += amounts.time
            return
        queue = self._queues[lane]
        start = max(self.now, queue[-1].end) if queue else self.now
        queue.append(transfer := _Transfer(op.name, lane, start, start + amounts.time))
        self.lanes[lane].add(transfer.start, transfer.end)
        if not is_asynchronous:
            self._wait_for(transfer)
        elif op.opcode in ("send", "recv"):
            self._in_flight["channel", op.channel_id] = transfer
        else:
            self._in_flight[chain_of(module, home, op, "start") or op.name] = transfer

    def _continue(self, op: Instruction, is_done: bool) -> None:
        key = ("channel", op.channel_id) if op.opcode in _ENDS else next(iter(op.operands), None)
        if transfer := self._in_flight.get(key):
            self._in_flight[op.name] = transfer
            if is_done:
                self._wait_for(transfer)

    def _repeat(self, callee: "_Walk", times: int) -> None:
        for lane in self._queues:
            if times and callee.lanes[lane].busy:  # its transfers would queue behind ours
                self._drain(lane)
        start, self.now = self.now, self.now + callee.now * times
        for name, each in callee.lanes.items():
            if each.busy:
                self.lanes[name].add(start, self.now, each)

    def _drain(self, lane: str) -> None:
        if queue := self._queues[lane]:
            self._wait_for(queue[-1])

    def _wait_for(self, awaited: _Transfer) -> None:
        """Each transfer that runs meanwhile is exposed for as long, also one that is ahead."""
        queue = self._queues[awaited.lane]
        while queue and queue[0].end <= awaited.end:
            name, _, start, end = queue.popleft()
            self.exposed[name] += max(end - max(start, self.now), 0)
        self.now = max(self.now, awaited.end)
