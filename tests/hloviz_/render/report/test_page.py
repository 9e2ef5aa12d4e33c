"""The report, in real browsers."""

from collections import Counter
from html import escape
from types import SimpleNamespace

import pytest

import hloviz
from hloviz.render.document.html import document_html
from hloviz.render.document.parts import (
    Heading,
    RowLink,
    Sentence,
    Table,
    Tree,
)
from hloviz.render.engine import Graphviz
from hloviz.render.report.listing import diff_rows
from hloviz.render.report.page import Outline, ReportPage, without_advice
from hloviz.render.scene import step_scene
from hloviz_core.check.verdict import Verdict, Witness
from hloviz_core.history.step import PassRun
from hloviz_core.history.timeline import History
from hloviz_core.provenance.queries import Provenance
from hloviz_core.read import parse
from hloviz_core.words import scaled
from support.browser import BROWSERS, browser
from support.examples import TPU_DUMP
from support.pictures import IOTA, step_between

MARKUP = (
    '</script><!--</svg><img src=x onerror="document.title=1"><script>document.title=1</script>'
)
HEADING = "document.getElementById('heading').textContent"
SCROLLS = "[...document.querySelectorAll('.pane')].map(pane => [pane.scrollLeft, pane.scrollTop])"
ROWS = "[...document.querySelectorAll('.pass[open] a')].map(row => row.textContent)"
DEEDS = """[...document.querySelectorAll('.pass[open] em')].map(
    deed => deed.closest('a').firstChild.textContent + deed.textContent)"""
OPEN_PASSES = "document.querySelectorAll('.pass[open]').length"


def version(*lines):
    long = f'frontend_attributes={{note="{"x" * 300}"}}'
    start = ["x = f32[4] parameter(0)", *(f"far{i} = f32[4] sine(x), {long}" for i in range(5))]
    return "ENTRY main {\n" + "\n".join([*start, *lines]) + "\n}"


def made_by_line(opcode, line):
    op_name = MARKUP.replace('"', "'")
    source = f'op_name="{op_name}" source_file="/src/model.py" source_line={line}'
    return f"f32[4] {opcode}(x), metadata={{{source}}}"


def history_of(name, text, rewrites):
    initial = parse(text)
    initial.header = initial.header._replace(name=name)
    idle = PassRun(3, f"idle {MARKUP}")
    history = History(SimpleNamespace(initial=initial, passes=[idle], rewrites=rewrites.__iter__))
    assert len(list(history)) == len(rewrites)
    return history


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """`whole` has five steps, of which the fourth differs. `cut` has the first two."""
    end, other = "ROOT end = f32[4] tanh(x)", f"add.30 = {made_by_line('abs', 120)}"
    versions = [
        version(end),
        version(f"add.3 = {made_by_line('sine', 12)}", end),
        version(f"add.3 = {made_by_line('sine', 12)}", other, end),
        version(f"add.3 = {made_by_line('cosine', 12)}", other, end),
        version(other, end),
        version(other, end.replace("tanh", "sqrt")),
    ]
    first, second = PassRun(0, "algsimp"), PassRun(1, MARKUP, (MARKUP,))
    runs = [first, first, second, second, PassRun(2, "algsimp", deduced=True)]
    inputs = (("x", MARKUP), ("2 more inputs", ""))
    witness = Witness("end", (), None, "1", "2", inputs, more_inputs=(("y", "7"), ("z", "8")))
    statuses = ["same", "unchecked", "same", "differs", "same"]
    pairs = []
    for i in range(len(runs)):
        account = {"rule": MARKUP if i == 3 else f"rule{i + 1}", "bookkeeping": i == 2}
        pairs.append(step_between(*versions[i : i + 2], reason=MARKUP, **account))
    folder = tmp_path_factory.mktemp("report")
    rewrites = [(run, step.rewrite) for run, (_, step) in zip(runs, pairs, strict=True)]
    whole_history = history_of(MARKUP, versions[0], rewrites)
    with Graphviz() as graphviz:
        whole = ReportPage(whole_history, graphviz)
        cut = ReportPage(history_of("cut", versions[0], rewrites), graphviz)
        for step, (module, _), status in zip(whole_history, pairs, statuses, strict=True):
            verdict = Verdict(status, MARKUP, witness if status == "differs" else None)
            for page in (whole, cut) if step.number <= 2 else (whole,):
                page.add(step, step_scene(module, step, context=20), verdict)
    table = Table(
        ["pass"], [[MARKUP], ["about add.3"]], "<", [RowLink(2), RowLink(None, "main", "add.3")]
    )
    overview = [Heading(MARKUP), Sentence(MARKUP), Tree.of([MARKUP]), table]
    (folder / "whole.html").write_text(whole.html(Outline(notes=[MARKUP])), "utf-8")
    (folder / "cut.html").write_text(cut.html(Outline("It is capped.", (), overview)), "utf-8")
    return folder


