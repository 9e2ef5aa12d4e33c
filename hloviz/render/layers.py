"""Adds up a module's costs by the model's own scopes, which `op_name` records."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from hloviz.render.summaries import is_wrapper, main_operation
from hloviz_core.analysis.asynchronous import collectives_of
from hloviz_core.cost.model import CostModel
from hloviz_core.cost.work import bytes_written, flops_with_libraries
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.scopes import LOOP, RECOMPUTED, ModelScope, parse_op_name

MAX_DEPTH = 32
_NOTABLE_FUNCTION = 0.05  # the share of all FLOPs from which a jitted function gets a box
_ALIKE = 1.25  # the most by which the FLOPs of two layers differ, if one repeats the other
_NEGLIGIBLE = 1e-4  # a share of all FLOPs that tells nothing about being alike
_NUMBER = re.compile(r"\d+")

_Position = tuple[float, ...]


@dataclass
class LayerCost:
    """The costs of some instructions, over all the times that they run."""

    flops: int = 0
    written: int = 0
    exchanged: int = 0  # the bytes of collectives' results
    heaviest: tuple[int, int] = (-1, -1)  # the FLOPs and bytes of `example`
    example: Instruction | None = None
    # Where it begins in the schedule: at its first product, since XLA moves lesser work far away.
    start: tuple[bool, _Position] = (True, (inf,))

    def add(self, other: LayerCost) -> None:
        self.flops += other.flops
        self.written += other.written
        self.exchanged += other.exchanged
        self.start = min(self.start, other.start)
        if other.heaviest > self.heaviest:
            self.heaviest, self.example = other.heaviest, other.example


@dataclass
class Layer:
    scope: ModelScope
    own: LayerCost = field(default_factory=LayerCost)  # outside its children
    total: LayerCost = field(default_factory=LayerCost)
    children: dict[ModelScope, Layer] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the repeats that it stands for
    trips: set[int | None] = field(default_factory=set)  # of a loop; None where unknown

    def child(self, scope: ModelScope) -> Layer:
        return self.children.get(scope) or self.children.setdefault(scope, Layer(scope))

    def absorb(self, other: Layer, with_total: bool = True) -> None:
        """Takes over the costs and the children of another layer."""
        self.own.add(other.own)
        if with_total:
            self.total.add(other.total)
            self.trips |= other.trips
        for scope, child in other.children.items():
            self.child(scope).absorb(child)

    @property
    def is_named(self) -> bool:
        """Whether it counts as a level: a loop and a recomputation do not."""
        return self.scope.name not in (LOOP, RECOMPUTED)

    def walk(self) -> Iterator[Layer]:
        yield self
        for child in self.children.values():
            yield from child.walk()


def model_layers(module: Module) -> Layer:
    """The tree of scopes. The root's children are `forward`, `backward` and one without a name."""
    costs, root = CostModel(module), Layer(ModelScope(""))
    callers: dict[str, tuple[str, _Position]] = {}  # each computation's op_name and position

    def locate(home: Computation, each: Instruction, named: Instruction) -> tuple[str, _Position]:
        inherited, position = callers.get(home.name, ("", ()))
        own = named.metadata.get("op_name") or each.metadata.get("op_name")
        return own or inherited, (*position[-MAX_DEPTH:], home.place(each.name)[0])

    def path(op_name: str) -> list[Layer]:
        direction, scopes, _ = parse_op_name(op_name)
        layers = [root]
        for scope in (ModelScope(direction), *scopes[:MAX_DEPTH]):
            layers.append(layers[-1].child(scope))
        return layers

    def add(home: Computation, each: Instruction, named: Instruction, work: LayerCost) -> None:
        op_name, position = locate(home, each, named)
        work.start = (named.facts.family not in ("linear algebra", "call"), position)
        work.heaviest, work.example = (work.flops, work.written), named
        layers = path(op_name)
        layers[-1].own.add(work)
        for layer in layers:
            layer.total.add(work)

    for home in costs.computations():
        for each in home.instructions.values():
            for callee in each.attributes.callees:
                op_name, position = locate(home, each, each)
                if each.opcode == "while" and op_name.endswith(LOOP):
                    op_name += "/body"
                callers.setdefault(callee, (op_name, position))
    for home, each, flops in costs.shares(flops_with_libraries):
        add(home, each, each, LayerCost(flops=flops))
    for home, each, written in costs.shares(bytes_written):
        if each.opcode != "constant":
            main = main_operation(module.computations, each) if is_wrapper(each) else each
            found = collectives_of(module, home, each)
            begun = (x.collective for x in found if x.stage in ("whole", "start"))
            exchanged = sum(x.shape.byte_size for x in begun) * costs.runs(home.name)
            add(home, each, main, LayerCost(written=written, exchanged=exchanged))
    for name, loop in costs.loops():
        if (op_name := loop.metadata.get("op_name", "")).endswith(LOOP):
            path(f"{op_name}/body")[-1].trips.add(costs.trips(name, loop))
    _tidy(root, root.total.flops)
    return root


def _tidy(layer: Layer, all_flops: int) -> None:
    """Dissolves the functions that say little, and folds repeats, from the top down."""
    while minor := [x for x in layer.children.values() if _is_minor(x, all_flops)]:
        for child in minor:
            del layer.children[child.scope]
        for child in minor:
            layer.absorb(child, with_total=False)
    kinds: dict[str, list[tuple[int, Layer]]] = {}
    for child in sorted(layer.children.values(), key=lambda each: each.total.start):
        flops = max(child.total.flops, int(all_flops * _NEGLIGIBLE))
        alike = kinds.setdefault(_stem(child.scope.name), [])
        same = (x for own, x in alike if max(own, flops) <= _ALIKE * min(own, flops))
        if first := next(same, None):
            first.absorb(layer.children.pop(child.scope))
        else:
            alike.append((flops, first := child))
        first.names.append(child.scope.name)
    for child in layer.children.values():
        _tidy(child, all_flops)


def _stem(name: str) -> str:
    """A name without its numbers. Keras calls the first of a kind `dense`, the next `dense_1`."""
    return _NUMBER.sub("", re.sub(r"_\d+$", "", name))


def _is_minor(layer: Layer, all_flops: int) -> bool:
    if layer.total.example is None:
        return True
    is_function = layer.scope.is_function or "->" in layer.scope.name  # einsum adds its formula
    return is_function and layer.total.flops <= _NOTABLE_FUNCTION * all_flops
