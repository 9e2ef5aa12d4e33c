"""Scenes as SVG, PNG and DOT."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from hloviz.render.engine import Graphviz
from hloviz.render.layout import lay_out
from hloviz.render.scene import Scene
from hloviz.render.sheet import compose
from hloviz.render.svg import write_svg
from hloviz_core.errors import HloError

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict

FORMATS = ("svg", "png", "dot")


def draw(
    scene: Scene,
    format: str = "svg",
    verdict: Verdict | None = None,
    graphviz: Graphviz | None = None,
) -> bytes:
    """Any thread may call it. To draw many scenes with one child process, pass `graphviz`."""
    if format not in FORMATS:
        raise HloError(f"cannot draw as {format}. The formats are {', '.join(FORMATS)}.")
    with nullcontext(graphviz) if graphviz else Graphviz() as engine:
        layout = lay_out(scene, engine)
        if format == "dot":
            from hloviz.render.dot import write_dot  # these two import the slow `graphviz`

            return write_dot(scene, layout, verdict).encode()
        sheet = compose(scene, layout, verdict)
        if format == "png":
            from hloviz.render.png import write_png

            return write_png(sheet, engine)
        return write_svg(sheet).encode()


def format_of(path: Path) -> str:
    """By its suffix. A path without one, such as /dev/stdout, gets SVG."""
    suffix = path.suffix.lower().removeprefix(".")
    format = {"": "svg", "gv": "dot"}.get(suffix, suffix)
    if format not in FORMATS:
        raise HloError(f"cannot draw as .{suffix}. End the name of {path} in .svg, .png or .dot.")
    return format
