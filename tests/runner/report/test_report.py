"""What a report holds, and the command that writes it."""

import base64
import gzip
import json
import re
import signal
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from markupsafe import escape

import runner
from runner.api.reports import assemble
from runner.report import html, markdown, samples
from runner.report.source import StoreQueries
from runner.runs.records import imported_run
from tests.mock import Mock, Response, answer
from tests.support import Cli, wait_until


def exhibits(report):
    sections = [section for chapter in report.chapters for section in chapter.sections]
    return {exhibit.title: exhibit for section in sections for exhibit in section.exhibits}


def chapter_of(cli, run=None):
    """Both renderings must also succeed."""
    report = assemble(cli.store.folder, [run] if run else [])
    assert escape(report.chapters[0].findings[0].claim) in html.render(report)
    assert markdown.render(report)
    return report.chapters[0]


def unpacked(entry):
    return json.loads(gzip.decompress(base64.b64decode(entry["packed"])))


@pytest.mark.parametrize("run", ["games", "marked'up"])
def test_every_query_shown_runs_with_no_parameters(runs, report_of, run):
    shown = exhibits(report_of(run).report).values()
    queries = {exhibit.sql for exhibit in shown if exhibit.sql and not exhibit.is_command}
    assert len(queries) > 12
    with runs.store.database() as database:
        assert all(database.rows(sql) for sql in queries)


def test_a_studys_own_table_has_sql_that_runs_in_runner_sql(runs, report_of):
    report = report_of("marked'up").report
    own = exhibits(report)["Own <u>table</u>"]
    [row] = json.loads(runs("sql", own.sql, "--format", "json").stdout)
    assert row["kept"] == "$run"
    assert [list(cells) for cells in own.table.rows] == [list(row.values())]
    assert any("The table 'Broken' failed" in line for line in report.chapters[0].warnings)


def test_a_studys_finding_names_the_better_arm_and_the_verdict(report_of):
    [chapter] = report_of("marked'up").report.chapters
    opening, accuracy, verdict = chapter.findings
    assert '"<b>rules</b>" can replace jev' in opening.claim.replace("'", "")
    assert accuracy.claim == "<b>rules</b> was right more often than jev."
    assert "jev was right on 35% of 20 cases" in accuracy.evidence
    assert verdict.claim == "<b>rules</b> met every limit."
    assert chapter.problems[0].startswith("jev failed on 1 of 20 decisions, which count as wrong.")
    assert "jev did no better than always answering" in " ".join(chapter.warnings)
    assert chapter.next_steps


def test_the_page_says_what_each_arm_is_and_has_no_table_twice(report_of):
    [chapter] = report_of("marked'up").report.chapters
    shown = [each for section in chapter.sections for each in section.exhibits]
    [arms] = (each.table for each in shown if each.title.startswith("The arms"))
    assert arms.rows[0] == ["jev", "The <em>fast</em> one.", "jev (a fast decision model)"]
    assert len({each.title for each in shown}) == len(shown)
    assert not re.search(r"per 100\b|/100\b", report_of("marked'up").text)


def test_the_confusion_matrix_keeps_errors_in_a_column(report_of):
    matrix = exhibits(report_of("marked'up").report)["Confusion: jev"].table
    assert matrix.columns == ["label", "billing", "<i>technical</i>", "(error)"]
    assert matrix.rows == [["billing", 7, 0, 1], ["<i>technical</i>", 12, 0, 0]]


