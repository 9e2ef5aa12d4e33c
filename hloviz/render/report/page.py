"""Collects steps, and writes them as one page."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING

from hloviz.render.engine import Graphviz
from hloviz.render.full_view import full_figures
from hloviz.render.layout import lay_out
from hloviz.render.palette import VERDICT_MARKS
from hloviz.render.report.listing import diff_html, plain_html
from hloviz.render.scene import Scene
from hloviz.render.sheet import compose
from hloviz.render.svg import write_svg
from hloviz.render.text import clipped
from hloviz_core.history.step import PassRun, StepRecord
from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict

_LONGEST_TEXT = 2_000  # of a tooltip, a reason or a line of a witness


class ReportPage:
    def __init__(self, title: str, graphviz: Graphviz) -> None:
        self.step_count = 0
        self.size = 0  # roughly, in bytes
        self._title = title
        self._graphviz = graphviz
        self._sections: list[str] = []
        self._links: dict[PassRun, list[str]] = {}
        self._verdicts: Counter[str] = Counter()

    def add(self, step: StepRecord, scene: Scene, verdict: Verdict | None) -> None:
        sheet = compose(
            lay_out(full_figures(replace(scene, title="", reason="")), self._graphviz), None
        )
        anchor = f"step-{step.number}"
        section = (
            f'<section id="{anchor}" tabindex="-1">'
            f'<h2><a href="#{anchor}">{_text(scene.title)}</a></h2>'
            f"<p>{_text(scene.reason)}</p>{_verdict_html(verdict)}"
            f'<div class="picture">{write_svg(sheet, _LONGEST_TEXT)}</div>'
            f"{diff_html(scene)}</section>\n"
        )
        self._sections.append(section)
        self._links.setdefault(step.run, []).append(_link(step, verdict))
        self.step_count += 1
        self.size += len(section)
        if verdict:
            self._verdicts[verdict.status] += 1

    @property
    def summary(self) -> str:
        tally = [f"{self._verdicts[s]:,} {s}" for s in VERDICT_MARKS if s in self._verdicts]
        return counted(self.step_count, "step") + (f": {', '.join(tally)}" if tally else "")

    def html(self, notes: Iterable[str], idle_passes: Iterable[str]) -> str:
        folder = files("hloviz.render.report")
        style, script = (folder.joinpath(n).read_text("utf-8") for n in ("page.css", "page.js"))
        # Were anything to slip through as markup, it could neither run nor reach the network.
        digest = b64encode(sha256(script.encode()).digest()).decode()
        policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
        return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(self._title)} · hloviz</title>
<style>{style}</style>
</head>
<body>
<nav>
<h1>{_text(self._title)}</h1>
<p id="summary">{self.summary}</p>
{"".join(f'<p class="note">{_text(note)}</p>' for note in notes)}
{"".join(_pass_html(run, links) for run, links in self._links.items())}
{_idle_html(list(dict.fromkeys(idle_passes)))}
</nav>
<main>
<header>
<button id="previous" aria-label="Previous step">←</button>
<button id="next" aria-label="Next step">→</button>
<button id="zoom-out" aria-label="Zoom out">−</button>
<button id="zoom-in" aria-label="Zoom in">+</button>
<button id="zoom-fit">Fit</button>
<span>Arrows or n p: step · N P: pass · f: next finding · + − 0: zoom · drag: pan</span>
</header>
{"".join(self._sections) or "<p>There is no step to show.</p>"}
</main>
<script>{script}</script>
</body>
</html>
"""


def _text(text: str) -> str:
    return plain_html(clipped(text, _LONGEST_TEXT))


def _link(step: StepRecord, verdict: Verdict | None) -> str:
    status = verdict.status if verdict else ""
    sign = f'<b title="{status}">{VERDICT_MARKS[status].sign}</b>' if status else ""
    label = f"<small>{step.number}</small><span>{_text(step.rewrite.rule)}</span>"
    return f'<a href="#step-{step.number}" class="{status}">{label}{sign}</a>'


def _pass_html(run: PassRun, links: list[str]) -> str:
    where = f"<small>{_text(' › '.join(run.pipeline))}</small>" if run.pipeline else ""
    title = f"<summary>{_text(run.name)} ({len(links):,}){where}</summary>"
    return f'<details class="pass" open>{title}{"".join(links)}</details>\n'


def _idle_html(names: list[str]) -> str:
    if not names:
        return ""
    title = f"<summary>Passes that changed nothing ({len(names):,})</summary>"
    return f'<details id="idle">{title}<p>{_text(", ".join(names))}</p></details>'


def _verdict_html(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    head, *witness = map(_text, verdict.lines())
    lines = "\n".join([f"<b>{VERDICT_MARKS[verdict.status].sign} {head}</b>", *witness])
    return f'<pre class="verdict {verdict.status}">{lines}</pre>'
