"""The time of one kernel: a launch and a roofline, or for a collective a latency and a ring."""

from collections import Counter
from collections.abc import Hashable, Mapping
from math import prod
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import collectives_of, synchronous
from hloviz_core.analysis.devices import (
    Devices,
    GroupMode,
    device_counts,
    device_groups,
    group_mode,
    id_count,
)
from hloviz_core.cost.hardware import Hardware
from hloviz_core.cost.memory import HOST_MEMORY
from hloviz_core.cost.work import Amounts, Bound, Work, transfer
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module, Shape
from hloviz_core.ir.element_types import BITS
from hloviz_core.ir.targets import target_facts

PICOSECONDS = 10**12
"""In a second. Times are whole numbers of them, so that a sum can be updated without drift."""

_ON_CHIP = 1  # a TPU's memory space for its vector memory
_ON_CHIP_SPEEDUP = 22  # over its main memory, by "How to Scale Your Model"
_MATRIX_DEPTH = 128  # the terms that a TPU's matrix unit sums at once, by the same book
_PRODUCTS = ("convolution", "dot", "dot-general", "ragged-dot", "scaled-dot")
_MOST_LISTED_DEVICES = 1 << 16  # above this, a group is taken to be devices in a row
_LONGEST = 10**300  # so that a float holds it


class GroupSpread(NamedTuple):
    """How the devices of one group of a collective lie on hosts."""

    size: int
    on_a_host: int  # the fewest that share one

    @property
    def crosses_hosts(self) -> bool:
        return self.on_a_host < self.size


def in_seconds(picoseconds: int) -> float:
    return max(min(picoseconds, _LONGEST), -_LONGEST) / PICOSECONDS