def test_markup_stays_text_in_markdown(report_of, planted):
    rendered = MarkdownIt("commonmark").enable("table").render(report_of("marked'up").text)
    assert set(re.findall(r"<(\w+)", rendered)) <= {
        *("h1", "h2", "h3", "p", "strong", "ul", "li", "details", "summary", "pre", "code"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    assert rendered.count("<h1>") == 1
    assert "<p># Not a heading</p>" in rendered
    assert planted.markup.replace("<", "&lt;").replace(">", "&gt;") + "</td>" in rendered


def test_simulated_markdown_says_so_first_and_over_every_table(report_of):
    lines = report_of("games").text.splitlines()
    assert lines[0].startswith("> **Simulated.")
    titles = [line for line in lines if line.startswith("### ")]
    assert len(titles) > 8
    assert all(title.endswith("(simulated)") for title in titles)


def test_no_text_of_a_sensitive_study_is_in_its_report(report_of, planted):
    def everything(run):
        made = report_of(run)
        cases = made.report.chapters[0].sections[0].browser.data["cases"]
        return made.path.read_text() + made.text + json.dumps([unpacked(case) for case in cases])

    assert planted.secret in everything("marked'up")
    assert planted.secret not in everything("private")


def test_the_command_to_repeat_a_run_does_not_resume_it(report_of):
    assert report_of("marked'up").report.chapters[0].sections[-1].command == (
        "runner eval study.toml"
    )


def test_past_the_limit_a_seeded_sample_of_games_covers_every_match(runs):
    room = replace(samples.USUAL, games=2)
    with runs.store.database() as database:
        first, again = (
            samples.games(StoreQueries(database, {"run": "games"}), room) for _ in range(2)
        )
    assert first == again
    assert [game["match"] for game in first.data["games"]] == ["jev-atomic:greedy", "router:greedy"]
    assert "holds 2 of the 4 games" in first.note


@pytest.mark.parametrize(("page_bytes", "read_bytes"), [(5000, 10**7), (10**7, 3000)])
def test_a_sample_of_cases_keeps_within_its_bytes(runs, page_bytes, read_bytes):
    room = replace(samples.USUAL, page_bytes=page_bytes, read_bytes=read_bytes)
    with runs.store.database() as database:
        [plan] = database.rows("FROM _study_plans WHERE run = $run", run="marked'up")
        source = StoreQueries(database, {"run": plan["run"], "study": plan["study"]})
        found = samples.cases(source, plan, room)
    cases = found.data["cases"]
    assert 1 < len(cases) < 20
    assert sum(len(case["packed"]) for case in cases) < page_bytes
    assert {bool(case["missedBy"]) for case in cases} == {True}
    assert f"holds {len(cases)} of the 20 cases" in found.note


def test_a_live_and_then_interrupted_run_says_that_it_is_unfinished(cli):
    with Mock() as mock:
        mock.respond = lambda request: answer(request, delay_s=600)
        arguments = ("games", "--pairing", "basic:greedy", "--games", 2, "--timeout", 600)
        with cli.start(*arguments, env=mock.env) as process:
            try:
                wait_until(lambda: mock.requests)
                live = chapter_of(cli)
                process.send_signal(signal.SIGINT)
                mock.closing.set()
                process.communicate(timeout=120)
            finally:
                process.kill()
    assert live.findings[0].claim == "No game of basic:greedy has finished."
    assert live.problems[0].startswith("The run is still going, with 0 of 2 done.")
    assert chapter_of(cli).problems[0].startswith("The run was interrupted")


def test_imported_answers_that_differ_by_little_are_not_ranked(cli):
    rows = [
        f"{n},{arm},{'xy'[n < wrong]},x" for n in range(30) for arm, wrong in (("a", 2), ("b", 5))
    ]
    (cli.folder / "answers.csv").write_text("\n".join(["case_id,arm,answer,label", *rows]))
    cli("import", "results", "answers.csv")
    chapter = chapter_of(cli)
    [accuracy] = chapter.findings
    assert chapter.warnings[1].startswith("There is no verdict: ")
    assert "--replace" in chapter.warnings[1]
    assert accuracy.claim == "This run cannot tell whether a or b is more accurate."
    assert "$" not in accuracy.evidence
    assert "imported" in chapter.warnings[0]
    with imported_run(cli.store, "empty", total=0):
        pass
    assert chapter_of(cli, "empty").findings[0].claim == "This run has no results."


def test_the_command_writes_the_newest_run_as_a_page_and_markdown_to_stdout(runs):
    said, page = runs("report").stdout, runs.folder / "report-private.html"
    assert said.startswith("Wrote report-private.html")
    assert said.endswith("It holds the text of no case.\n")
    assert page.read_text().lstrip().startswith("<!doctype html>")
    assert page.stat().st_mode & 0o777 != 0o600
    printed = Cli(runs.folder)("report", "games", "--format", "markdown").stdout
    assert printed.startswith("> **Simulated.")
    runs("report", "games", "games", "--output", "new/games.MD")
    assert (runs.folder / "new" / "games.MD").read_text().count("# Run games") == 1


def test_bad_input_gets_one_line_and_overwrites_nothing(runs):
    assert "games" in runs("report", "game", status=2).stderr
    before = (runs.folder / "cases.csv").read_bytes()
    assert ".html or .md" in runs("report", "--output", "cases.csv", status=2).stderr
    assert (runs.folder / "cases.csv").read_bytes() == before
    assert "cannot write" in runs("report", "games", "-o", "cases.csv/a.md", status=2).stderr


def test_a_rating_that_sets_the_scale_shows_no_interval(report_of):
    ratings = exhibits(report_of("games").report)["Ratings"].table
    spans = {row[0]: row[ratings.columns.index("95% interval")].text for row in ratings.rows}
    assert spans["greedy"] == "fixed"
    assert " to " in spans["router"]


def test_markdown_has_the_busiest_second_since_it_has_no_chart_of_it(runs, report_of):
    made = report_of("marked'up")
    table = exhibits(made.report)["Requests against the limit"].table
    [row] = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    assert row["requests"] == 20
    assert 1 <= row["in the busiest second"] <= 20
    assert "in the busiest second" in made.text


def test_players_that_no_games_link_each_get_a_chart_and_no_table_is_only_names(cli):
    (cli.folder / "p.py").write_text("async def bad(*args):\n    return 'z9'\n")
    pairings = ("random:greedy", "checklist:search", "p.py:bad:greedy")
    cli("games", "--games", 2, *(f"--pairing={pairing}" for pairing in pairings))
    shown = {each.title: each for each in chapter_of(cli).sections[0].exhibits}
    drawn = [shown[f"Strength against time, pool {pool}"].chart.series for pool in (1, 2)]
    assert [{each.name for each in series} for series in drawn] == [
        {"checklist", "search"},
        {"greedy", "random"},
    ]
    corners = shown["Corners taken when there was the choice"].table
    assert all(row[-1].value is not None for row in corners.rows)


def test_mixed_versions_and_cases_that_share_a_group_are_mentioned(cli):
    rows = [f"{n},text {n},{'xy'[n % 2]},{n // 2}" for n in range(6)]
    (cli.folder / "cases.csv").write_text("\n".join(["id,body,team,thread", *rows]))
    (cli.folder / "study.toml").write_text("""
        [cases]
        file = "cases.csv"
        state = "body"
        group = "thread"
        [questions.team]
        instructions = "Which team?"
        label = "team"
        options = { x = "X.", y = "Y." }
        [arms.jev]
        model = "jev-latest"
    """)
    with Mock() as mock:
        mock.respond = lambda request: Response(
            answer(request).body | {"model": "v1" if b"text 1" in request.body else "v2"}
        )
        cli("eval", "study.toml", env=mock.env)
    chapter = chapter_of(cli)
    said = " ".join([*chapter.warnings, *chapter.sections[0].notes])
    assert "jev-latest answered as v1 and v2, so its results mix versions." in said
    assert "allow for the cases of a group being alike" in said


def test_a_threshold_scored_on_the_cases_that_chose_it_is_warned_of(cli):
    rows = [f"{n},{'xy'[n < 20]},x,{0.3 if n < 20 else 0.9}" for n in range(200)]
    (cli.folder / "a.csv").write_text("\n".join(["case_id,answer,label,confidence", *rows]))
    cli("import", "results", "a.csv", "--run", "a")
    cli("calibrate", "a", "--max-error", 0.2, "--choose-on", "all", "--score-on", "all")
    chapter = chapter_of(cli)
    assert "A threshold for a was chosen afterwards" in " ".join(chapter.warnings)


def imported(cli, header, rows):
    (cli.folder / "a.csv").write_text("\n".join([header, *rows]))
    cli("import", "results", "a.csv", "--run", "a")
    return chapter_of(cli)


def test_a_lead_that_failures_could_explain_says_so_itself(cli):
    rows = [f"{n},keywords,{'xy'[n % 2] if n > 2 else 'z'},{'xy'[n % 2]}" for n in range(100)]
    rows += [f"{n},jev,{'xy'[n % 2] if n < 47 else ''},{'xy'[n % 2]}" for n in range(100)]
    chapter = imported(cli, "case_id,arm,answer,label", rows)
    [lead] = (each for each in chapter.findings if "more often" in each.claim)
    assert lead.claim.endswith("but the failures of jev could explain it.")
    assert "right on 47 of the 47 that it answered" in lead.evidence
    assert not chapter.findings[0].claim.startswith("Yes")


def test_one_lucky_case_does_not_rank_first(cli):
    rows = ["0,few,x,x", *(f"{n},many,{'xy'[n % 2 or n == 30]},{'xy'[n % 2]}" for n in range(32))]
    chapter = imported(cli, "case_id,arm,answer,label", rows)
    assert "too few of them shared to rank" in chapter.findings[-1].claim
    assert chapter.findings[-1].evidence.startswith("many was right")


def test_the_curve_proposes_no_threshold_and_each_arm_has_its_confusions(cli):
    rows = [
        f"{n},{arm},c{(n if n % step else n + 1) % 20},c{n % 20},{0.9 if n % step else 0.3}"
        for n in range(600)
        for arm, step in (("good", 7), ("poor", 2))
    ]
    section = imported(cli, "case_id,arm,answer,label,confidence", rows).sections[0]
    shown = {each.title: each for each in section.exhibits}
    chart = shown["Coverage against error"].chart
    assert (len(chart.series), chart.level) == (2, None)
    assert {"Commonest confusions: good", "Commonest confusions: poor"} <= shown.keys()
    cases = section.browser.data["cases"]
    assert len([case for case in cases if "good" in case["missedBy"]]) == 86


def test_a_simulated_run_that_asked_no_model_does_not_say_that_a_simulator_answered(cli):
    said = cli("games", "--pairing", "random:greedy", "--games", 2, "--simulate").stdout
    assert "asked no model" in said
    assert "asked no model" in assemble(cli.store.folder, []).notice


def test_writing_a_report_says_how_many_case_texts_it_holds(runs, report_of, tmp_path):
    written = runner.open_run("marked'up", store=runs.store.folder).report(tmp_path / "report.html")
    assert (written.case_texts, report_of("private").report.case_texts) == (20, 0)
    assert str(written).endswith("It holds the text of 20 cases.")
    assert written.path.stat().st_mode & 0o777 == 0o600


def test_the_rows_sent_to_review_count_as_case_text(tmp_path):
    def unsure(case):
        return runner.Decision("x", review="unsure")

    rows = [{"body": f"private note {word}"} for word in ("one", "two")]
    store = tmp_path / "results"
    runner.apply(
        cases=rows, text="body", options=["x", "y"], arms=[unsure], store=store, progress=False
    )
    written = runner.open_store(store).report(tmp_path / "report.md")
    assert "private note two" in written.text
    assert (written.case_texts, written.path.stat().st_mode & 0o777) == (2, 0o600)
