"""The interpreter, against what XLA needs to give the same values: a compile and a run."""

from collections.abc import Iterator
from functools import partial

import hloviz
from harness import Row, in_turns, seconds, shared_dump, transformer_dump
from hloviz_core.collector import collect_rarely
from hloviz_core.interpret.arrays import Array, leaves
from hloviz_core.interpret.inputs import seeded_arguments
from hloviz_core.interpret.machine import evaluate
from hloviz_core.read import parse

_LIMIT_SECONDS = 0.5


def _compile_and_run(text: str, arguments: list[Array]) -> object:
    import jax
    from jaxlib import _hlo, _jax

    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    device = jax.devices("cpu")[0]
    program = _jax.mlir.hlo_to_stablehlo(proto)
    executable = device.client.compile_and_load(program, [device], _jax.CompileOptions())
    results = executable.execute_sharded(jax.device_put(arguments, device))
    return jax.block_until_ready(results.disassemble_into_single_device_arrays())


def rows() -> Iterator[Row]:
    collect_rarely()  # as every command does; a full collection takes as long as one of these runs
    texts = {
        stage: next(transformer_dump().glob(f"*train_step*{stage}_optimizations.txt")).read_text()
        for stage in ("before", "after")
    }
    arrays = list(leaves(tuple(seeded_arguments(parse(texts["before"]).entry.parameters))))
    theirs = seconds(lambda: _compile_and_run(texts["before"], arrays))
    for stage, text in texts.items():
        ours = seconds(partial(evaluate, parse(text), arrays))
        work = f"Evaluating the transformer step, {stage} optimisation"
        yield Row(work, ours, "the limit", _LIMIT_SECONDS, target=1)
    yield Row("The latter", ours, "jaxlib compiling and running it once", theirs)
    for name in ("jax0.12-tpu-sharded_training", "tensorflow2.22-cpu-keras_lstm"):
        dump = shared_dump(name)  # on seeded inputs, the second has NaNs nearly everywhere
        last = next(dump.glob("*after_optimizations.txt"))
        searches = (partial(hloviz.first_nan, path) for path in (last, dump))
        plain, traced, both = in_turns(partial(hloviz.run, last), *searches, repeats=7)
        yield Row(f"`first_nan` of the last module of {name}", traced, "`run`", plain, target=1.5)
        yield Row("Of the dump, which runs two modules", both, "`run` twice", 2 * plain, target=1.5)
