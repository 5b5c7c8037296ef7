"""The page in a real browser. Every test also fails on a console message or a request."""

import json
from itertools import pairwise

import pytest
from playwright.sync_api import expect

import runner
from tests.browser import browser, is_firefox, switch_media  # noqa: F401
from tests.support import wait_until


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    """One for all the tests, since opening it takes longer than most of them."""
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        page, messages, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: messages.append(error))
        page.on("console", lambda message: messages.append(message.text))
        page.on("dialog", lambda dialog: (messages.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        yield page, messages, requests


@pytest.fixture
def visit(tab, report_of):
    page, messages, requests = tab
    page.goto("about:blank")
    page.set_viewport_size({"width": 1280, "height": 800})
    if not is_firefox(page):
        page.emulate_media(media="screen", color_scheme="light")
    messages.clear()
    requests.clear()
    opened = []

    def visit(*runs, path=None):
        opened.append((path or report_of(*runs).path).as_uri())
        page.goto(opened[-1])
        return page

    yield visit
    assert messages == []
    # Firefox reports no request for a file.
    assert requests == ([] if is_firefox(page) else opened)


def colour_of(locator):
    return locator.evaluate("mark => getComputedStyle(mark).fill")


@pytest.mark.parametrize("width", [360, 1280])
def test_every_chart_draws_within_the_window(visit, width):
    shown = visit("games", "marked'up")
    shown.set_viewport_size({"width": width, "height": 800})
    charts = shown.locator("figure .chart svg:visible")
    titles = shown.locator("figure:has(.chart) h3").all_inner_texts()
    assert charts.count() == len(titles)
    for expected in (
        *(
            "Results, from",
            "Accuracy against cost",
            "Strength against cost",
            "First-option bias",
            "Check accuracy",
        ),
        *("Accuracy by slice", "Coverage against error", "Reliability", "Latency distribution"),
        *("Requests against the limit", "Where a request's time goes"),
    ):
        assert any(title.startswith(expected) for title in titles), expected
    for chart in charts.all():
        box = chart.bounding_box()
        assert box["width"] > 280
        assert box["height"] > 70
        assert chart.locator("[fill*=series], [stroke*=series]").count() > 0
    assert shown.evaluate("document.documentElement.scrollWidth") <= width


def test_charts_take_their_colours_from_the_light_or_dark_scheme(visit):
    shown = visit("games")
    label = shown.locator(".chart svg:visible text", has_text="router:greedy").first
    assert colour_of(label) == "rgb(30, 34, 39)"
    switch_media(shown, "(prefers-color-scheme: dark)", color_scheme="dark")
    assert colour_of(label) == "rgb(231, 232, 234)"


def test_simulated_is_said_first_and_on_all_of_that_run_but_not_on_a_real_one(visit):
    shown = visit("games", "marked'up")
    assert shown.locator("body").inner_text().startswith("Some results are simulated.")
    simulated, real = shown.locator("article").all()
    for part in ("h3", "svg"):
        texts = simulated.locator(part).all_text_contents()
        assert texts
        assert all("simulated" in text for text in texts)
        assert not any("simulated" in text for text in real.locator(part).all_text_contents())


def test_the_arrow_keys_step_through_a_game_to_its_recorded_end(visit, runs):
    where = "WHERE run = 'games' AND match = 'jev-atomic:greedy' AND game = 1"
    moves = runs.rows(f"FROM moves {where} ORDER BY move_number")
    [game] = runs.rows(f"FROM games {where}")
    shown = visit("games")
    heading = shown.locator(".board .heading")
    expect(heading).to_contain_text("Move 1:")
    shown.locator(".stage").focus()
    for key in ("ArrowLeft", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        shown.keyboard.press(key)
    expect(heading).to_have_text(f"Move 3: {moves[2]['player']} (Black) plays {moves[2]['move']}")
    assert shown.locator(".square.played").get_attribute("data-square") == moves[2]["move"]
    assert shown.locator(".disc.black").count() == moves[2]["board"].count("B")
    shown.keyboard.press("End")
    expect(heading).to_contain_text(f"{game['black_score']}-{game['white_score']}")
    assert shown.locator(".disc.black").count() == game["black_discs"]
    assert shown.locator(".disc.white").count() == game["white_discs"]


def test_a_move_shows_its_probabilities_checks_decider_request_and_reply(visit, runs):
    where = "run = 'games' AND match = 'jev-atomic:greedy' AND player = 'jev-atomic' AND game = 2"
    [move] = runs.rows(f"FROM moves WHERE {where} AND NOT forced ORDER BY move_number LIMIT 1")
    [call] = runs.rows(
        f"""SELECT request, reply FROM (FROM move_calls WHERE {where} AND step = 'choose'
            AND move_number = $number) JOIN attempts USING (run, unit, request_hash)""",
        number=move["move_number"],
    )
    shown = visit("games")
    shown.select_option("[name=game]", index=1)
    expect(shown.locator(".move")).to_contain_text("White, jev-atomic")
    shown.locator("[name=move]").fill(str(move["move_number"] - 1))
    expect(shown.locator(".move")).to_contain_text("Decided by jev")
    rows = [row.split("\t") for row in shown.locator(".move tbody tr").all_inner_texts()]
    assert [row[0] for row in rows] == move["options"]
    assert [float(row[1]) for row in rows] == pytest.approx(move["probabilities"], abs=0.0051)
    for row, given, true in zip(rows, move["answered_checks"], move["true_checks"], strict=True):
        assert len(row) == 9
        assert sum(cell.startswith("yes") for cell in row) == len(given)
        assert sum("✗" in cell for cell in row) == len(set(given) ^ set(true))
    bodies = shown.locator(".call", has_text="reply: choose").locator("pre").all_text_contents()
    in_order = [json.loads(text, object_pairs_hook=list) for text in (*bodies, *call.values())]
    assert in_order[:2] == in_order[2:]


def test_the_filters_find_misses_disagreements_errors_and_words(visit):
    shown = visit("marked'up")

    def listed():
        return [int(name[1:]) for name in shown.locator(".list strong").all_inner_texts()]

    assert listed() == [1, *range(8, 20), 0, *range(2, 8)]
    for name, expected in {
        "errors": [1],
        "disagreements": [1, *range(8, 20)],
        "misses": [1, *range(8, 20)],
    }.items():
        shown.select_option("[name=show]", name)
        assert listed() == expected
    shown.fill("[name=find]", "NUMBER 12")
    assert listed() == [12]
    expect(shown.locator(".account h4")).to_contain_text("Case c12")
    shown.select_option("[name=arm]", "<b>rules</b>")
    assert listed() == []
    expect(shown.locator(".account")).to_have_text("No case matches.")


def test_markup_in_cases_replies_and_names_stays_text(visit, planted):
    shown = visit("marked'up")
    shown.locator(".list button", has_text="c0").click()
    expect(shown.locator(".account h4")).to_contain_text("c0")
    expect(shown.locator(".account .state")).to_contain_text(planted.markup)
    request, reply = shown.locator(".account .call pre").all_text_contents()
    assert planted.markup in request
    assert planted.markup in reply
    assert "<b>rules</b>" in shown.locator(".findings").inner_text()
    assert shown.locator("svg text", has_text=planted.markup).count() > 0
    assert shown.locator("img, b, i, u, h2 h1").count() == 0
    assert shown.locator("script:not([type='application/json'])").count() == 1


def test_a_sensitive_study_shows_decisions_and_no_text(visit):
    shown = visit("private")
    shown.locator(".list button", has_text="c0").click()
    expect(shown.locator(".account h4")).to_contain_text("c0")
    expect(shown.locator(".account tbody tr")).to_have_count(2)
    assert shown.locator(".account pre").count() == 0
    expect(shown.locator(".cases")).to_contain_text("The study is sensitive")


def test_the_policy_refuses_a_script_that_is_not_the_pages_own(browser, report_of):  # noqa: F811
    # Not the `page` fixture: Firefox reports the refusal as an error of the page.
    with browser.new_page() as shown:
        shown.goto(report_of("games").path.as_uri())
        ran = shown.evaluate("""() => {
            const script = document.createElement("script");
            script.textContent = "window.ran = true";
            document.body.append(script);
            return window.ran === true;
        }""")
    assert not ran


def test_a_confusion_opens_its_cases_and_find_matches_labels_in_any_width(visit):
    shown = visit("marked'up")
    shown.locator("figure", has_text="Confusion: jev").locator(".opens", has_text="12").click()
    expect(shown.locator(".count")).to_have_text("12 of 20 cases")
    shown.locator("[name=confusion]").click()
    shown.fill("[name=find]", "".join(chr(ord(c) + 0xFEE0) for c in "<I>TECHNICAL"))
    expect(shown.locator(".count")).to_have_text("12 of 20 cases")


def test_what_went_wrong_precedes_the_first_figure(visit):
    shown = visit("marked'up")
    problem, finding = (
        shown.locator(each).first.bounding_box() for each in (".problems", ".findings")
    )
    assert problem["y"] + problem["height"] <= finding["y"]


def on_paper(shown):
    shown.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    switch_media(shown, "print", media="print")
    shown.evaluate("dispatchEvent(new Event('beforeprint'))")
    return shown


def test_on_paper_no_word_or_number_breaks(visit):
    assert on_paper(visit("marked'up")).evaluate(MOST_LINES_OF_A_WORD) == 1


@pytest.mark.parametrize("run", ["games", "marked'up"])
def test_on_paper_no_table_is_too_wide_nothing_folded_vanishes_and_no_chart_overlaps(visit, run):
    shown = on_paper(visit(run))
    boxes = "all => all.map(each => each.getBoundingClientRect().toJSON()).filter(box => box.width)"
    tables = shown.locator("table").evaluate_all(boxes)
    assert max(box["right"] for box in tables) <= 718
    assert all(each.is_visible() for each in shown.locator(".folded .scroll:not(.more *)").all())
    charts = shown.locator(".chart svg").evaluate_all(boxes)
    assert all(a["bottom"] <= b["top"] for a, b in pairwise(charts))


def test_after_choosing_a_game_the_arrows_move_and_an_open_request_stays_open(visit):
    shown = visit("games")
    menu = shown.locator("[name=game]")
    menu.focus()
    shown.locator(".move .call summary").first.click()
    menu.focus()
    for _ in range(2):
        shown.keyboard.press("ArrowRight")
    expect(shown.locator(".heading")).to_contain_text("Move 3")
    assert menu.evaluate("menu => menu.selectedIndex") == 0
    expect(shown.locator(".move .call").first).to_have_attribute("open", "")
    for text in menu.locator("option").all_inner_texts():
        won, lost = map(int, text.rpartition(" ")[2].split("-"))
        assert won >= lost


LONG_LABELS = (
    "請求と支払いに関するお問い合わせ",
    "アカウントの設定と本人確認について",
    "wrong_exchange_rate_for_cash",
)


@pytest.fixture(scope="session")
def long_labels(tmp_path_factory):
    """A report whose tables are wide: its names are long."""
    folder = tmp_path_factory.mktemp("long")
    rows = [
        {"team": LONG_LABELS[n % 3], "body": f"先日の件について確認させてください {'x' * n}"}
        for n in range(30)
    ]

    def a_rather_long_name_for_an_arm(case):
        return LONG_LABELS[len(case.text) % 5 % 3]

    arms = [a_rather_long_name_for_an_arm, "keywords"]
    result = runner.evaluate(
        cases=rows, text="body", label="team", arms=arms, store=folder / "results", progress=False
    )
    return result.report(folder / "report.html").path


OPEN_ALL = (
    "document.querySelectorAll('details.numbers, details.folded').forEach(d => d.open = true)"
)
NOTHING_CUT_OFF = """[...document.querySelectorAll(".scroll")]
    .every(box => box.scrollWidth <= box.clientWidth + 1)"""
# The most lines that any word of letters or digits, or any number, is spread over.
MOST_LINES_OF_A_WORD = r"""() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    let most = 0;
    while (texts.nextNode()) {
        if (!texts.currentNode.parentElement.closest("table")) continue;
        for (const word of texts.currentNode.data.matchAll(/\d[\d.,\/-]*\d|[a-z]+/gi)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            most = Math.max(most, new Set([...range.getClientRects()].map(box => box.top)).size);
        }
    }
    return most;
}"""


def test_no_figure_or_answer_is_cut_off_on_a_desk_a_phone_or_paper(visit, long_labels):
    page = visit(path=long_labels)
    page.evaluate(OPEN_ALL)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        wait_until(lambda: page.evaluate(NOTHING_CUT_OFF))
        assert page.evaluate(MOST_LINES_OF_A_WORD) == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    confusions = page.locator("figure", has_text="Commonest confusions")
    assert "先日の件について" in confusions.inner_text()
    for cell in confusions.locator("td[data-column=answer]", has_text=LONG_LABELS[0]).all():
        box = cell.bounding_box()
        assert 100 < box["width"] <= 360 - box["x"]
    assert confusions.locator("td[data-column=answer]").count() > 1
    on_paper(page)
    assert page.evaluate(MOST_LINES_OF_A_WORD) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 718


def test_the_first_screen_says_what_its_names_mean(visit):
    shown = visit("marked'up")
    terms = shown.locator(".terms")
    expect(terms).to_contain_text("jev The <em>fast</em> one.")
    assert terms.bounding_box()["y"] < shown.locator(".findings").bounding_box()["y"] + 20
