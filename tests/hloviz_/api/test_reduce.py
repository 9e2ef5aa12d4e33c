from pathlib import Path

import pytest

import hloviz
from support.cli import run

POOLING = Path(__file__).parents[3] / "docs" / "examples" / "pooling.hlo"


def has_tanh(module):
    return any(each.opcode == "tanh" for _, each in module.walk())


def test_a_function_is_the_test_and_the_result_is_the_commands(tmp_path):
    module = hloviz.load(POOLING)
    result = hloviz.reduce(module, has_tanh)
    assert sorted(each.opcode for each in result.module.entry) == ["parameter", "tanh"]
    assert module.instruction_count == result.before == 12
    command = ["reduce", POOLING, "--test", "grep -q ' tanh('"]
    assert f"{result}\n" == run(*command).out
    assert result.to_json() == run(*command, "--json", "-o", tmp_path / "out.hlo").json


def test_an_interrupt_returns_the_best_module_so_far():
    passed = []

    def test(module):
        if len(passed) == 2:
            raise KeyboardInterrupt
        passed.extend([module] * has_tanh(module))
        return has_tanh(module)

    result = hloviz.reduce(POOLING, test)
    assert (result.finished, result.module) == (False, passed[1])


def test_rules_in_memory_are_reduced_too():
    @hloviz.rule("tanh")
    def drop_tanh(node):
        return hloviz.Replace(node.operands[0], "it is near enough")

    result = hloviz.reduce(POOLING, passes=[drop_tanh])
    assert (result.rule, result.after) == ("drop_tanh", 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"test": 3}, "expected a function"),
        ({"test": lambda _: False}, "nothing to keep"),
        ({"around": "pooled", "size": 0}, "at least 1"),
        ({"around": "pooled", "timeout": float("nan")}, "above 0"),
        ({"test": "true\0"}, "null character"),
        ({"around": 4}, "instruction's name"),
        ({"around": "pooled", "output": 1}, "expected a path"),
    ],
)
def test_a_wrong_argument_is_an_hlo_error(arguments, cause):
    with pytest.raises(hloviz.HloError, match=cause):
        hloviz.reduce(POOLING, **arguments)