class KernelTimer:
    """Fills in the columns of time in a row of the table of charges."""

    def __init__(self, hardware: Hardware, cycles: Mapping[str, int] | None = None) -> None:
        """`cycles` are XLA's own estimates by kernel, which then stand for ours."""
        self.hardware, self.cycles = hardware, cycles or {}
        self._launch = round(hardware.launch_seconds * PICOSECONDS)
        self._cycle = _taking(1, hardware.cycles_per_second)  # a TPU runs scalars in line
        self._spreads: dict[Hashable, GroupSpread] = {}

    def __call__(
        self, module: Module, home: Computation, op: Instruction, work: Work, fused: Amounts
    ) -> Work:
        """Adds the times to a kernel's work. `fused` is the sum of the rows inside it."""
        amounts = work.amounts
        if amounts.sent and (collective := transfer(home, op)):
            time = self._network(module, collective)
            return work._replace(amounts=amounts._replace(network=time, time=time), bound="network")
        if _only_waits(module, home, op):
            return work
        matrix, vector = self._arithmetic(home, op, work) if amounts.flops else (0, 0)
        units = matrix + fused.matrix, vector + fused.vector
        launch = self._launch
        if self.hardware.is_tpu and _is_scalar(home, op):
            launch = self._cycle
        elif self.hardware.is_tpu and units[0] and _sums_in_place(home, op):
            launch = 2 * _MATRIX_DEPTH * self._cycle  # to fill the matrix unit, and to drain it
        limits: dict[Bound, int] = {
            "launch": launch,
            "memory": self._memory(home, op, amounts),
            "compute": max(units) if self.hardware.is_tpu else sum(units),  # its units run at once
            "network": fused.network,
        }
        time = max(launch + max(limits["memory"], limits["compute"]), fused.network)
        if op.name in self.cycles:
            time = _taking(self.cycles[op.name], self.hardware.cycles_per_second)
        timed = amounts._replace(matrix=matrix, vector=vector, time=time)
        return work._replace(amounts=timed, bound=max(limits, key=limits.__getitem__))

    def spread(self, module: Module, collective: Instruction) -> GroupSpread:
        """The group of a collective that fares worst. Hosts are taken to hold devices in a row."""
        if collective.opcode in ("send", "recv"):
            return GroupSpread(2, 2)  # the module does not say where its peer is
        mode, devices = group_mode(collective), Devices(module.replica_count, module.num_partitions)
        listed = tuple(map(collective.attributes.get, ("replica_groups", "source_target_pairs")))
        if devices.total == 1 and not {*listed} - {None, "{}"}:
            devices = device_counts(module)  # which is slow, and seldom needed
        if (key := (mode, devices, listed)) not in self._spreads:
            self._spreads[key] = _spread(collective, mode, devices, self.hardware.devices_per_host)
        return self._spreads[key]

    def _arithmetic(self, home: Computation, op: Instruction, work: Work) -> tuple[int, int]:
        """The time of an instruction's FLOPs in the matrix unit, and in the vector unit."""
        hardware, flops, plain = self.hardware, work.amounts.flops, synchronous(op)
        is_product = plain.opcode in _PRODUCTS
        if plain.opcode == "reduce-window" and op.operands:
            flops //= _shared_work(plain, home[op.operands[0]].shape)
        elif hardware.is_tpu and op.shape.rank and (op.facts.elementwise or is_product):
            flops = _padded([plain.shape], flops)  # it computes whole tiles
            if is_product:
                flops = _in_whole_passes(flops, work.amounts.flops // (2 * plain.shape.size or 1))
        # The FLOPs that a kernel of a library or of Pallas has are those of its products.
        is_library = plain.opcode == "custom-call" and target_facts(op).is_kernel
        if is_product or is_library:
            rate = _product_rate(hardware, op, BITS.get(work.flop_type, 32))
            return _taking(flops, rate * hardware.compute_efficiency), 0
        return 0, _taking(flops, hardware.vector_flops * hardware.compute_efficiency)

    def _memory(self, home: Computation, op: Instruction, amounts: Amounts) -> int:
        hardware, size = self.hardware, amounts.read + amounts.written
        operands = [home[name].shape for name in op.operands]
        results = list(synchronous(op).shape.leaves())
        if any(each.memory_space == HOST_MEMORY for each in (*operands, *results)):
            return _taking(amounts.written, hardware.host_bandwidth * hardware.memory_efficiency)
        if hardware.is_tpu:
            size = _tiled_traffic(operands, amounts.read) + _tiled_traffic(results, amounts.written)
        return _taking(size, hardware.memory_bandwidth * hardware.memory_efficiency)

    def _network(self, module: Module, collective: Instruction) -> int:
        hardware, opcode, size = self.hardware, collective.opcode, collective.shape.byte_size
        try:
            count, together = spread = self.spread(module, collective)
        except HloError:  # a malformed attribute, which the verifier reports
            count, together = spread = GroupSpread(2, 2)
        if count < 2:
            return self._launch
        if opcode in ("all-gather", "all-reduce", "all-to-all", "ragged-all-to-all"):
            size = size * (2 if opcode == "all-reduce" else 1) * (count - 1) // count
        elif opcode == "reduce-scatter":
            size *= count - 1
        bandwidth = hardware.link_bandwidth
        if spread.crosses_hosts:
            # Rings leave a host by the cards of all its members. In an exchange, each device sends
            # most of its data by its own card.
            gain = (count - 1) / (count - together) if "all-to-all" in opcode else together
            bandwidth = min(bandwidth, hardware.between_hosts_bandwidth * gain)
        latency = round(hardware.collective_seconds * PICOSECONDS)
        return latency + _taking(size, bandwidth * hardware.link_efficiency)


def _taking(amount: int, rate: float) -> int:
    """The time of an amount at a rate, in integers, since an amount may be beyond any float."""
    return amount * PICOSECONDS // max(int(rate), 1)


def _product_rate(hardware: Hardware, op: Instruction, bits: int) -> float:
    if bits != 32:
        by_bits = hardware.flops_8, hardware.flops_16, hardware.flops_64
        return by_bits[(bits > 8) + (bits > 16)]
    precision = op.attributes.get("operand_precision", op.attributes.get("backend_config", ""))
    return hardware.flops_32_highest if "highest" in precision.lower() else hardware.flops_32


def _in_whole_passes(flops: int, terms: int) -> int:
    """The FLOPs of a product whose sums of so many terms are padded to fill a TPU's matrix unit."""
    return flops + flops * (-terms % _MATRIX_DEPTH) // max(terms, 1)


def _shared_work(reduction: Instruction, operand: Shape) -> int:
    """How many times too high the FLOPs of a reduce-window are, as a measure of its time.

    A TPU writes a reduction and its broadcast as a window that holds a whole dimension wherever
    it stands. It then computes that once.
    """
    axes = zip(reduction.window, operand.dims, strict=False)
    return prod(w.size for w, n in axes if w.size >= 2 * n - 1 > 1 and w.low >= n - 1)


def _tiled_traffic(arrays: list[Shape], size: int) -> int:
    """The bytes of main memory that take a TPU as long as `size` bytes of these arrays.

    It moves whole tiles. Where it touches only a part, that is of the arrays in main memory.
    """
    on_chip = [each for each in arrays if each.memory_space == _ON_CHIP]
    others = [each for each in arrays if each.memory_space != _ON_CHIP]
    fast = min(sum(each.byte_size for each in on_chip), size)
    return _padded(on_chip, fast) // _ON_CHIP_SPEEDUP + _padded(others, size - fast)


def _padded(arrays: list[Shape], size: int) -> int:
    whole = sum(each.byte_size for each in arrays)
    return size * sum(each.padded_byte_size for each in arrays) // whole if whole else size


def _is_scalar(home: Computation, op: Instruction) -> bool:
    shapes = (op.shape, *(home[name].shape for name in op.operands))
    return op.opcode != "custom-call" and all(each.is_array and not each.rank for each in shapes)


def _sums_in_place(home: Computation, op: Instruction) -> bool:
    """Whether a product stays in vector memory and in f32, in which the matrix unit sums.

    XLA's own estimates leave the fixed cost of a kernel out of these.
    """
    shapes = (op.shape, *(home[name].shape for name in op.operands))
    is_on_chip = all(x.is_array and (x.memory_space == _ON_CHIP or not x.rank) for x in shapes)
    return is_on_chip and op.shape.element_type == "f32" and op.opcode != "custom-call"


def _only_waits(module: Module, home: Computation, op: Instruction) -> bool:
    """Whether it is the fusion that ends a TPU's asynchronous collective."""
    if op.attributes.get("kind") != "kCustom":
        return False
    return any(each.stage == "done" for each in collectives_of(module, home, op))


def _spread(op: Instruction, mode: GroupMode, devices: Devices, per_host: int) -> GroupSpread:
    written = op.replica_groups
    size = written.group_size or id_count(mode, devices)
    if max(devices.total, written.count * size) > _MOST_LISTED_DEVICES:
        return GroupSpread(size, min(size, per_host))
    lists = op.source_target_pairs or written.groups or [tuple(range(size))]
    groups = (group for ids in lists if ids for group in device_groups(mode, ids, devices))
    spreads = [
        GroupSpread(len({*group}), min(Counter(n // per_host for n in {*group}).values()))
        for group in groups
        if group
    ]
    return max(spreads, key=lambda each: (each.crosses_hosts, each.size), default=GroupSpread(1, 1))
