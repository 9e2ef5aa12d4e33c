from itertools import islice

from hloviz_core.ir.walk import breadth_first

EDGES = {"a": "bcb", "b": "da", "c": "de", "d": "f", "e": "", "f": ""}


def test_breadth_first_gives_each_once_and_the_nearest_first():
    assert "".join(breadth_first("aa", EDGES.__getitem__)) == "abcdef"


def test_breadth_first_goes_only_as_far_as_is_asked():
    assert list(islice(breadth_first([0], lambda n: [n + 1]), 3)) == [0, 1, 2]
