"""Each answer is compared with moving real elements about in numpy."""

import random
from itertools import permutations

import numpy as np
import pytest

from hloviz_core.analysis.reshapes import (
    align_layouts,
    axis_groups,
    reshape_is_bitcast,
    transpose_is_bitcast,
    unmodified_dimensions,
)
from hloviz_core.ir import Shape


def f32(*dims, layout=None):
    return Shape.array("f32", dims, layout)


def random_shape(rng, primes):
    dims = [1] * rng.randint(1, 4)
    for prime in primes:
        dims[rng.randrange(len(dims))] *= prime
    return f32(*dims, layout=rng.sample(range(len(dims)), len(dims)))


def random_reshapes(count):
    rng = random.Random(0)
    for _ in range(count):
        primes = rng.choices([2, 2, 3], k=rng.randint(0, 4))
        yield random_shape(rng, primes), random_shape(rng, primes)


def numbered(shape):
    return np.arange(shape.size).reshape(shape.dims)


def in_memory(array, shape):
    return array.transpose(shape.minor_to_major[::-1]).ravel().tolist()


def moves_nothing(source, target):
    return in_memory(numbered(source), source) == in_memory(numbered(target), target)


def test_reshape_is_bitcast_exactly_where_no_element_moves():
    answers = set()
    for source, target in random_reshapes(1500):
        answers.add(answer := reshape_is_bitcast(source, target))
        assert answer == moves_nothing(source, target), (source, target)
    assert answers == {True, False}


def test_transpose_is_bitcast_exactly_where_no_element_moves():
    rng = random.Random(1)
    for source, _ in random_reshapes(800):
        permutation, layout = (rng.sample(range(source.rank), source.rank) for _ in range(2))
        moved = numbered(source).transpose(permutation)
        target = f32(*moved.shape, layout=layout)
        expected = in_memory(numbered(source), source) == in_memory(moved, target)
        assert transpose_is_bitcast(source, target, permutation) == expected


def test_align_layouts_finds_a_layout_wherever_there_is_one():
    for source, target in random_reshapes(500):
        aligned = align_layouts(source, target)
        layouts = map(target.with_layout, permutations(range(target.rank)))
        assert (aligned is not None) == any(moves_nothing(source, each) for each in layouts)
        assert aligned is None or (aligned.compatible(target) and moves_nothing(source, aligned))


def test_unmodified_dimensions_are_those_where_every_element_keeps_its_index():
    for source, target in random_reshapes(800):
        before, after = np.indices(source.dims), np.indices(target.dims)
        kept = {
            (i, j)
            for i in range(source.rank)
            for j in range(target.rank)
            if np.array_equal(before[i].ravel(), after[j].ravel())
        }
        found = set(unmodified_dimensions(source, target).items())
        assert {(i, j) for i, j in kept if source.dims[i] > 1} <= found <= kept


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ((1, 4, 1), (1, 2, 2, 1), {0: 0, 2: 3}),
        ((3, 1, 5), (3, 5), {0: 0, 2: 1}),
        ((0, 3), (3, 0), {}),
        ((0, 3), (0, 3), {0: 0, 1: 1}),
        ((), (1, 1), {}),
        ((4,), (5,), {}),
    ],
)
def test_unmodified_dimensions_of_odd_shapes(source, target, expected):
    assert unmodified_dimensions(f32(*source), f32(*target)) == expected


def test_axis_groups():
    groups = axis_groups((2, 3, 1, 4), (6, 2, 2))
    assert [tuple(map(list, pair)) for pair in groups] == [([0, 1], [0]), ([2], []), ([3], [1, 2])]


def test_shapes_of_different_sizes_never_align():
    assert not reshape_is_bitcast(f32(4), f32(5))
    assert align_layouts(f32(4), f32(5)) is None
