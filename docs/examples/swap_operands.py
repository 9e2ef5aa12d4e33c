from hloviz import Decline, Node, Outcome, Replace, op, rule


@rule(on="subtract")
def parameter_first(subtract: Node) -> Outcome:
    """x - parameter -> parameter - x, which is wrong"""
    lhs, rhs = subtract.operands
    if rhs.opcode != "parameter" or lhs.opcode == "parameter":
        return Decline("it has no parameter on the right alone")
    return Replace(op("subtract", subtract.shape, rhs, lhs), because="parameters go first")
