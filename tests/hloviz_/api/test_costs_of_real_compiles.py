"""The cost questions, put to what the installed XLA compiles."""

from importlib.metadata import version

import pytest

import hloviz
from support.dumps import real_dump
from support.examples import EXAMPLES


def test_a_temporary_is_alive_beside_the_donated_argument():
    if not version("jaxlib").startswith("0.10."):
        pytest.skip("later releases write the temporary over the argument")
    dump = real_dump(EXAMPLES / "donation_temp.py")
    found = hloviz.memory(dump)
    assert (found.basis, found.peak_bytes // 2**20) == ("xla", 8)
    assert {each.origin for each in found.buffers[:2]} == {"argument field", "donation_temp.py:8"}
    assert [each.fate for each in found.arguments] == ["donated and aliased"]
    assert hloviz.memory(hloviz.load(dump)).peak_bytes == pytest.approx(found.peak_bytes, rel=0.01)


def test_the_overview_leads_to_a_copy_in_a_loop_and_why_explains_it():
    timeline = hloviz.replay(real_dump(EXAMPLES / "loop_copy.py"), "decode")
    overview = hloviz.overview(timeline)
    assert "copy_bytes" in [each.cost for each in overview.top[:2]]
    link = next(each.link for each in overview.findings if "runs 256 times" in each.text)
    found = hloviz.why(timeline, f"{link.computation}/{link.name}")
    answer = found.xla[0].answer
    assert answer.startswith("Slot 1 of the loop")
    assert answer.index("loop_copy.py:9) writes") < answer.index("loop_copy.py:10) reads")
    assert "fires     same_layout" not in str(found)


@pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")
def test_captures_keep_donations_that_jax_drops_and_differ_only_in_costs():
    import jax
    import jax.numpy as jnp

    def captured(function):
        state = {"kept": jnp.ones(8), "summed": jnp.ones(5)}
        step = jax.jit(
            lambda state: function(state["kept"]) + state["summed"].sum(), donate_argnums=0
        )
        return hloviz.capture(step, state)

    a, b = captured(jnp.tanh), captured(lambda x: jnp.tanh(x) * x)
    assert {each.name: each.fate for each in hloviz.memory(a).arguments} == {
        "state['kept']": "donated and aliased",
        "state['summed']": "donated in vain",
    }
    found = hloviz.diff(a, b)
    assert (found.flags, found.warnings, found.equal) == ({}, (), False)
    assert found.costs["flops"][1] == found.costs["flops"][0] + 8
