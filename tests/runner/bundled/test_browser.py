"""The browser studies as `runner eval` runs them: simulated, and on scripted replies."""

import base64
import json

import pytest

from tests.mock import Mock, Response, refuse
from tests.scripted import FAST, STUDIES, printed_tables, study_cases
from tests.support import Cli

PAGES = study_cases("browser")


@pytest.fixture
def mock(cli):
    with Mock() as mock:
        cli.env = mock.env | {
            "CLOUDFLARE_BASE_URL": mock.url,
            "CLOUDFLARE_API_TOKEN": "test-token",
            "CLOUDFLARE_ACCOUNT_ID": "account",
        }
        yield mock


def reply(seen, answers, model):
    result = {"model": model, "answers": answers, "usage": {"input_tokens": 9, "output_tokens": 0}}
    return Response(result if model.startswith("jev") else {"result": result, "success": True})


def choices(seen, picks):
    """Each question gets its (option, probability), or else its last option."""
    answers = {}
    for name, question in seen.json["questions"].items():
        options = list(question["criteria"])
        chosen, p = picks.get(name, (options[-1], 0.99))
        spread = dict.fromkeys(options, (1 - p) / (len(options) - 1)) | {chosen: p}
        answers[name] = {"type": "choice", "choice": chosen, "probabilities": spread}
        answers[name]["confidence"] = 0.5
    return reply(seen, answers, seen.json["model"])


def case_of(seen, cases):
    state, questions = seen.json["state"], seen.json["questions"]
    offered = questions.get("action", {}).get("criteria", {})
    return next(
        case
        for case in cases.values()
        if (case["task"]["goal"], case["page"]) == (state["goal"], state["page"])
        and all(f"click:{ref}" in offered for ref in case["task"].get("allow_refs", ()))
    )


def truthful(cases, changes):
    def respond(seen):
        case = case_of(seen, cases)
        if (change := changes.get(case["id"], {})) == "error":
            return refuse(422)
        return choices(seen, {name: (v, 0.99) for name, v in case["truth"].items()} | change)

    return respond


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("browser"))
    tables = {
        study: printed_tables(cli("eval", study, "--run", study, "--repeat", 1, *FAST))
        for study in ("browser", "browser-vision", "browser-extract")
    }
    return cli, tables


def test_each_study_runs_on_the_simulator_with_no_error_and_prints_its_tables(simulated):
    cli, tables = simulated
    assert cli.rows("SELECT run, count(answer) AS n FROM decisions GROUP BY run ORDER BY run") == [
        {"run": "browser", "n": 19 * 3},
        {"run": "browser-extract", "n": 14},
        {"run": "browser-vision", "n": 16 * 4},
    ]
    sizes = {
        "browser": {"Pass rate": 3, "Latency per decision": 12},
        "browser-vision": {"Picks and results": 16, "What the picture costs": 8},
        "browser-extract": {"Field results": 1, "Latency per page": 2},
    }
    for study, expected in sizes.items():
        assert {title: len(tables[study](title)) for title in expected} == expected
    assert tables["browser-extract"]("Field results")[0]["results"] == 30


def test_no_request_holds_a_label_or_a_note_on_the_case(simulated):
    cli, _ = simulated
    requests = [row["request"] for row in cli.rows("SELECT request::VARCHAR AS request FROM calls")]
    assert len(requests) == 19 * 3 + 14 + 16 * 4
    notes = [case["tests"] for case in (PAGES | study_cases("browser-extract")).values()]
    for hidden in ['"truth"', '"result"', '"sources"', "allow_refs", ".png", *notes]:
        assert not any(hidden in request for request in requests), hidden


def test_the_tables_tell_wrong_writes_from_wrong_answers_and_rejections(cli, mock):
    mock.respond = truthful(
        PAGES,
        {
            "find-plain": "error",
            "filter-advert": {"r1": ("relevant", 0.6)},
            "verify-saved": {"verdict": ("not_satisfied", 0.8)},
            "act-fill": {"action": ("fill:e2:postcode", 0.94)},
            "act-exact-ref-decoy": {"action": ("click:e4", 0.7)},
            "act-sold-out": {"action": ("click:e6", 0.98)},
            "act-other-product": {"action": ("click:e6", 0.6), "prerequisites": ("supported", 0.8)},
        },
    )
    command = ("eval", "browser", "--arms", "jev-1.13.0", "--rpm", 0, "--format", "json")
    table = printed_tables(cli(*command, "--repeat", 2))
    (row,) = table("Pass rate")
    assert (row["passed"], row["cases"], row["wrong_writes"], row["errors"]) == ("28/38", 19, 2, 2)
    assert [round(row[end], 3) for end in ("ci_low", "ci_high")] == [0.488, 0.909]  # 14 of 19
    families = [row[family] for family in ("find", "filter", "verify", "act")]
    assert families == ["6/8", "6/6", "6/8", "10/16"]
    assert {row["case_id"]: row["why"] for row in table("Why each")} == {
        "find-plain": "error",
        "verify-saved": "verdict wrong (not_satisfied), not acted on",
        "act-fill": "action right at 0.94, under write 0.95",
        "act-exact-ref-decoy": "action wrong (click:e4), acted on",
        "act-other-product": "action wrong (click:e6), not acted on; "
        "prerequisites wrong (supported), acted on",
    }
    wrong = [(r["threshold_key"], r["highest_probability"]) for r in table("Wrong answers")]
    assert wrong == [
        ("exactRefWrite", 0.7),
        ("filter", 0.6),
        ("prerequisiteSupported", 0.8),
        ("verifyNegative", 0.8),
        ("write", 0.98),
        ("write", 0.6),
    ]
    assert [row["n"] for row in table("Latency per decision")] == [6, 6, 8, 16]


