"""Changes the form of a loop's state: which slots it has, their nesting and their types."""

from collections.abc import Sequence

from hloviz_core.history.split.states.callers import CallerSteps, numbered
from hloviz_core.history.split.states.tuples import Path, TupleEditor, leaf_paths
from hloviz_core.ir import Instruction, Shape


class LoopSteps(CallerSteps):
    def flatten(self) -> bool:
        """Unpacks the nested tuples of the state, if the target has. False if it has not."""
        old, new = self._pair.old.shape, self._pair.new.shape
        paths = leaf_paths(old)
        if [(slot,) for slot in range(len(paths))] != leaf_paths(new) or len(paths) <= len(
            old.elements
        ):
            return False
        self._restate(paths)
        self._end_step("flatten loop state", f"{self._name} now carries no nested tuples")
        return True

    def retype(self) -> bool:
        """Changes the element types of slots, with converts on either side. False if none."""
        pair, steps = self._pair, len(self._log.rewrites)
        for slot, own in self._slots.items():
            old, new = pair.old.shape.elements[own], pair.new.shape.elements[slot]
            if not (old.is_array and old.dims == new.dims) or old.compatible(new):
                continue
            outer, body = self._outer, self._inner[1]
            elements = list(outer.home[self._name].shape.elements)
            parts: list[Path | str] = [(at,) for at in range(len(elements))]
            elements[own] = new
            readers = self._readers()
            for editor, name in readers:
                editor.unpack(name)
                editor.change(name, shape=Shape.tuple_of(elements))
                for read in editor.reads(name):
                    if read.tuple_index == own:
                        editor.change(read.name, shape=new)
                        editor.replace(read.name, _converted(editor, read.name, old, "old"))
            init = outer.element(outer.home[self._name].operands[0], (own,))
            parts[own] = _converted(outer, init, new)
            outer.repack(self._name, 0, parts)
            if own in pair.old_invariant:
                parts[own] = body.element(readers[2][1], (own,))
            else:
                parts[own] = _converted(body, body.element(body.home.header.root, (own,)), new)
            body.repack(None, 0, parts)
            types = f"from {old.element_type} to {new.element_type}"
            reason = f"{self._name} carries {init} as {new.element_type}, in slot {own}"
            self._end_step(f"change slot {types}", reason)
        return len(self._log.rewrites) > steps

    def _restate(self, parts: Sequence[Path | str]) -> bool:
        """Makes the state these old elements and outer instructions. False if others are read."""
        slots, count = numbered(parts), len(self._outer.home[self._name].shape.elements)
        readers = self._readers()
        for editor, name in readers:
            editor.unpack(name)
        old = self._outer.home[self._name].shape
        shape = Shape.tuple_of(
            self._outer.home[part].shape if isinstance(part, str) else _element_shape(old, part)
            for part in parts
        )
        self._outer.repack(self._name, 0, parts)
        body, parameter = readers[2]
        if len(slots) < count:  # the dropped slots' updates go first, since they read the slots
            body.repack(None, 0, parts)
            self._sweep()
            return all(editor.reread(name, shape, slots) for editor, name in readers)
        for editor, name in readers:
            editor.reread(name, shape, slots)
        handed_on = (
            body.element(parameter, (slot,)) if isinstance(part, str) else part
            for slot, part in enumerate(parts)
        )
        body.repack(None, 0, list(handed_on))
        return True

    def _readers(self) -> list[tuple[TupleEditor, str]]:
        """The three places that hold the state: the loop's result, and its callees' parameters."""
        inside = ((each, each.home.parameters[0].name) for each in self._inner)
        return [(self._outer, self._name), *inside]


def _converted(editor: TupleEditor, name: str, shape: Shape, suffix: str = "") -> str:
    convert = Instruction(f"{name}.{suffix or shape.element_type}", "convert", shape, (name,))
    return editor.add(convert, name)


def _element_shape(shape: Shape, path: Path) -> Shape:
    for index in path:
        shape = shape.elements[index]
    return shape
