import pytest

from hloviz_core.analysis.asynchronous import collectives_of
from hloviz_core.read import parse

MODULE = parse("""HloModule m
fused {
  a = f32[2] parameter(0)
  ROOT inner = f32[4] all-gather(a), dimensions={0}
}
wrapped {
  a = f32[2] parameter(0)
  ROOT f = f32[4] fusion(a), kind=kCustom, calls=fused
}
tpu_start {
  a = f32[2] parameter(0)
  first = f32[4] all-gather(a), dimensions={0}, frontend_attributes={chain_id="0"}
  ROOT s = (f32[2], f32[4]) custom-call(first), custom_call_target="AsyncCollectiveStart"
}
tpu_step {
  a = f32[2] parameter(0)
  ROOT middle = f32[4] all-gather(a), dimensions={0}, frontend_attributes={chain_id="0"}
}
ENTRY e {
  p = f32[2] parameter(0)
  plain = f32[4] all-gather(p), dimensions={0}
  start = (f32[2], f32[4]) all-gather-start(p), dimensions={0}
  done = f32[4] all-gather-done(start)
  wrapper = ((f32[2]), f32[4]) async-start(p), calls=wrapped
  update = ((f32[2]), f32[4]) async-update(wrapper)
  wrapper_done = f32[4] async-done(update)
  short = ((f32[2]), f32[4]) fusion-start(p), kind=kCustom, calls=fused
  chain = (f32[2], f32[4]) fusion(p), kind=kCustom, calls=tpu_start
  link = f32[4] fusion(p), kind=kOutput, calls=tpu_step
  call = f32[4] call(p), to_apply=fused
  copy = (f32[2], f32[2], u32[]) copy-start(p)
}""")


@pytest.mark.parametrize(
    ("name", "written", "stage"),
    [
        ("plain", "plain", "whole"),
        ("start", "start", "start"),
        ("done", "start", "done"),
        ("wrapper", "inner", "start"),
        ("update", "inner", "update"),
        ("wrapper_done", "inner", "done"),
        ("short", "inner", "start"),
        ("chain", "first", "start"),
        ("link", "middle", "update"),
    ],
)
def test_each_spelling_leads_to_the_plain_collective(name, written, stage):
    (found,) = collectives_of(MODULE, MODULE.entry, MODULE.entry[name])
    collective = found.collective
    assert (collective.name, collective.opcode, found.stage) == (written, "all-gather", stage)
    assert collective.shape.dims == (4,)
    assert written in found.computation


@pytest.mark.parametrize("name", ["p", "call", "copy"])
def test_other_instructions_have_none(name):
    assert collectives_of(MODULE, MODULE.entry, MODULE.entry[name]) == []
