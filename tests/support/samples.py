"""Modules written for these tests, which between them use most of the grammar."""

CLEAN = """\
HloModule brewery, is_scheduled=true, entry_computation_layout={(f32[4,2]{1,0})->f32[4]{0}}

FileNames
1 "brew.py"

FunctionNames
1 "<module>"

FileLocations
1 {file_name_id=1 function_name_id=1 line=7 end_line=7 column=0 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}


%plus (x: f32[], y: f32[]) -> f32[] {
  %x = f32[] parameter(0)
  %y = f32[] parameter(1)
  ROOT %sum = f32[] add(%x, %y)
}

ENTRY %main (malt: f32[4,2]) -> f32[4] {
  %malt = f32[4,2]{1,0} parameter(0), sharding={devices=[2,1]<=[2]}
  %zero = f32[] constant(0)
  %hops = f32[4]{0} constant({1, 2.5, -inf, 4})
  %mash = f32[4]{0} reduce(%malt, %zero), dimensions={1}, to_apply=%plus, metadata={op_name="jit(f)/mash[a = b]" stack_frame_id=1}
  ROOT %beer = f32[4]{0} multiply(%mash, %hops), control-predecessors={%zero}
}
"""

HANDWRITTEN = """\
HloModule orchard

larger {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT m = maximum(a, b)
}

ENTRY e {
  apples = s32[2,3] parameter(0)
  table = s32[2,3] constant({
    {1, 2, 3},
    {4, 5, 6}
  })
  least = s32[] constant(-7)
  both = add(apples,
             table)
  ROOT best = s32[2] reduce(both, least),
      dimensions={1},
      to_apply=larger
}
"""

ODDITIES = r"""
/* before */ HloModule odd.one:, num_partitions=8, frontend_attributes={a="}", b={"k": [1, 2]}}

side { ROOT t = token[] after-all() }, execution_thread="host"

ENTRY /*here*/ %e (p f32[<=4,3]) -> () {
  p = f32[<=4,3]{0,1:T(2,2)S(1)} parameter( 0 ) // a comment, with = and {
  q = f32[?,2] parameter(1)
  %tuple = ((), (c64[2], pred[]), u4[2]{0:E(4)}) constant(((), ({(1, -2), (nan, 3e-2)}, true), {1, 15}))
  %nan = bf16[3] constant({nan(0x3), -nan, 5.})
  big = f32[1000] constant({...})
  w = f32[2] parameter(2), parameter_replication={true}, sharding={devices=[2,4]<=[4,2]T(1,0) last_tile_dim_replicate}
  g = f32[4] all-gather(f32[2] %w), channel_id=1, dimensions={0}, use_global_device_ids=true,
      replica_groups=mesh['x'=2,'y'=4], device_ids=([4,2]T(1,0)) {'x'}
  nested = f32[2] add(f32[2] negate(w), f32[2] negate(f32[2] abs(w)))
  inline = f32[] reduce(w, f32[] constant(0)), dimensions={0}, to_apply={
    l = f32[] parameter(0)  r = f32[] parameter(1)  ROOT s = f32[] add(l, r)
  }
  call = f32[2] custom-call(w), custom_call_target="a\"b, c=d", literal=s32[2]{0} {1, 2}, backend_config={"x":  {"y": "}"}}
  start = ((f32[2]), f32[2], s32[]) negate-start(w)
  done = f32[2] negate-done(start)
  ROOT nothing = () tuple()
}
"""

ALL = (CLEAN, HANDWRITTEN, ODDITIES)


def entry(*lines, header="HloModule m"):
    body = "".join(f"  {line}\n" for line in lines)
    return f"{header}\n\nENTRY e {{\n{body}}}\n"
