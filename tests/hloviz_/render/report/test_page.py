"""The report, in a real browser."""

import pytest

from hloviz.render.engine import Graphviz
from hloviz.render.report.listing import diff_html
from hloviz.render.report.page import ReportPage
from hloviz.render.scene import step_scene
from hloviz_core.check.verdict import Verdict
from hloviz_core.history.step import PassRun, Step
from support.browser import browser
from support.pictures import IOTA, step_between

MARKUP = '</script></svg><img src=x onerror="document.title=1"><script>document.title=1</script>'
SHOWN = "[...document.querySelectorAll('section')].filter(s => s.offsetHeight).map(s => s.id)"
WIDTH = "document.querySelector('.shown svg').getBoundingClientRect().width"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    op_name = MARKUP.replace('"', "'")
    after = IOTA.replace("divide(x, wide)", f'divide(wide, x), metadata={{op_name="{op_name}"}}')
    module, step = step_between(IOTA, after, rule=MARKUP, reason=MARKUP)
    first, second = PassRun(0, "first"), PassRun(1, MARKUP, (MARKUP,))
    plan = [
        (1, first, "same"),
        (2, first, "unchecked"),
        (7, second, "same"),
        (8, second, "differs"),
    ]
    with Graphviz() as graphviz:
        report = ReportPage(MARKUP, graphviz)
        for number, run, status in plan:
            each = Step(number, run, step.rewrite)
            report.add(each, step_scene(module, each), Verdict(status, MARKUP))
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(report.html([MARKUP], [MARKUP]), "utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def page(chromium, url):
    chromium.open(url)
    yield chromium
    assert chromium.heard("Runtime.exceptionThrown") == chromium.heard("Log.entryAdded") == []


def test_keys_move_between_steps_passes_and_findings(page):
    assert page.value(SHOWN) == ["step-1"]
    walk = [("ArrowLeft", 1), ("ArrowRight", 2), ("ArrowDown", 7), ("ArrowUp", 2), ("N", 7)]
    for key, number in [*walk, ("P", 1), ("f", 8), ("n", 8), ("p", 7)]:
        page.press(key)
        assert page.value(SHOWN) == [f"step-{number}"], key
    assert page.value("location.hash") == "#step-7"


def test_a_link_leads_to_its_step(page, url):
    page.open(f"{url}#step-8")
    assert page.value(SHOWN) == ["step-8"]
    assert page.value("document.querySelector('.shown .verdict').innerText").startswith("≠ differs")
    page.value("""new Promise(done => {
        addEventListener('hashchange', () => done());
        document.querySelector('nav a[href="#step-2"]').click();
    })""")
    assert page.value(SHOWN) == ["step-2"]


def test_zoom(page):
    fitted = page.value(WIDTH)
    page.press("+", "+", "-")
    assert page.value(WIDTH) == pytest.approx(fitted * 1.25, abs=1)
    page.value("document.getElementById('zoom-fit').click()")
    assert page.value(WIDTH) == fitted


def test_markup_stays_text_and_nothing_is_fetched(page, url):
    assert page.value("document.title") == f"{MARKUP} · hloviz"
    assert page.value("document.querySelector('.shown p').textContent") == MARKUP
    assert page.value("[document.images.length, document.scripts.length]") == [0, 1]
    assert [each["request"]["url"] for each in page.heard("Network.requestWillBeSent")] == [url]


def test_the_diff_marks_what_changed_and_shortens_the_rest():
    long = f', backend_config="{"x" * 77_198}"'
    before, after = (
        IOTA.replace("divide(x, wide)", f"divide(x, {name}){long}") for name in ("wide", "x")
    )
    html = diff_html(step_scene(*step_between(before, after)))
    assert "- %ratio = f32[4,8]{1,0} divide(%x, <mark>%wide</mark>)" in html
    assert "+ %ratio = f32[4,8]{1,0} divide(%x, <mark>%x</mark>)" in html
    assert len(html) < 2000
