from hloviz import Decline, Node, Outcome, Replace, op, rule


@rule(on="multiply", exact=False)
def product_of_exponentials(product: Node) -> Outcome:
    """exp(x) * exp(y) -> exp(x + y)"""
    for factor in product.operands:
        if factor.opcode != "exponential":
            return Decline(f"{factor.name} is {factor.opcode}, not exponential")
    total = op("add", product.shape, *(factor.operand(0) for factor in product.operands))
    return Replace(op("exponential", product.shape, total), because="exponents add up")
