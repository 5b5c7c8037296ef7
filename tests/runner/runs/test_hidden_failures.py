"""A model that only fails is noticed, whatever hides its failures, and passes no check."""

import pytest

from tests import mock as server

CASES = ("--cases", "cases.csv", "--text", "body", "--label", "team", "--rpm", 0)


@pytest.fixture
def mock(cli):
    rows = (f"refund {n},billing\ncrash {n},technical" for n in range(300))
    (cli.folder / "cases.csv").write_text("\n".join(["body,team", *rows]))
    with server.Mock() as started:
        cli.env = started.env
        started.respond = lambda request: server.refuse(400)
        yield started


@pytest.mark.parametrize("more", [(), ("--workers", 2)])
def test_a_dead_first_stage_stops_the_run(cli, mock, more):
    arms = ("--arms", "jev >= 0.9 else keywords", "--concurrency", 8)
    said = cli("eval", *CASES, *arms, *more, status=3)
    assert "jev looks broken" in said.stderr
    assert "No call to jev gave a usable answer" in said.stdout + said.stderr
    assert cli.value("SELECT count(*) FROM attempts") < 200


def test_runs_that_measured_nothing_pass_no_gate(cli, mock):
    for run in ("a", "b"):
        cli("eval", *CASES, "--arms", "jev", "--keep-going", "--run", run, status=None)
    assert "answered no case" in cli("compare", "a", "b", "--fail-on-regression", status=2).stderr


def test_a_gain_that_failures_explain_says_so(cli, mock):
    def half_refused(request):
        return server.refuse(400) if "refund 1" in str(request.json) else server.answer(request)

    for run, mock.respond in (("a", half_refused), ("b", server.answer)):
        cli("eval", *CASES, "--arms", "jev", "--keep-going", "--run", run)
    said = cli("compare", "a", "b")
    assert "better, perhaps by failures" in said.stdout
    assert "no answer for 111 cases in a and 0 in b" in said.stdout + said.stderr
