import numpy as np
import pytest

from hloviz_core.interpret.arrays import DTYPES, literal_array, literal_text, working
from hloviz_core.ir import Shape
from hloviz_core.ir.element_types import BITS
from support.values import typed


def test_every_element_type_has_a_dtype():
    assert DTYPES.keys() == BITS.keys()


@pytest.mark.parametrize("element_type", DTYPES)
def test_text_reads_back_as_the_same_array(element_type):
    dtype = DTYPES[element_type]
    limit = 2 if element_type == "pred" else 1 << min(BITS[element_type], 8)
    array = (
        np.random.default_rng(0).integers(0, limit, (2, 200 * dtype.itemsize), np.uint8).view(dtype)
    )
    back = literal_array(literal_text(array), Shape.array(element_type, array.shape))
    assert back.dtype == dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(working(back), working(array))


@pytest.mark.parametrize(
    ("element_type", "values", "text"),
    [
        ("f32", [0.1, -0.0, 1e30, np.inf, 16777216], "{0.1, -0.0, 1e+30, inf, 16777216}"),
        ("bf16", [0.1, 3], "{0.1, 3}"),
        ("c64", 0.1 + 2j, "(0.1, 2)"),
        ("pred", [[True], [False]], "{ { true }, { false } }"),
    ],
)
def test_text_has_the_fewest_digits(element_type, values, text):
    assert literal_text(typed(values, element_type)) == text
