import base64
import signal

import pytest

from tests.browser import browser, page  # noqa: F401

# ruff: noqa: F811

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script><b>請求</b>"


def decided(page, count):
    page.get_by_text(f"{count} of").wait_for()
    settle(page)


def settle(page):
    """Let more time pass than the page takes a second key for a bounce. A paused clock stays."""
    page.evaluate("() => { window.skippedMs += 1000; }")


def let_a_wrong_request_land(page):
    page.wait_for_timeout(600)


@pytest.fixture(autouse=True)
def clock_that_skips(page):
    page.add_init_script("""{
        const now = performance.now.bind(performance);
        window.skippedMs = 0;
        performance.now = () => now() + window.skippedMs;
    }""")


def set_hidden(page, hidden):
    """A browser without a screen never hides a page by itself."""
    page.evaluate(
        """hidden => {
            Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_a_person_labels_by_key_and_mouse_undoes_reloads_and_finishes(cli, label_process, page):
    person = label_process("study.toml")
    page.goto(person.url)
    decided(page, 0)
    assert page.inner_text("#policy") == "Money goes to billing."
    assert "secret" not in page.content()
    first = page.inner_text("#case")
    page.keyboard.press("1")
    decided(page, 1)
    assert cli.value("SELECT answer FROM decisions") == "billing"
    page.keyboard.press("u")
    decided(page, 0)
    assert page.inner_text("#case") == first
    page.get_by_role("button", name="technical").click()
    decided(page, 1)
    second = page.inner_text("#case")
    page.reload()
    decided(page, 1)
    assert page.inner_text("#case") == second != first
    for count in (2, 3):
        page.keyboard.press("3")
        decided(page, count)
    page.get_by_role("button", name="Finish").click()
    assert "Accuracy" in person.end(0).stdout
    answers = cli.value("SELECT list(answer ORDER BY decided_at) FROM decisions")
    assert answers == ["technical", "other", "other"]


def test_time_counts_only_while_visible_and_never_a_gap_of_three_minutes(cli, sit, page):
    page.clock.install(time=0)
    page.clock.pause_at(10)
    page.goto(sit("study.toml", hourly_rate=36).url)
    decided(page, 0)

    def wait(seconds):
        page.clock.fast_forward(seconds * 1000)

    wait(179)
    page.keyboard.press("Shift")
    wait(180)
    page.keyboard.press("Shift")
    wait(10)
    with page.expect_response("**/time"):
        set_hidden(page, True)
    wait(60)
    set_hidden(page, False)
    wait(11)
    page.keyboard.press("1")
    decided(page, 1)
    [row] = cli.rows("SELECT person_ms, cost_usd FROM decisions")
    assert row == pytest.approx({"person_ms": 200_000, "cost_usd": 2})


def test_case_text_stays_text_and_every_kind_of_question_can_be_answered(cli, sit, page):
    (cli.folder / "dot.png").write_bytes(base64.b64decode(PIXEL))
    (cli.folder / "policy.txt").write_text(MARKUP)
    (cli.folder / "cases.csv").write_text(f"text,picture\n{MARKUP},dot.png\n")
    topics = [f"topic_{number}" for number in range(20, 0, -1)]
    (cli.folder / "study.toml").write_text(f"""
        policy = "policy.txt"
        cases = {{ file = "cases.csv", state = "text", images = "picture" }}
        [questions]
        angry = {{ kind = "noul", instructions = "{MARKUP}" }}
        urgency = {{ kind = "score", instructions = "Urgent?", levels = ["low", "{MARKUP}"] }}
        topic = {{ instructions = "Topic?", options = {topics} }}
        amount = {{ kind = "field", type = "number", instructions = "Amount?" }}""")
    page.goto(sit("study.toml").url)
    decided(page, 0)
    assert page.inner_text("#case").strip() == page.inner_text("#policy") == MARKUP
    assert MARKUP in page.inner_text("footer")
    assert page.locator("img").count() == 1
    assert page.locator("img").evaluate("image => image.decode().then(() => image.width)") == 1
    for key, then in zip("1u22", (2, 1, 2, 3), strict=True):
        page.keyboard.press(key)
        page.get_by_text(f"{then}/4.").wait_for()
        settle(page)
    page.keyboard.type("topic 1\n")
    page.get_by_text("4/4.").wait_for()
    settle(page)
    page.keyboard.type("a lot\n")
    page.get_by_text("is not a number").wait_for()
    page.get_by_role("textbox").fill("1,200.50")
    page.keyboard.press("Enter")
    decided(page, 1)
    assert page.title() != "1"
    assert {row["question"]: row["answer"] for row in cli.rows("FROM decisions")} == {
        "angry": "no",
        "urgency": "1",
        "topic": "topic_1",
        "amount": "1200.5",
    }


def test_a_page_that_is_out_of_date_or_cut_off_says_that_nothing_was_saved(cli, sit, page):
    person = sit("study.toml")
    page.goto(person.url)
    decided(page, 0)
    person.decide_rightly()
    page.keyboard.press("1")
    page.get_by_text("out of date").wait_for()
    person.finish()
    page.keyboard.press("1")
    page.get_by_text("Not saved").wait_for()
    assert cli.value("SELECT count(*) FROM decisions") == 1


def many_options(cli, text="My card is gone"):
    names = ["lost_or_stolen_card", "top_up_failed", "country_support", "pending_top_up"]
    names += [f"balance_not_updated_after_transfer_{n}" for n in range(13)]
    names += [f"card_payment_fee_{n}" for n in range(60)]
    (cli.folder / "many.csv").write_text("\n".join(["text", *(f"{n} {text}" for n in range(5))]))
    return {"cases": "many.csv", "text": "text", "options": names}


def test_many_options_are_all_in_view_searched_loosely_and_walked_by_arrows(cli, sit, page):
    page.goto(sit(**many_options(cli)).url)
    decided(page, 0)
    last = page.locator(".options button").last.bounding_box()
    assert last["y"] + last["height"] <= 800
    page.keyboard.type("lost card")
    assert page.inner_text(".marked").strip() == "lost_or_stolen_card"
    page.get_by_role("textbox").fill("zebra")
    page.get_by_text("No option matches").wait_for()
    page.get_by_role("textbox").fill("topup")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    decided(page, 1)
    assert page.inner_text("#last").startswith("Saved pending_top_up for")
    page.keyboard.press("Escape")
    page.keyboard.type("country")
    assert page.input_value("input") == "country"
    assert cli.value("SELECT list(label) FROM labels") == ["pending_top_up"]


def test_a_doubled_key_or_a_typed_word_changes_nothing_more(cli, sit, page):
    page.clock.install(time=0)
    page.clock.pause_at(10)
    page.goto(sit("study.toml").url)
    decided(page, 0)
    page.keyboard.press("1")
    decided(page, 1)
    page.clock.run_for(120)
    page.keyboard.press("1")
    page.keyboard.type("urgent country")
    page.clock.run_for(2000)
    let_a_wrong_request_land(page)
    assert cli.value("SELECT count(*) FROM _decisions") == 1


def test_half_a_case_outlives_a_reload_and_a_restart_in_the_same_tab(cli, label, page):
    (cli.folder / "study.toml").write_text("""
        cases = { file = "cases.csv", state = "text" }
        [questions]
        due = { kind = "field", type = "date", instructions = "Due?" }
        tags = { kind = "multi", instructions = "Tags?", options = ["red", "green", "blue"] }""")
    first = label("study.toml", "--run", "r")
    page.goto(first.url)
    decided(page, 0)
    page.keyboard.type("soon\n")
    page.get_by_role("alert").get_by_text("due:").wait_for()
    page.get_by_role("textbox").fill("2026-03-14")
    page.keyboard.press("Enter")
    page.get_by_text("2/2.").wait_for()
    page.reload()
    page.get_by_text("2/2.").wait_for()
    page.get_by_role("button", name="Stop for now").click()
    assert first.status.result(120) == 3
    page.goto(label("--run", "r", "--port", first.origin.rpartition(":")[2]).url)
    page.get_by_text("2/2.").wait_for()
    page.get_by_role("button", name="Undo").click()
    assert page.input_value("input") == "2026-03-14"
    page.keyboard.press("Enter")
    page.get_by_text("2/2.").wait_for()
    settle(page)
    page.keyboard.type("31\n")
    decided(page, 1)
    assert cli.value("SELECT list(answer ORDER BY question) FROM decisions") == [
        "2026-03-14",
        '["red","blue"]',
    ]


def test_undo_and_skip_act_once_and_leave_the_keys_to_the_case(cli, sit, page):
    (cli.folder / "new.csv").write_text("id,text\n1,a\n2,b\n3,c\n4,\n")
    person = sit(cases="new.csv", text="text", options=["red", "blue"], multi=True)
    for _ in range(3):
        person.post("/decide", answers={"label": "0"})
    page.goto(person.url)
    decided(page, 3)
    assert "follow no instruction" not in page.inner_text("footer")
    page.get_by_role("button", name="Undo").click()
    decided(page, 2)
    page.get_by_role("button", name="Undo").dispatch_event("click", {"detail": 2})
    let_a_wrong_request_land(page)
    decided(page, 2)
    page.keyboard.press("Space")
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    decided(page, 3)
    assert page.inner_text("#last").startswith("Saved red + blue for")
    page.keyboard.press("Alt+s")
    page.get_by_text("Only skipped cases are left").wait_for()
    for count in ("3 of 4 decided", "2 of 4 decided", "1 of 4 decided", "0 of 4 decided"):
        page.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'Z', ctrlKey: true}))")
        page.get_by_text(count, exact=True).wait_for()
        if page.get_by_text("This case has no text").is_visible():
            break
    else:
        pytest.fail("the empty case was not named")


def test_typed_values_are_shown_as_read_and_outlive_a_save_a_second_tab_and_an_undo(cli, sit, page):
    (cli.folder / "study.toml").write_text("""
        cases = { file = "cases.csv", state = "text" }
        arms.mine = { model = "jev", params = { reference_date = "2026-10-23" } }
        [questions]
        doors = { kind = "field", type = "time" }
        days = { kind = "field", type = "list", field_options = { items = "date" } }
        seat = { kind = "field", type = "enum", field_options = { values = ["e3", "e4"] } }""")
    person = sit("study.toml")
    other = page.context.new_page()
    for tab in (other, page):
        tab.goto(person.url)
        tab.get_by_text("today is Friday 23 October 2026").wait_for()
    page.keyboard.type("7.15 pm")
    page.get_by_text("Read as 19:15").wait_for()
    # The letters come while the save is under way.
    page.evaluate("""["Enter", ..."28 O"].forEach(key => document.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {key, bubbles: true})))""")
    page.get_by_text("2/3.").wait_for()
    other.bring_to_front()
    other.keyboard.type("8:00\n")
    other.get_by_text("out of date").wait_for()
    page.bring_to_front()
    page.keyboard.type("ct 2026, 4 Nov 2026")
    page.get_by_text("Read as [Wednesday 28 October 2026] [Wednesday 4 November 2026]").wait_for()
    settle(page)
    page.keyboard.press("Enter")
    page.get_by_text("3/3.").wait_for()
    settle(page)
    page.get_by_role("button", name="e4").click()
    decided(page, 1)
    answers = "SELECT list(answer ORDER BY question) FROM decisions"
    assert cli.value(answers) == ['["2026-10-28","2026-11-04"]', "19:15", "e4"]
    page.keyboard.press("Control+z")
    page.get_by_text("3/3.").wait_for()
    assert "e4" in page.inner_text("[aria-pressed=true]")
    for typed in ("2026-10-28, 2026-11-04", "19:15"):
        page.keyboard.press("Control+z")
        assert page.input_value("input") == typed


def test_a_hung_server_is_named(label_process, page):
    person = label_process("study.toml")
    page.goto(person.url)
    decided(page, 0)
    person.process.send_signal(signal.SIGSTOP)
    page.keyboard.press("1")
    page.get_by_text("Still saving").wait_for()
    person.process.send_signal(signal.SIGCONT)
    decided(page, 1)
    assert page.locator("#error").is_hidden()


def test_in_a_narrow_window_a_long_case_scrolls_by_key_and_the_next_starts_at_its_top(
    cli, sit, page
):
    (cli.folder / "long.csv").write_text(
        "\n".join(["text", *(f"{n} {'word ' * 3000}" for n in range(2))])
    )
    page.set_viewport_size({"width": 700, "height": 800})
    page.goto(sit(cases="long.csv", text="text", options=["a", "b"]).url)
    decided(page, 0)
    page.keyboard.press("PageDown")
    assert page.locator("#work").evaluate("panel => panel.scrollTop") > 0
    page.keyboard.press("1")
    decided(page, 1)
    assert page.locator("#work").evaluate("panel => panel.scrollTop") == 0
