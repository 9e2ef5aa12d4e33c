import pytest

from hloviz_core.ir.scopes import parse_op_name, split_op_name


def test_slashes_inside_brackets_do_not_split():
    assert split_op_name("jit(f)/jvp(a/b)//c[x/y]") == ["jit(f)", "jvp(a/b)", "c[x/y]"]


@pytest.mark.parametrize(
    ("op_name", "direction", "scopes", "layer"),
    [
        ("", "", "", ""),
        ("jit(f)/jit(main)/mlp/mul", "", "mlp", "mlp"),
        ("jit(f)/jvp(Model/dense)/vmap(act)/mul", "forward", "Model dense act", "Model/dense/act"),
        ("jit(f)/jvp(jit(log_softmax))/mul", "forward", "log_softmax", ""),
        ("jit(f)/transpose(jvp())/while/body/closed_call/checkpoint/mlp/mul", "backward", "while mlp", "mlp"),
        ("jit(f)/a/mul;jit(f)/b/add", "", "a", "a"),
        ("gradient_tape/net/lstm/while/gradients/net/lstm/while/cell/Mul", "backward", "net lstm while cell", "net/lstm/cell"),
    ],
)  # fmt: skip
def test_only_the_models_own_scopes_are_left(op_name, direction, scopes, layer):
    found = parse_op_name(op_name)
    assert found.direction == direction
    assert [each.name for each in found.scopes] == scopes.split()
    assert found.layer == layer
