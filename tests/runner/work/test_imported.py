import json

import pytest
from click.testing import CliRunner

from db.store import Store
from runner.cli import cli
from specs.errors import UserError
from tests.support import shared_data

TOP = "case_id,arm,answer,label"


@pytest.fixture
def bring(tmp_path, monkeypatch):
    """Import some files, in this process, and give what was printed."""
    monkeypatch.chdir(tmp_path)

    def bring(files, *options):
        files = files if isinstance(files, dict) else {"answers.csv": files}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        arguments = ["import", "results", *files, *options]
        return (
            CliRunner().invoke(cli, arguments, catch_exceptions=False, standalone_mode=False).output
        )

    return bring


@pytest.fixture
def query(tmp_path):
    def query(sql):
        with Store(tmp_path / "results", create=False).database() as database:
            return database.execute(sql).fetchall()

    return query


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_recorded_claims_give_their_published_figures(cli, query):
    folder = shared_data("recorded-claims-42")
    renames = ["answer=predicted", "cost_usd=charged_usd", "slice=tier"]
    printed = cli(
        *("import", "results", folder / "jev.jsonl", folder / "gpt-5.4.jsonl"),
        *(part for rename in renames for part in ("--column", rename)),
    ).stdout
    assert printed.count("85.7%") == 2
    assert "list price of jev" in printed
    assert query("SELECT arm, correct, n FROM accuracy ORDER BY arm") == [
        ("gpt-5.4", 36, 42),
        ("jev", 36, 42),
    ]
    assert query(
        "SELECT \"precision\", recall FROM label_scores WHERE label = 'unsupported' ORDER BY arm"
    ) == [(17 / 21, 17 / 19), (15 / 17, 15 / 19)]
    assert query(
        "SELECT count(*) FILTER (correct), count(*) FROM decisions GROUP BY arm, slices"
        " ORDER BY arm, slices"
    ) == [(12, 18), (24, 24), (14, 18), (22, 24)]
    published = [(1.01, 0.001289), (0.23, 0.000025)]
    assert published == query(
        "SELECT round(avg(time_ms) / 1000, 2), round(avg(cost_usd), 6) FROM decisions"
        " GROUP BY arm ORDER BY arm"
    )
    assert published == query(
        "SELECT round(mean_ms / 1000, 2), round(cost_usd / attempts, 6)"
        " FROM latency JOIN costs USING (run, model) ORDER BY model DESC"
    )


def test_recorded_minimal_pairs_keep_the_returned_answer_and_both_measures(bring, query):
    renames = ["case_id=item_id", "arm=system", "answer=pred", "label=gold", "probabilities=probs"]
    path = shared_data("recorded-minimal-pairs-74", "responses.jsonl")
    bring({}, str(path), *(f"--column={rename}" for rename in renames))
    assert query(
        "SELECT arm, count(*) FILTER (correct), sum(input_tokens),"
        " count(*) FILTER (confidence >= 0.95), count(*) FILTER (probability >= 0.95)"
        " FROM decisions GROUP BY arm ORDER BY arm"
    ) == [
        ("clef", 74, 16984, 55, 71),
        ("clef-flash", 74, 16984, 45, 63),
        ("jev", 73, 30082, 71, 71),
    ]


def test_an_empty_answer_is_an_error_that_stays_in_the_denominator(bring, query):
    answers = ["a,"] * 80 + ["b,"] * 10 + [",Timed out"] * 9 + [","]
    rows = (f"{number},a,{answer}\n" for number, answer in enumerate(answers))
    bring("id,label,answer,error\n" + "".join(rows), "--arm", "mine")
    assert query("SELECT arm, n, correct, errors, accuracy FROM accuracy") == [
        ("mine", 100, 80, 10, 0.8)
    ]
    assert query(
        "SELECT reason, count(*), count(time_ms), count(cost_usd) FROM decisions"
        " GROUP BY ALL ORDER BY 2"
    ) == [("error", 1, 0, 0), ("timeout", 9, 0, 0), (None, 90, 0, 0)]


def test_a_spreadsheet_of_another_locale_gives_the_same_values(bring, query):
    bring(
        "March results\n"
        "Case ID;Arm;Answer;Label;Confidence;Latency (s);Cost USD;Input tokens\n"
        "007;Jev; BILLING ;Billing;93,1%;0,25;0,000025;1.200\n"
        "7;jev ;billing;billing ;1,000;1,250;N/A;\n"
        "1e5;Jev;Billing;Billing;;300 ms;2,5E-05;12\n"
    )
    assert query(
        "SELECT case_id, arm, answer, correct, confidence, time_ms, cost_usd, input_tokens"
        " FROM decisions ORDER BY case_id"
    ) == [
        ("007", "Jev", "Billing", True, 0.931, 250, 0.000025, 1200),
        ("1e5", "Jev", "Billing", True, None, 300, 0.000025, 12),
        ("7", "Jev", "Billing", True, 1, 1250, None, None),
    ]


