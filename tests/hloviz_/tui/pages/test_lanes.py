import random

import pytest

from hloviz.tui.pages.lanes import Lanes, Vertex, window_rows


def vertices_of(*rows):
    """Each row is a name and its operands, as one string."""
    words = [row.split() if row else None for row in rows]
    used = [name for row in words if row for name in row[1:]]
    return [row and Vertex(row[0], row[1:], used.count(row[0])) for row in words]


def drawn(vertices, limit=9):
    lanes = Lanes(vertices, limit)
    return [lanes.beside(row, lanes.count).plain for row in range(len(vertices))]


def edges_read_from(picture):
    """As a reader would: along a row to each junction, then up to the nearest ●."""
    edges = set()
    for row, line in enumerate(picture):
        if "●" not in line:
            continue
        columns = [c for c, glyph in enumerate(line) if glyph in "├┼┤╰┴╯"]
        home = line.index("●")
        for column in columns:
            assert " " not in line[min(column, home) : max(column, home)]
        if row and picture[row - 1][home] in "●│├┼┤":
            columns.append(home)
        for column in columns:
            above = row - 1
            while picture[above][column] != "●":
                assert picture[above][column] in "│├┼┤"
                above -= 1
            edges.add((above, row))
    return edges


def test_a_lane_runs_to_the_last_user_and_a_crossing_is_no_junction():
    picture = drawn(vertices_of("a", "b", "c", "d a c", "e a b d"))
    assert [line.rstrip() for line in picture] == ["●", "│ ●", "│ │ ●", "├─│─●", "●─┴─╯"]


def test_a_node_never_sits_right_below_a_stranger():
    assert edges_read_from(drawn(vertices_of("a", "b", "c"))) == set()


def test_edges_that_leave_the_rows_are_marked():
    picture = drawn([Vertex("a", ["outside"], 1), Vertex("b", ["a"], 3), Vertex("c", ["z"], 1)])
    assert [line[-2] for line in picture] == ["↑", "↓", "↕"]


def test_a_cycle_draws_no_edge_upwards():
    picture = drawn(vertices_of("a b", "b a"))
    assert edges_read_from(picture) == {(0, 1)}
    assert [line[-2] for line in picture] == ["↑", "↓"]


@pytest.mark.parametrize("limit", [2, 4, 9, 99])
def test_each_junction_is_an_edge_and_each_edge_is_drawn_or_marked(limit):
    chance = random.Random(limit)
    for _ in range(80):
        rows, real = [], set()
        for row in range(chance.randint(1, 30)):
            earlier = [i for i, each in enumerate(rows) if each]
            operands = chance.choices(earlier, k=chance.randint(0, 3)) if earlier else []
            rows.append(" ".join(map(str, [row, *operands])) if chance.random() < 0.9 else "")
            real |= {(operand, row) for operand in operands if rows[-1]}
        picture = drawn(vertices_of(*rows), limit)
        seen = edges_read_from(picture)
        assert seen <= real
        assert len(picture[0]) <= 2 * limit + 1
        assert limit < 99 or seen == real
        for row, line in enumerate(picture):
            assert (line[-2] in "↑↕") == any(user == row for _, user in real - seen)
            assert (line[-2] in "↓↕") == any(source == row for source, _ in real - seen)


def test_only_the_edges_of_the_selected_row_are_lit():
    lanes = Lanes(vertices_of("a", "b", "c b", "d a c"), 9)

    def lit(row):
        text = lanes.beside(row, lanes.count, selected=2)
        return "".join(text.plain[span.start] for span in text.spans if span.style == "lit")

    assert [lit(row) for row in range(4)] == ["", "", "●", "─╯"]


def test_the_rows_laid_out_cover_the_window_and_seldom_move():
    spans = [window_rows(top, 30, 1000) for top in range(971)]
    assert all(top in span and top + 29 in span for top, span in enumerate(spans))
    assert len(set(spans)) < 70
