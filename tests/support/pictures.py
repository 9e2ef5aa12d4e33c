"""Steps made to order, and SVG read back."""

import json
import re
import zlib
from base64 import b64decode
from xml.etree import ElementTree

from hloviz.render.geometry import Box, along
from hloviz_core.history.rules import RuleSource
from hloviz_core.history.step import PassRun, StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Editor
from hloviz_core.passes.pipeline import parse_pipeline
from hloviz_core.read import parse
from hloviz_core.rewrite.rewrite import Rewrite

IOTA = """HloModule iotas
ENTRY main {
  x = f32[4,8] parameter(0)
  count = f32[8] iota(), iota_dimension=0
  wide = f32[4,8] broadcast(count), dimensions={1}
  ratio = f32[4,8] divide(x, wide)
  ROOT sum = f32[4,8] add(ratio, x)
}"""

FUSED = """HloModule fused
body {
  a = f32[4] parameter(0)
  b = f32[4] parameter(1)
  ROOT difference = f32[4] subtract(a, b)
}
plus {
  l = f32[] parameter(0)
  r = f32[] parameter(1)
  ROOT s = f32[] add(l, r)
}
ENTRY main {
  x = f32[4] parameter(0)
  y = f32[4] parameter(1)
  fusion = f32[4] fusion(y, x), kind=kLoop, calls=body
  zero = f32[] constant(0)
  ROOT total = f32[] reduce(fusion, zero), dimensions={0}, to_apply=plus
}"""


def chain(length, prefix="n"):
    lines = [f"{prefix}{i} = f32[4] negate({prefix}{i - 1})" for i in range(1, length)]
    return f"ENTRY main {{\n{prefix}0 = f32[4] parameter(0)\n" + "\n".join(lines) + "\n}"


def timeline_of(text, passes):
    return HistoryCursor(History(RuleSource(parse(text), parse_pipeline(passes))))


def step_between(before, after, **account):
    """The module after, and one step that turns the first text into the second, name by name."""
    module, target = parse(before), parse(after)
    editor = Editor(module)
    for name in list(module.computations):
        if name not in target.computations:
            editor.remove_computation(name)
    for name, wanted in target.computations.items():
        editor.set_computation_header(name, wanted.header)
        for gone in module.computations[name].instructions.keys() - wanted.instructions.keys():
            editor.remove(name, gone)
        kept = module.computations[name].ranks
        reordered = kept.keys() == wanted.ranks.keys()
        for each in wanted:
            rank = wanted.ranks[each.name]
            editor.put(name, each, rank if reordered else kept.get(each.name, rank))
    editor.set_module_header(target.header)
    account = {"rule": "by_hand", "reason": "a test asks", "computation": "main"} | account
    return module, StepRecord(1, PassRun(0, "edit"), Rewrite(delta=editor.delta(), **account))


class Svg:
    def __init__(self, content):
        self.root = ElementTree.fromstring(content)

    @property
    def text(self):
        return " ".join(each.text or "" for each in self.root.findall(".//{*}text"))

    def groups(self, kind, side=None):
        """By name."""
        within = self.groups("side")[side] if side else self.root
        found = within.findall(".//{*}g")
        return {g.get("data-name"): g for g in found if g.get("class").split()[0] == kind}

    def boxes(self, kind="node", side=None):
        """From the corner of their side's panel, where a side is named."""
        left, top = box_of(self.groups("side")[side])[:2] if side else (0, 0)
        found = {name: box_of(group) for name, group in self.groups(kind, side).items()}
        return {
            n: (round(x - left, 1), round(y - top, 1), *size) for n, (x, y, *size) in found.items()
        }


def box_of(group):
    rectangle = group.find("{*}rect")
    return tuple(float(rectangle.get(key)) for key in ("x", "y", "width", "height"))


def lines_of(group):
    return [each.text for each in group.findall("{*}text")]


def report_data(html):
    """What a report's script reads, with the details of each step under `details`."""
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])
    details = {}
    for packed in re.findall("<!--(.*?)-->", html):
        chunk = json.loads(zlib.decompress(b64decode(packed)))
        for number, detail in chunk["steps"].items():
            details[int(number)] = _with_pieces(detail, chunk["pieces"])
    return data | {"details": details}


def _with_pieces(detail, pieces):
    """A step's diff as HTML, and each side of its picture as SVG without the places."""
    sides = [
        "".join(pieces[number] for each in placed for number in (each[0], *each[4:]))
        for _, placed in detail.get("sides", [])
    ]
    return detail | {"diff": "".join(pieces[each] for each in detail["diff"]), "sides": sides}


def edges_through_titles(picture):
    """The frames whose title an edge crosses."""
    crossed = set()
    for side in picture.root.findall("{*}g[@class='side']"):
        points = []
        for path in side.findall("{*}g[@class='edge']/{*}path"):
            curve = re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d"))
            points += along([(float(x), float(y)) for x, y in curve], 3)
        for frame in side.findall("{*}g[@class='cluster']"):
            for text in frame.findall("{*}text"):
                box = Box(float(text.get("x")), float(text.get("y")) - 10, 7.3 * len(text.text), 12)
                if any(map(box.holds, points)):
                    crossed.add(frame.get("data-name"))
    return crossed