def test_repeats_count_as_cases_and_missing_rows_are_named(bring, query):
    repeated = [f"{case},a,x,x,{repeat}\n" for case in range(3) for repeat in range(2)]
    printed = bring(f"{TOP},repeat\n" + "".join(repeated) + "0,b,x,x,\n1,b,z,x,\n")
    assert query("SELECT arm, n, cases FROM accuracy ORDER BY arm") == [("a", 6, 3), ("b", 2, 2)]
    assert query("SELECT DISTINCT repeat FROM decisions ORDER BY 1") == [(1,), (2,)]
    assert query("SELECT arm, repeats FROM study_arms ORDER BY arm") == [("a", 2), ("b", 1)]
    assert "b has rows for 2 of the 3 cases" in printed
    assert "No case has these answers as its label: 'z'" in printed


def test_questions_label_sets_and_splits_stay_apart_and_one_call_is_charged_once(bring, query):
    bring(
        "id,split,question,kind,label_set,answer,label,p_yes,cost_usd\n"
        "1,dev,team,,first,a,a,,0.5\n1,Development,team,,second,a,b,,0.5\n"
        "1,dev,urgent,noul,first,FALSE,no,0.2,0.5\n2,test,team,,first,a,b,,0.25\n"
    )
    assert query("SELECT question, label_set, split, correct, n FROM accuracy ORDER BY ALL") == [
        ("team", "first", "dev", 1, 1),
        ("team", "first", "test", 0, 1),
        ("team", "second", "dev", 0, 1),
        ("urgent", "first", "dev", 1, 1),
    ]
    assert query("SELECT answer, probability FROM decisions WHERE kind = 'noul'") == [("no", 0.8)]
    assert query("SELECT cost_usd FROM costs") == [(0.75,)]


def test_tokens_are_priced_by_the_named_model_and_otherwise_unknown(bring, query, tmp_path):
    (tmp_path / "models.toml").write_text(
        '[mine]\nprovider = "openai"\nid = "m"\nprice = { input = 3, output = 15 }\n'
    )
    row = {"id": 1, "answer": "a", "label": ["b", "a"], "probabilities": {"A": 0.7, "b": 0.3}}
    row["usage"] = {"prompt_tokens": 1000, "completion_tokens": 100}
    printed = bring({"x.jsonl": lines(row), "y.jsonl": lines(row)}, "--model", "x=mine")
    assert query("SELECT arm, correct, probability, cost_usd FROM decisions ORDER BY arm") == [
        ("x", True, 0.7, 0.0045),
        ("y", True, 0.7, None),
    ]
    assert "calls of y is unknown" in printed


def test_a_review_label_gives_the_out_of_scope_miss_rate(bring, query):
    bring(f"{TOP}\n1,a,oos,oos\n2,a,x,oos\n3,a,x,x\n", "--review", "OOS")
    assert query("SELECT reason FROM decisions WHERE outcome = 'review'") == [("review_chosen",)]
    assert query("SELECT DISTINCT out_of_scope_miss_rate FROM sheet") == [(0.5,)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            f"{TOP}\n1,a,x,x\n1,a,y,x",
            [],
            "row 3: 'a' already answered case '1' in answers.csv row 2",
        ),
        (f"{TOP}\n1,a,x,x\n1,b,x,y", [], "row 3: case '1' has the label 'y', but 'x' in .* row 2"),
        (f"{TOP},split\n1,a,x,x,dev\n1,b,x,x,test", [], "has the split 'test', but 'dev'"),
        (f"{TOP},label_set\n1,a,x,x,p\n1,a,y,x,q", [], "answered case '1' differently"),
        (f"{TOP}\n,a,x,x\n,a,x,x\n2,,x,x", [], "row 2 and 1 more: case_id is empty.*row 4: arm"),
        (f"{TOP},confidence\n1,a,x,x,93", [], "row 2: confidence '93' is over 1"),
        (f'{TOP},latency_ms\n1,a,x,x,"1,250"', [], "could be 1250 or 1.250"),
        (f"{TOP},latency\n1,a,x,x,2", [], "latency has no unit"),
        (f"{TOP},cost_usd\n1,a,x,x,-1", [], "cost_usd '-1' is negative"),
        (f"{TOP},probabilities\n1,a,x,x,0.5", [], "not a JSON object"),
        (f"{TOP},simulated\n1,a,x,x,true", [], "it is simulated"),
        (TOP, [], "no rows"),
        ("id,predicted,label\n1,x,x", [], "--column answer=NAME"),
        ("id,predicted,label\n1,x,x", ["--column=predicted=answer"], "write answer=predicted"),
        (f"{TOP}\n1,a,x,x", ["--column=confidence=conf"], "has no column 'conf'"),
        (f"{TOP}\n1,a,x,x", ["--arm=b"], "name their own arms"),
        (f"{TOP}\n1,a,x,x", ["--model=jevv"], "did you mean 'jev'"),
        (f"{TOP}\n1,a,x,x", ["--model=b=jev"], "unknown --model arm 'b'"),
        (f"{TOP}\n1,a,x,x", ["--review=y"], "unknown --review label 'y'"),
    ],
)
def test_a_fault_is_named_before_anything_is_stored(bring, tmp_path, text, options, message):
    with pytest.raises(UserError, match=message):
        bring(text, *options)
    assert not (tmp_path / "results").exists()
