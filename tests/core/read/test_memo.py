"""Snapshots that share a memo read as they do alone."""

from itertools import permutations

import pytest

from hloviz_core.read.parser import Memo, parse_module

BODY = """ENTRY main {
  ROOT x = f32[4,4] parameter(0), sharding={mesh['a'=4], [{'a':(1)2}, {}]}, metadata={op_name="x"}
}
"""
FILES = 'FileNames\n1 "net.py"\n\n'
PREAMBLES = (
    "HloModule m\n\n",
    "HloModule m, num_partitions=4\n\n",
    f"HloModule m\n\n{FILES}",
    f'HloModule m\n\n{FILES}FunctionNames\n1 "layer"\n\n',
    "HloModule m\n\nsome words\n",
)


@pytest.mark.parametrize(("first", "second"), [*permutations(PREAMBLES, 2)])
def test_nothing_of_an_earlier_preamble_stays(first, second):
    memo, alone = Memo(), parse_module(second + BODY)
    parse_module(first + BODY, memo=memo)
    for _ in range(2):
        shared = parse_module(second + BODY, memo=memo)
        assert (str(shared), shared.warnings) == (str(alone), alone.warnings)