@pytest.fixture(scope="module", params=BROWSERS)
def running(request, tmp_path_factory):
    with browser(request.param, tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def opened(running, reports):
    def open_report(name, address="", size=(1200, 700)):
        running.resize(*size)
        running.open((reports / f"{name}.html").as_uri() + address)
        settle(running)
        return running

    yield open_report
    assert running.errors == []


def settle(page):
    page.until("document.getElementById('content').children.length")


def step_on(page):
    settle(page)
    return int(page.value(HEADING).split()[1])


def text_of(page, selector):
    return page.value(f"document.querySelector({selector!r}).innerText")


def test_it_opens_on_the_finding_with_the_other_passes_folded(opened):
    page = opened("whole")
    assert (step_on(page), page.value(OPEN_PASSES)) == (4, 1)
    assert "?1" in text_of(page, ".pass summary")
    assert page.value("document.querySelectorAll('.pane svg').length") == 2
    page.click(".verdict summary")
    assert "with z = 8" in text_of(page, ".verdict")


def test_each_side_of_a_card_has_its_own_lines_within_its_box(opened):
    page = opened("whole", "#step-3")
    cards = page.value("""[...document.querySelectorAll('.node.changed')].map(card => {
        const box = card.querySelector('rect').getBBox();
        const isWithin = ({ x, y, width, height }) =>
            width > 0 && x + width <= box.width && y + height <= box.height;
        const lines = [...card.querySelectorAll('text')].filter(line => isWithin(line.getBBox()));
        return lines.slice(0, 2).map(line => line.textContent);
    })""")
    assert cards == [["add.3", "sine f32[4]"], ["add.3", "cosine f32[4]"]]


def test_without_a_finding_it_opens_on_the_overview_whose_rows_are_links(opened):
    page = opened("cut")
    assert (page.value(HEADING), page.value(OPEN_PASSES)) == ("Overview of cut", 0)
    page.click("main a[href='#search-main%2Fadd.3']")
    assert page.value(ROWS) == ["1add.3 createdrule1="]
    page.click(".table:last-of-type a[href='#step-2']")
    assert step_on(page) == 2


def test_keys_move_between_steps_passes_and_findings(opened):
    page = opened("whole", "#step-1")
    walk = [("ArrowLeft", 1), ("ArrowRight", 2), ("ArrowDown", 3), ("ArrowUp", 2), ("N", 3)]
    for key, number in [*walk, ("P", 1), ("f", 4), ("n", 5), ("n", 5), ("p", 4)]:
        page.press(key)
        assert step_on(page) == number, key
    assert page.value("location.hash") == "#step-4"
    page.value("history.back()")
    page.until(f"{HEADING}.startsWith('Step 5')")


def test_the_next_button_keeps_the_focus_and_the_heading_stays_in_view(opened):
    page = opened("whole", "#step-3", (1200, 400))
    page.click("#next")
    page.press("Enter")
    assert (step_on(page), page.value("document.activeElement.id")) == (5, "next")
    assert "algsimp (deduced), run 2 of 2 · step 1 of 1 in this run" in text_of(page, "#place")
    place = page.box("#place")
    assert page.value("document.getElementById('content').scrollTo(0, 9999) ?? content.scrollTop")
    assert page.box("#place") == place


def test_search_finds_what_made_changed_and_removed_a_name_or_a_line(opened):
    page = opened("whole")
    own = ["1add.3 created", "3add.3 changed", "4add.3 removed"]
    for query, rows in (("%add.3", [*own, "2add.30 created"]), ("model.py:12", own)):
        page.press("/", *query)
        assert page.value(DEEDS) == rows
        page.press("Enter")
        assert step_on(page) == 1
    page.press("n")
    assert step_on(page) == 3
    page.press("/", *"del.py:12")
    assert text_of(page, "#matches") == "No step matches"
    page.press("Escape")
    assert page.value("document.querySelectorAll('.pass').length") == 3


def test_the_mouse_filters_by_verdict_and_hides_bookkeeping(opened):
    page = opened("whole")
    page.click("#only-unchecked")
    assert page.value(ROWS) == ["2rule2?"]
    page.click("#only-same")
    page.click("#hide-bookkeeping")
    assert [row[0] for row in page.value(ROWS)] == ["1", "2", "5"]


def test_a_cut_is_always_told_and_a_missing_step_gets_a_message(opened):
    page = opened("cut", "#step-5")
    assert page.value(HEADING) == "Step 5 is not in this report"
    assert "algsimp (deduced)" in text_of(page, "#place")
    assert "left out" in text_of(page, ".absent")
    page.press("p")
    assert step_on(page) == 2
    assert text_of(page, "#cut") == "This report holds 2 of 5 steps. It is capped."
    assert "There is no such step" in text_of(opened("whole", "#step-6"), "main")


def test_zoom_goes_to_the_change_and_both_sides_move_together(opened):
    page = opened("whole", "#step-5")
    page.press("0")
    fitted = page.box(".pane svg")
    page.press(*"+" * 6)
    for side in ("figure:first-child", "figure:last-child"):
        (x, y, width, height), card = page.box(f"{side} .pane"), page.box(f"{side} .changed")
        assert x < card[0] + card[2] / 2 < x + width
        assert y < card[1] + card[3] / 2 < y + height
    x, y, width, height = page.box(".pane")
    page.value("viewer.scrollTo(400, 0)")
    page.press("ArrowLeft")
    assert (page.value(SCROLLS), step_on(page)) == ([[320, 0]] * 2, 5)
    page.drag((x + 20, y + 20), (x + 10, y + 20), (x - 80, y + 20))  # it leaves the picture
    assert [left for left, _ in page.value(SCROLLS)] == pytest.approx([420] * 2, abs=2)
    page.click("#zoom-fit")
    assert page.box(".pane svg")[2:] == fitted[2:]


def test_keys_move_a_long_line_sideways_or_wrap_it(opened):
    page = opened("whole", "#step-5")
    page.press("Shift+ArrowRight")
    assert (page.value("document.querySelector('.diff').scrollLeft"), step_on(page)) == (80, 5)
    page.press("w")
    assert page.value("(d => d.scrollWidth - d.clientWidth)(document.querySelector('.diff'))") == 0


def test_in_a_narrow_window_the_list_hides_and_the_picture_is_refitted(opened):
    page = opened("whole", "#step-5")
    assert page.value("document.querySelector('nav [aria-current]').title") == "5 · rule5\nsame"
    page.resize(420, 700)
    page.until("document.getElementById('list').hidden")
    left, _, width, _ = page.box(".pane")
    assert 300 < left + width <= 420
    page.click("#toggle-list")
    page.click(".pass summary")
    page.click("a[href='#step-2']")
    assert (step_on(page), page.box("#list")[2]) == (2, 0)


def test_markup_stays_text_and_nothing_is_fetched(opened, reports):
    page = opened("whole")
    assert page.value("document.title") == f"{MARKUP} · hloviz"
    assert page.value(HEADING).startswith(f"Step 4 · {MARKUP} · {MARKUP}")
    assert text_of(page, ".reason") == MARKUP
    assert "<img src=x" in text_of(page, ".diff")
    assert page.value("[document.images.length, document.scripts.length]") == [0, 2]
    page.press("o")
    assert text_of(page, "main .note") == MARKUP
    assert page.value("[document.images.length, document.scripts.length]") == [0, 2]
    assert all(url.startswith(reports.as_uri()) for url in page.requests)


def test_it_works_in_a_frame_as_a_notebook_shows_it(running, reports):
    inner = escape((reports / "whole.html").read_text("utf-8"))
    (reports / "notebook.html").write_text(
        f'<iframe width=1100 height=600 srcdoc="{inner}"></iframe>', "utf-8"
    )
    running.open((reports / "notebook.html").as_uri())
    running.until("frames[0].document.querySelector('.pane')")
    running.value("frames[0].document.querySelector('a[href=\"#step-3\"]').click()")
    running.until(
        f"frames[0].{HEADING}.startsWith('Step 3') && frames[0].document.querySelector('.pane')"
    )
    assert running.errors == []


def test_pictures_are_dark_on_a_dark_page(running, reports):
    for scheme in ("light", "dark"):  # a frame's page takes the scheme of the frame
        inner = escape((reports / "whole.html").read_text("utf-8"))
        style = f"position:fixed;inset:0;border:0;color-scheme:{scheme}"
        frame = f'<iframe width=1100 height=600 style="{style}" srcdoc="{inner}"></iframe>'
        (reports / "framed.html").write_text(frame, "utf-8")
        running.resize(1200, 700)
        running.open((reports / "framed.html").as_uri())
        running.until(pane := "frames[0].document.querySelector('.pane')")
        corner = running.value(f"{pane}.getBoundingClientRect()")
        colour = running.colour_at(corner["x"] + 4, corner["y"] + 4)
        assert max(colour) < 40 if scheme == "dark" else min(colour) > 240


@pytest.mark.parametrize(
    ("address", "heading"),
    [("#step-3.", "Step 3 ·"), ("#step-03),", "Step 3 ·"), ("#step-x", "Step x is not in")],
)
def test_a_link_may_end_in_the_punctuation_of_its_sentence(opened, address, heading):
    assert opened("whole", address).value(HEADING).startswith(heading)


@pytest.fixture(scope="module")
def ring(reports):
    """The timeline of a real compile, whose report is `ring`."""
    timeline = hloviz.replay(TPU_DUMP)
    hloviz.report(timeline, reports / "ring.html", check=False)
    return timeline


def steps_of(timeline):
    timeline.seek(0)
    return list(timeline)


def sections(page, query):
    """Types a query, and gives the steps below each heading of the list."""
    page.value(f"byId('search').value = {query[:-1]!r}")
    page.value("byId('search').focus()")
    page.press(query[-1])
    return page.value("""[...byId('passes').children].reduce((all, each) => {
        if (each.tagName === 'H3' || !all.length) all.push([]);
        all.at(-1).push(...[...each.querySelectorAll('a small')].map(x => +x.textContent));
        return all;
    }, [])""")


def named(page, selector, start):
    """A selector for the first such element whose text starts so."""
    every = f"[...document.querySelectorAll({selector!r})]"
    page.value(f"{every}.find(each => each.textContent.startsWith({start!r})).id = 'named'")
    return "#named"


def is_in_view(page, selector):
    """Whether the middle of an element is what the window shows at that place."""
    return page.value(f"""[...document.querySelectorAll({selector!r})].some(each => {{
        const {{x, y, width, height}} = each.getBoundingClientRect();
        const at = document.elementFromPoint(x + Math.min(width / 2, 60), y + height / 2);
        return each.contains(at);
    }})""")


def test_the_search_for_any_instruction_gives_the_steps_that_blame_gives(opened, ring):
    page, provenance = opened("ring"), Provenance(ring._history)
    names = page.value("index.records.map(placeName)")
    unique = [name for name, count in Counter(names).items() if count == 1]
    found = page.value(f"{unique}.map(x => search(x).sections[0].steps.map(step => step.number))")
    assert len(unique) > 500
    for name, steps in zip(unique, found, strict=True):
        events = provenance.blame(name).history + provenance.fate(name).events
        assert not events or steps == sorted({event.step.number for event in events}), name


def test_each_step_of_a_search_names_the_instruction_and_has_it_marked_in_view(opened, ring):
    page = opened("ring")
    for name in ("dot_general.3", "ppermute.9"):
        blame = hloviz.blame(ring, name)
        events = blame.ancestry.history + blame.descendants.events
        assert sections(page, name)[0] == [event.step.number for event in events]
        for step, place, what in events:
            page.press("Enter")
            assert step_on(page) == step.number
            told = text_of(page, "#found")
            assert f"{place.name} {what}, in {place.computation}" in told
            assert is_in_view(page, f".found[data-name='{place.name}']")


def test_the_exact_match_comes_first_and_then_all_else(opened, ring):
    exact, others = sections(opened("ring"), "copy")
    blame = hloviz.blame(ring, "copy").to_json()
    assert {each["step"] for each in blame["history"] + blame["later"]} <= set(exact)
    inserted = {step.number for step in steps_of(ring) if step.pass_name == "copy-insertion"}
    assert inserted <= {*exact, *others}
    assert not set(exact) & set(others)


def test_search_finds_a_run_a_step_a_computation_and_a_line_by_any_path(opened, ring):
    page, steps = opened("ring"), ring._history.steps
    second = list(dict.fromkeys(x.run for x in steps if x.pass_name == "algsimp"))[1]
    assert sections(page, "algsimp:2") == [[x.number for x in steps if x.run == second]]
    assert sections(page, "step 234") == [[234]]
    edits = [x.number for x in steps if x.rewrite.delta.edit_in("main.7_spmd")]
    assert sections(page, "main.7_spmd")[0] == edits
    (line,) = sections(page, "ring_matmul.py:24")
    assert {x.number for x in steps if "dot_general.13" in x.added + x.removed} < set(line)
    paths = ("/home/me/ring_matmul.py:24:7", 'File "C:\\me\\ring_matmul.py", line 24, in product')
    assert [sections(page, path) for path in paths] == [[line]] * 2
    assert sections(page, "/home/me/matmul.py:24") == []


def test_a_finding_on_the_peak_leads_to_its_step_which_shows_the_rise(opened, ring):
    page = opened("ring")
    page.click(named(page, "main a", "bfloat16-propagation raises the estimated peak by 49.2 kB"))
    step = step_on(page)
    before, after = (hloviz.memory(ring, step=at).peak_bytes for at in (step - 1, step))
    costs = text_of(page, ".costs")
    assert f"+{scaled(after - before, 'B')} estimated peak memory" in costs.split("The whole")[0]
    assert "+49.2 kB estimated peak memory" in costs.split("The whole")[1]


@pytest.mark.usefixtures("ring")
def test_in_a_narrow_window_a_search_that_steers_is_shown_and_can_be_cleared(opened):
    page = opened("ring", "#memory", (400, 700))
    page.click("main td a")
    page.click(".pass a")
    step = step_on(page)
    assert is_in_view(page, "#narrowed span")
    page.click("#clear")
    page.press("ArrowRight")
    assert (step_on(page), page.box("#narrowed")[3]) == (step + 1, 0)


@pytest.mark.usefixtures("ring")
def test_page_down_enter_and_escape_work_after_a_click_or_a_search(opened):
    page = opened("ring", "#step-38")
    for control in (".pass a[href='#step-37']", "#wrap"):
        page.click(control)
        settle(page)
        page.value("byId('content').scrollTo(0, 0)")
        page.press("PageDown")
        assert page.value("byId('content').scrollTop") > 300
    matches = sections(page, "cse")[0]
    page.press("Enter", "Enter")
    assert step_on(page) == matches[1]
    page.press("Escape", "n")
    assert (page.value("byId('search').value"), step_on(page)) == ("", matches[1] + 1)


@pytest.mark.parametrize("size", [(1200, 700), (400, 700)])
def test_a_large_picture_opens_legibly_on_its_change(opened, ring, size):
    largest = max(steps_of(ring), key=lambda step: len(step.added + step.removed))
    page = opened("ring", f"#step-{largest.number}", size)
    scale = "document.querySelector('.pane svg').getScreenCTM().a"
    assert page.value(scale) > 0.74
    assert is_in_view(page, ".pane :is(.added, .removed, .changed)")
    page.press("0")
    assert page.value(scale) < 0.6
    assert page.box(".pane svg")[2] <= page.box(".pane")[2]


@pytest.mark.usefixtures("ring")
def test_the_table_of_costs_keeps_its_names_its_headings_and_its_place(opened):
    page = opened("ring", size=(400, 700))
    table = named(page, ".table", "passsteps")
    assert page.box(table)[3] >= page.box(f"{table} table")[3] > 700
    place = [250, round(page.box(table)[1]) + 200]
    page.value(f"byId('content').scrollTo(...{place})")
    row = f"{table} tbody tr:nth-child(25) a"
    assert all(is_in_view(page, each) for each in (row, f"{table} th:first-child"))
    page.drag([each + 5 for each in page.box(row)[:2]])
    step_on(page)
    page.value("history.back()")
    page.until(f"{HEADING}.startsWith('Overview')")
    assert page.value("[byId('content').scrollLeft, byId('content').scrollTop]") == place


def test_a_table_keeps_the_depth_of_its_rows(running, reports):
    table = Table(["part"], [["model"], ["  layer"]])
    (reports / "tree.html").write_text(document_html([table]), "utf-8")
    running.open((reports / "tree.html").as_uri())
    assert text_of(running, "tr:last-child td") == "  layer"


def test_memory_collectives_and_time_are_pages_with_the_commands_answers(opened, ring):
    page = opened("ring")
    for ask in (hloviz.memory, hloviz.collectives, hloviz.time):
        page.click(f"#page-{ask.__name__}")
        assert ask(ring).summary() in text_of(page, "main")
        page.click("main td a")
        assert page.value(ROWS)


@pytest.mark.parametrize(
    ("note", "shown"),
    [
        ("using f, the largest of 2; choose g with --module", "using f, the largest of 2"),
        (
            "Some passes are missing. Dump with --xla_dump_hlo_pass_re=.* to see them.",
            "Some passes are missing.",
        ),
        ("it is more precise; --xla_allow_excess_precision=false stops that", None),
        ("a.1 is wrong. So is b--c", None),
        ("and 3 more, of 1 kB together, which --json lists", "and 3 more, of 1 kB together"),
    ],
)
def test_notes_give_no_advice_on_options(note, shown):
    assert without_advice(note) == (shown or note)


def test_the_diff_marks_what_changed_and_shortens_the_rest():
    long = f', backend_config="{"x" * 77_198}"'
    before, after = (
        IOTA.replace("divide(x, wide)", f"divide(x, {name}){long}") for name in ("wide", "x")
    )
    html = "".join(diff_rows(step_scene(*step_between(before, after)))[0])
    assert "- %ratio = f32[4,8]{1,0} divide(%x, <mark>%wide</mark>)" in html
    assert "+ %ratio = f32[4,8]{1,0} divide(%x, <mark>%x</mark>)" in html
    assert len(html) < 2000
