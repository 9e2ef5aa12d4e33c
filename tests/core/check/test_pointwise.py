"""Running at chosen elements gives what running on whole arrays does."""

import numpy as np
import pytest

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.dense import run_dense
from hloviz_core.check.feeds import TrialFeed
from hloviz_core.check.gathering import GATHERERS, Points
from hloviz_core.check.machines import Executor, Machines
from hloviz_core.check.pointwise import Pointwise, point_count
from hloviz_core.check.region import Region
from hloviz_core.check.scope import Goal, Scope
from hloviz_core.check.trials import Landmarks, Trial
from support.random_modules import random_module
from support.rules import module_of

RARE = """
x = f32[4,5,3]{0,2,1} parameter(0)
i = s32[] parameter(1)
j = u8[] parameter(2)
k = s32[] convert(j)
b = f32[6,10]{0,1} bitcast(x)
s = f32[2,3] dynamic-slice(b, i, k), dynamic_slice_sizes={2,3}
u = f32[6,10] dynamic-update-slice(b, s, k, i)
c = s32[6,10] bitcast-convert(u)
l = s32[6,10] clamp(i, c, k)
d = f32[5,4,4] dot(x, x), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
"""


def compared_opcodes(module):
    scope = Scope.of_modules(module, module)
    frame = scope.terms.frame(scope.before, module.header.entry, whole=True)
    for instruction in module.entry:
        term = scope.terms.value(frame, instruction.name)
        region = Region(scope, Machines(Devices), [Goal("", term, term)], lambda _: True)
        if not point_count(region):
            continue
        feed = TrialFeed(region, Trial("ties", 1, Landmarks()), lane=3)
        arithmetic = Arithmetic(Executor(Devices(), 10**9), precise=True)
        places = np.arange(instruction.shape.size)
        points = Points(np.full_like(places, 3), places)
        (traced,) = Pointwise(region, feed, arithmetic).outputs([points])
        (whole,) = run_dense(region, feed, arithmetic)
        np.testing.assert_allclose(
            traced.before * 1.0, whole.before * 1.0, atol=1e-9, err_msg=instruction.name
        )
        yield instruction.opcode


@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.exhaustive)])
def test_both_ways_agree_on_every_opcode(count):
    modules = [module_of(RARE), *map(random_module, range(count))]
    seen = {opcode for module in modules for opcode in compared_opcodes(module)}
    assert seen >= GATHERERS.keys() - {"elementwise"}
