"""Instructions as XLA once wrote them, in today's form."""

from hloviz_core.ir import Computation, Instruction, Shape
from hloviz_core.ir.dimensions import integers_in
from hloviz_core.read.draft import ModuleDraft

_DIRECTIONS = {
    "equal-to": "EQ",
    "not-equal-to": "NE",
    "greater-than": "GT",
    "greater-than-or-equal-to": "GE",
    "less-than": "LT",
    "less-than-or-equal-to": "LE",
}
_OPCODES = {
    "cross-replica-sum": "all-reduce",
    "generate-token": "after-all",
    **dict.fromkeys(_DIRECTIONS, "compare"),
}
RENAMED_KEYS = {
    "all_reduce_id": "channel_id",
    "elided_window_dims": "collapsed_slice_dims",
    "gather_dims_to_operand_dims": "start_index_map",
    "output_window_dims": "offset_dims",
    "window_bounds": "slice_sizes",
}

OLD_OPCODES = frozenset(_OPCODES)
OLD_KEYS = frozenset((*RENAMED_KEYS, "barrier", "replica_group_ids"))


def modernized(instruction: Instruction, module: ModuleDraft, offset: int) -> Instruction:
    """Respells an old opcode, and the attributes that went with it."""
    opcode, attributes = instruction.opcode, instruction.attributes
    changes: dict[str, object] = {}
    if opcode in _DIRECTIONS:
        changes["direction"] = _DIRECTIONS[opcode]
    if opcode == "cross-replica-sum" and "to_apply" not in attributes:
        element_type = instruction.shape.first_leaf.element_type
        changes["to_apply"] = f"%{_add_sum(module, element_type)}"
    if opcode in ("all-reduce", "all-to-all", "cross-replica-sum"):
        if barrier := attributes.get("barrier"):
            changes["barrier"] = None
            module.warn(f"barrier={barrier} is left out: XLA no longer has it", offset)
        if group_ids := attributes.get("replica_group_ids"):
            groups: dict[int, list[int]] = {}
            for replica, group in enumerate(integers_in(group_ids)):
                groups.setdefault(group, []).append(replica)
            changes |= {"replica_group_ids": None, "replica_groups": list(groups.values())}
    if not changes and opcode not in _OPCODES:
        return instruction
    return instruction._replace(
        opcode=_OPCODES.get(opcode, opcode), attributes=attributes.updated(changes)
    )


def _add_sum(module: ModuleDraft, element_type: str) -> str:
    name, scalar = module.unused_name("cross_replica_sum"), Shape.array(element_type)
    instructions = (
        Instruction(f"{name}.x", "parameter", scalar, literal="0"),
        Instruction(f"{name}.y", "parameter", scalar, literal="1"),
        Instruction(f"{name}.sum", "add", scalar, (f"{name}.x", f"{name}.y")),
    )
    module.computations[name] = Computation.of(name, instructions)
    return name
