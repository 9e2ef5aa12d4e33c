"""Shapes of Fourier transforms, matrix factorizations, batch norms and random numbers."""

from dataclasses import replace

from hloviz_core.analysis.shapes.agreement import sizes_agree
from hloviz_core.analysis.shapes.elementwise import INEXACT
from hloviz_core.analysis.shapes.site import Rule, Site, array_of, dims_of
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.attributes import spell
from hloviz_core.ir.element_types import BITS, COMPLEX, COMPLEX_PART, FLOAT
from hloviz_core.ir.shape import UNBOUNDED


def _fft(site: Site) -> Shape:
    kind, lengths = site.op.string("fft_type").upper(), site.op.ints("fft_length")
    if kind not in ("FFT", "IFFT", "RFFT", "IRFFT"):
        raise HloError(f"fft_type={kind} is none of FFT, IFFT, RFFT, IRFFT")
    real = kind == "RFFT"
    operand = site.typed(0, *((("f32", "f64"), "f32 or f64") if real else (COMPLEX, "complex")))
    if not 1 <= len(lengths) <= min(3, operand.rank) or min(lengths) < 0:
        raise HloError(f"{site.describe(0)}, and fft_length={spell(lengths)} does not fit it")
    if kind in ("FFT", "IFFT"):
        return operand
    halved = lengths[-1] and lengths[-1] // 2 + 1
    taken, given = (lengths[-1], halved) if real else (halved or operand.dims[-1] == 1, lengths[-1])
    site.expect(0, operand.with_dims((*operand.dims[: -len(lengths)], *lengths[:-1], int(taken))))
    element_type = (
        f"c{2 * BITS[operand.element_type]}" if real else COMPLEX_PART[operand.element_type]
    )
    settled = {operand.rank - 1} if operand.dims[-1] == UNBOUNDED else set()
    result = operand.with_type(element_type)
    return replace(result, dims=(*operand.dims[:-1], given), dynamic=operand.dynamic - settled)


def _square_matrices(site: Site) -> Shape:
    a = site.typed(0, INEXACT, "floating-point or complex")
    if a.rank < 2 or not sizes_agree(*a.dims[-2:]):
        raise HloError(f"{site.describe(0)}, but its last two dimensions must be a square")
    return a


def _triangular_solve(site: Site) -> Shape:
    a, b = _square_matrices(site), site.array(1)
    rows, columns = (1, 1, *b.dims)[-2:]
    matrix = (a.dims[-1], columns) if site.op.flag("left_side") else (rows, a.dims[-1])
    site.expect(1, a.with_dims((*a.dims[:-2], *matrix)))
    return b


def _per_feature(site: Site, count: int) -> Shape:
    """The shape of the `count` operands after the first, which hold one value a feature."""
    operand, axis = site.typed(0, FLOAT, "floating-point"), site.op.integer("feature_index")
    if not 0 <= axis < operand.rank:
        raise HloError(f"{site.describe(0)}, so feature_index={axis} is out of range")
    features = array_of(operand.element_type, [dims_of(operand)[axis]])
    for index in range(1, count + 1):
        site.expect(index, features, any_precision=True)
    return features


def _batch_norm_training(site: Site) -> Shape:
    features = _per_feature(site, 2)
    return Shape.tuple_of([site.operands[0], features, features])


def _batch_norm_inference(site: Site) -> Shape:
    _per_feature(site, 4)
    return site.operands[0]


def _batch_norm_grad(site: Site) -> Shape:
    features = _per_feature(site, 3)
    site.expect(4, site.operands[0], any_precision=True)
    return Shape.tuple_of([site.operands[0], features, features])


def _rng(site: Site) -> Shape:
    if len(site.operands) != 2:
        raise HloError(f"rng takes 2 operands, but has {len(site.operands)}")
    if site.op.string("distribution").lower() == "rng_normal":
        site.typed(0, FLOAT, "floating-point")
    scalar = site.typed(0, BITS.keys() - COMPLEX.keys(), "real").with_dims(())
    site.expect(0, scalar)
    site.expect(1, scalar)
    return site.declared_array.with_type(scalar.element_type)


def _rng_bit_generator(site: Site) -> Shape:
    """Infers its result: the bits alone, or the next state and the bits."""
    result = site.declared
    if not result.is_tuple:
        return result
    if len(result.elements) != 2:
        raise HloError(f"expected (state, bits) as its shape, found {result.without_layout}")
    return Shape.tuple_of([site.operands[0], result.elements[1]])


RULES: dict[str, Rule] = {
    "batch-norm-grad": _batch_norm_grad,
    "batch-norm-inference": _batch_norm_inference,
    "batch-norm-training": _batch_norm_training,
    "cholesky": _square_matrices,
    "fft": _fft,
    "rng": _rng,
    "rng-bit-generator": _rng_bit_generator,
    "rng-get-and-update-state": lambda site: Shape.array("u64", [2]),
    "triangular-solve": _triangular_solve,
}
