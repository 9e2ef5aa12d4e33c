"""Runs HLO text on real jaxlib, in a child process that XLA may abort without harm.

The child is started once and kept, so only the first call pays for importing JAX.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np

DEVICES = 8
SECONDS_A_JOB = 60


@dataclass(frozen=True)
class XlaFailure:
    """XLA refused the module, aborted on it, or did not finish."""

    message: str


def xla_run(jobs, replicas=1, partitions=1, disabled_passes=""):
    """For each `(hlo_text, arguments)`, its list of result arrays or an `XlaFailure`.

    Tuples are flattened in arguments and results. With several devices every array has a leading
    device axis, and the module is taken as already partitioned.
    """
    return [
        _CHILD.ask((text, list(arguments), replicas, partitions, disabled_passes))
        for text, arguments in jobs
    ]


def xla_results(text, arguments=(), **options):
    """The flat results of one module that XLA must be able to run."""
    (results,) = xla_run([(text, arguments)], **options)
    assert not isinstance(results, XlaFailure), f"{results.message}\n{text}"
    return results


class _Child:
    process = None

    def ask(self, job):
        if self.process is None:
            flags = f"--xla_force_host_platform_device_count={DEVICES}"
            self.process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
            )
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            answer = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return XlaFailure(f"XLA ended with status {self.stop()}")
        return XlaFailure(answer) if isinstance(answer, str) else answer

    def stop(self):
        process, self.process = self.process, None
        if process is None:
            return None
        process.kill()
        process.communicate()
        return process.returncode


_CHILD = _Child()
atexit.register(_CHILD.stop)


def _execute(text, arguments, replicas, partitions, disabled_passes):
    import jax
    from jaxlib import _hlo, _jax

    count = replicas * partitions
    devices = jax.devices()[:count]
    options = _jax.CompileOptions()
    options.num_replicas, options.num_partitions = replicas, partitions
    options.device_assignment = _jax.DeviceAssignment.create(
        np.arange(count, dtype=np.int32).reshape(replicas, partitions)
    )
    if partitions > 1:  # the backend insists on SPMD, but the module is past that
        options.executable_build_options.use_spmd_partitioning = True
        disabled_passes += ",spmd-partitioner"
    options.executable_build_options.debug_options.xla_disable_hlo_passes = disabled_passes
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    program = _jax.mlir.hlo_to_stablehlo(proto)
    executable = devices[0].client.compile_and_load(program, devices, options)

    everywhere = jax.NamedSharding(jax.sharding.Mesh(devices, "all"), jax.P())

    def placed(array):
        shards = [array] if count == 1 else [array[device, ...] for device in range(count)]
        held = [jax.device_put(np.array(s), d) for s, d in zip(shards, devices, strict=True)]
        return jax.make_array_from_single_device_arrays(held[0].shape, everywhere, held)

    results = executable.execute_sharded([placed(np.asarray(each)) for each in arguments])
    return [
        np.array(shards[0]) if count == 1 else np.stack([np.array(each) for each in shards])
        for shards in results.disassemble_into_single_device_arrays()
    ]


def _serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever XLA prints must stay out of the answers
    import jax

    jax.config.update("jax_enable_x64", True)
    while sys.stdin.buffer.peek(1):
        job = pickle.load(sys.stdin.buffer)
        signal.alarm(SECONDS_A_JOB)
        try:
            answer = _execute(*job)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        signal.alarm(0)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
