"""Arrays for tests of meaning: from the corpus, from our interpreter, and compared."""

import ml_dtypes
import numpy as np

from hloviz_core.interpret.arrays import assemble, cast, dtype_of, leaves, working
from hloviz_core.interpret.machine import evaluate
from hloviz_core.read import parse


def corpus_array(record):
    """From `{type, dims, values}`."""
    element_type, values = record["type"], record["values"]
    if element_type.startswith("c"):
        values = [complex(float(real), float(imaginary)) for real, imaginary in values]
    elif element_type[0] in "fb":
        values = [float(value) for value in values]
    return np.array(values, dtype_of(element_type)).reshape(record["dims"])


def our_results(text, arguments=(), **options):
    """As `xla_results`: tuples are flattened in arguments and results."""
    module, flat = parse(text), iter(arguments)
    nested = [assemble(parameter.shape, flat) for parameter in module.entry.parameters]
    return list(leaves(evaluate(module, nested, **options)))


def typed(values, element_type):
    with np.errstate(all="ignore"):
        return cast(np.asarray(values), dtype_of(element_type))


def assert_same(ours, theirs, ulps=0, note="", least_scale=0):
    """Floats may be apart by `ulps` units in the last place of the largest finite value.

    `least_scale` stands in for that value where the result is what is left after cancelling.
    """
    assert [(x.dtype, x.shape) for x in ours] == [(x.dtype, x.shape) for x in theirs], note
    for found, expected in zip(ours, theirs, strict=True):
        x, y = working(found), working(expected)
        if not ulps or x.dtype.kind not in "fc":
            np.testing.assert_array_equal(x, y, err_msg=note)
            continue
        scale = float(np.abs(y[np.isfinite(y)]).max(initial=least_scale))
        bound = ulps * float(ml_dtypes.finfo(found.dtype).eps) * scale
        np.testing.assert_allclose(x, y, rtol=0, atol=bound, err_msg=note)