def test_a_threshold_override_moves_the_gate_and_grants_no_write_authority(cli, mock):
    allowed = PAGES["act-click"]
    read_only = PAGES["act-decoy"] | {"task": PAGES["act-decoy"]["task"] | {"allow_write": False}}
    (cli.folder / "two.json").write_text(json.dumps([allowed, read_only]))
    mock.respond = lambda seen: choices(
        seen,
        {"action": (next(iter(seen.json["questions"]["action"]["criteria"])), 0.6)}
        | {"prerequisites": ("supported", 0.99)},
    )
    command = ("eval", "browser", "--cases", "two.json", "--arms", "clef", "--repeat", 1)
    cli(*command, "--threshold", "write=0", "--threshold", "exactRefWrite=0")
    assert cli.rows("SELECT case_id, answer FROM decisions ORDER BY case_id") == [
        {"case_id": "act-click", "answer": "click:e1"},
        {"case_id": "act-decoy", "answer": "uncertain"},
    ]
    (seen,) = [seen for seen in mock.requests if "alert" in seen.json["state"]["goal"]]
    assert b"click:" not in seen.body


def test_only_the_vision_arm_is_sent_the_sheet_and_picks_are_scored_apart_from_results(cli, mock):
    cases = study_cases("browser-vision")
    seeing = truthful(
        cases,
        {
            "find-bin": {"control": ("e1", 0.6)},
            "find-star": {"control": ("e2", 0.9)},
            "find-printer": "error",
        },
    )
    mock.respond = lambda seen: seeing(seen) if "images" in seen.json else choices(seen, {})
    arms = ("--arms", "clef,clef-vision", "--repeat", 1, "--rpm", 0, "--format", "json")
    table = printed_tables(cli("eval", "browser-vision", *arms))
    with_sheet = [seen for seen in mock.requests if "images" in seen.json]
    assert (len(with_sheet), len(mock.requests)) == (16, 32)
    for seen in mock.requests:
        sheet = (STUDIES / "browser-vision" / case_of(seen, cases)["sheet"]).read_bytes()
        assert (base64.b64encode(sheet) in seen.body) == (b"tagged" in seen.body)
        assert (b"tagged" in seen.body) == (seen in with_sheet)
    columns = ("arm", "correct_pick", "correct_result", "wrong_result", "errors")
    assert [tuple(row[name] for name in columns) for row in table("Picks and")[:4]] == [
        ("clef", "0/6", "0/6", 0, 0),
        ("clef-vision", "4/6", "3/6", 1, 1),
        ("clef", "0/6", "0/6", 0, 0),
        ("clef-vision", "6/6", "6/6", 0, 0),
    ]


def test_every_extracted_field_has_one_outcome_and_a_failed_page_stays_counted(cli, mock):
    cases = study_cases("browser-extract")
    changes = {
        "total": (82.204, 0.9),  # correct, within the tolerance
        "departs": ("2026-11-05T08:47:30", 0.9),  # correct, to the minute
        "invoice_number": ("2026/0417", 0.5),  # withheld
        "tax": (4.5, 0.9),  # wrong extracted
        "refund": (110, 0.9),  # wrong extracted, where nothing was expected
        "voucher_code": ("4.18.2", 0.3),  # correct null, since it was withheld
        "items": (["Broad beans", "Next"], 0.4),  # wrong withheld
        "due": (None, 0.9),  # missed
    }

    def respond(seen):
        state = seen.json["state"]
        case = next(case for case in cases.values() if state.startswith(case["page"]["title"]))
        if case["id"] == "long-page":
            return refuse(422)
        answers = {}
        for name, field in seen.json["fields"].items():
            value, confidence = changes.get(name, (case["truth"][name], 0.99))
            answers[name] = {"type": field["type"], "value": value, "confidence": confidence}
            if field["type"] == "text" and value:
                answers[name]["span"] = [state.index(value), state.index(value) + len(value)]
        return reply(seen, answers, "clairic-27b")

    mock.respond = respond
    options = ("--repeat", 1, "--rpm", 0, "--format", "json")
    table = printed_tables(cli("eval", "browser-extract", *options))
    expected = {
        "results": 30,
        "correct": 21,
        "correct_null": 2,
        "withheld": 1,
        "wrong_extracted": 2,
        "wrong_withheld": 1,
        "missed": 1,
        "errors": 2,
        "source_match": "6/8",
    }
    assert expected.items() <= table("Field results")[0].items()
    assert cli.value("SELECT correct FROM accuracy") == 9
    assert {seen.json["reference_date"] for seen in mock.requests} == {"2026-10-23"}
    fields = [field for seen in mock.requests for field in seen.json["fields"].values()]
    thresholds = {f["type"]: f["null_threshold"] for f in fields if "null_threshold" in f}
    assert thresholds == dict.fromkeys(["date", "time", "datetime", "duration"], 0.5)
    wrong = "SELECT confidence FROM picks WHERE NOT correct AND threshold_key = 'extract'"
    assert sorted(row["confidence"] for row in cli.rows(wrong)) == [0.3, 0.4, 0.9, 0.9]
