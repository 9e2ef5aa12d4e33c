from xml.etree import ElementTree

from hloviz.render.memory_plot import memory_svg


def texts(svg):
    return [each.text.strip() for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_it_names_the_peak_and_the_buffers_as_text():
    buffers = [(f"<b>&{i}\x1b", 100 - i) for i in range(15)]
    shown = texts(memory_svg("<title>", [10, 2000, 30], 1, buffers, "an estimate"))
    assert {"<title>", "an estimate", "peak 2.00 kB", "<b>&0\\x1b", "3 more", "261 B"} <= set(shown)


def test_a_peak_of_one_instruction_shows_in_a_long_schedule():
    curve = [1] * 50_000
    curve[31_337] = 100
    root = ElementTree.fromstring(memory_svg("", curve, 31_337, [], "x"))
    points = root.find(".//{*}polygon").get("points").split()
    heights = {float(point.split(",")[1]) for point in points}
    assert len(points) < 2000
    assert max(heights) - min(heights) == 220


def test_an_empty_schedule_is_drawn():
    assert "peak 0 B" in texts(memory_svg("t", [], 0, [], "c"))
