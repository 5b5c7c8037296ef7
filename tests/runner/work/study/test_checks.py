"""What is settled or refused before any call."""

import json
import pickle

import pytest

from runner import UserError
from runner.runs.run import Run
from runner.runs.settings import LaunchOptions, Settings

QUICK = {"cases": "cases.csv", "text": "body", "label": "team", "arms": "mock"}
CLEAN = "id,body,team\n007,Refund me,billing\n1.10,It crashed,technical\n7 ,Two bills,billing\n"


def stored_cases(work):
    return [work.case_rows.of(record) for record in work.cases]


def labels(work):
    return [[each.label for each in row.labels] for row in stored_cases(work)]


def test_headers_and_labels_in_another_case_give_the_clean_result(bench):
    bench.write("cases.csv", CLEAN)
    clean = bench.load(**QUICK)
    messy = (
        "\ufeffTickets for March\r\n\r\n ID ; Body ;TEAM \r\n007;Refund me; BILLING\r\n;;\r\n"
        "1.10;It crashed;technical \r\n7 ;Two bills;billing\r\n"
    )
    (bench.folder / "cases.csv").write_bytes(messy.encode())
    work = bench.load(**QUICK)
    assert work.plan.cases.questions["team"].options == ("billing", "technical")
    assert labels(work) == labels(clean) == [["billing"], ["technical"], ["billing"]]
    assert [record.id for record in work.cases] == ["007", "1.10", "7 "]
    assert work.plan.arms[0].worded == clean.plan.arms[0].worded


def test_cases_with_no_id_are_numbered_past_empty_rows(bench):
    bench.write("cases.csv", "body,team\na,x\n\n\nb,y\n")
    assert [record.id for record in bench.load(**QUICK).cases] == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN + "007,Again,billing\n", {}, r"duplicate ids: '007' in rows 2, 5"),
        (CLEAN + ",No id,billing\n", {}, "row 5 has no id"),
        (CLEAN + "9,x,biling\n", {"options": ["billing", "technical"]}, "'biling' in row 5"),
        ("id,body,team\n", {}, "has no cases"),
        ("id,body,team\n1,a,x\n2,b,X\n", {}, "only the label 'x'"),
        (CLEAN, {"text": "Team"}, "holds the right answers"),
        (CLEAN, {"label": "tema"}, "no column 'tema'"),
        (CLEAN, {"arms": "keyword"}, "did you mean 'keywords'"),
        (CLEAN, {"review": "oos"}, "unknown label 'oos'"),
        (CLEAN, {"thresholds": {"mok": 0.5}}, "did you mean 'mock'"),
        ("body,team\n" + "".join(f"a,{n}\n" for n in range(5001)), {}, "is it the label column"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_cases_are_refused_with_the_row_or_the_fix(bench, text, options, message):
    bench.write("cases.csv", text)
    with pytest.raises(UserError, match=message):
        bench.load(**QUICK | options)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("[arms.mock]\ntreshold = 0.5", "did you mean 'threshold'"),
        ("[arms.a]\nlike = 'b'\n[arms.b]\nlike = 'a'", "like each other"),
        ("[arms.mock]\nstate = ['body', 'team']", "holds the right answers"),
        ("[arms.mock]\nquestions.team.options = ['a', 'b']", "keep the names of the options"),
        ("[arms.mock]\n[[limits]]\nmeasure = 'accuracy'\nmin = 90", "write 5% as 0.05"),
        ("[arms.mock]\n[[limits]]\nmeasure = 'accuracy'\nmin = 0.9\nslice = 'x'", "unknown slice"),
        ("[arms.mock]\n[gate]\nblock_patterns = ['(']", "not a regular expression"),
        ("[arms.mock]\n[splits]\ndev = 0.5\ntest = 0.2", "must sum to 1"),
        (
            "[questions.urgent]\nkind = 'noul'\ninstructions = '?'\n[arms.mock]\nthreshold = 0.8",
            "one threshold cannot serve choice and noul",
        ),
    ],
)
def test_a_faulty_study_file_is_refused(bench, rest, message):
    bench.write("cases.csv", CLEAN)
    bench.study(rest)
    with pytest.raises(UserError, match=message):
        bench.load()


def test_each_kind_of_label_is_stored_in_the_form_of_its_answers(bench):
    rows = [
        {"body": "a", "urgent": True, "size": "Large", "stars": 1, "move": ["d3", "c4"]},
        {"body": "b", "urgent": "N", "size": 0, "stars": "3.0", "move": None},
    ]
    bench.write("cases.csv", "\n".join(map(json.dumps, rows)))
    questions = """
        [questions]
        urgent = { kind = "noul", instructions = "?", label = "urgent" }
        size = { kind = "score", instructions = "?", levels = ["small", "large"], label = "size" }
        stars = { kind = "score", instructions = "?", levels = ["1", "2", "3"], label = "stars" }
        move = { open = true, label = "move" }
    """
    bench.study("[arms.mock]\nonly = ['urgent']", questions=questions)
    work = bench.load()
    assert labels(work) == [["yes", "1", "0", "d3"], ["no", "0", "2"]]
    assert stored_cases(work)[0].labels[3].also == ["c4"]


def test_drawn_splits_keep_groups_together_and_survive_new_cases(bench):
    def splits(count):
        rows = "".join(f"{n},text {n},billing,g{n // 3}\n" for n in range(count))
        bench.write("cases.csv", f"id,body,team,thread\n{rows}")
        return [record.stratum.split for record in bench.load(split="all").cases]

    bench.study(
        "[splits]\ntrain = 0.5\ndev = 0.2\ntest = 0.3\n[arms.mock]", cases="group = 'thread'"
    )
    drawn = splits(900)
    assert all(len(set(drawn[start : start + 3])) == 1 for start in range(0, 900, 3))
    assert drawn.count("train") == pytest.approx(450, abs=75)
    assert drawn.count("dev") == pytest.approx(180, abs=60)
    assert splits(1200)[:900] == drawn


def test_a_group_in_two_splits_is_refused(bench):
    bench.write("cases.csv", "body,team,split,thread\na,billing,Dev,g\nb,billing,test,g\n")
    bench.study("[arms.mock]", cases="group = 'thread'\nsplit = 'split'")
    with pytest.raises(UserError, match="row 3: thread 'g' is in both the dev and the test"):
        bench.load()


def test_a_baseline_never_learns_from_the_cases_that_it_is_scored_on(bench):
    bench.write("cases.csv", CLEAN)
    with pytest.raises(UserError, match="every training case is also"):
        bench.load(**QUICK | {"arms": "keywords", "train": "cases.csv"}).check({}, simulated=True)
    bench.write("train.csv", "body,team\nREFUND ME,billing\nmoney,billing\nbug,technical\n")
    work = bench.load(**QUICK | {"arms": "keywords", "train": "train.csv"})
    work.check({}, simulated=True)
    assert work.plan.notes == [
        "keywords learnt from 2 training cases, leaving out 1 that are also among those scored."
    ]


def test_a_classifier_with_no_training_cases_is_refused(bench):
    bench.write("cases.csv", CLEAN)
    with pytest.raises(UserError, match="arm classifier: it needs training cases"):
        bench.load(**QUICK | {"arms": "classifier"}).check({}, simulated=True)


def test_a_large_file_is_streamed_and_may_not_change_meanwhile(bench, monkeypatch):
    monkeypatch.setattr("specs.cases.case_set._KEPT_BYTES", 4 * 2**20)
    rows = "".join(f"{n},{'word ' * 4000},{'ab'[n % 2]}\n" for n in range(250))
    bench.write("cases.csv", f"id,body,team\n{rows}")
    cases = bench.load(**QUICK).cases
    assert next(cases).id == "0"
    with (bench.folder / "cases.csv").open("a") as file:
        file.write("x,more,a\n")
    with pytest.raises(UserError, match="changed during the run"):
        list(cases)


def test_tasks_and_items_can_be_sent_to_a_worker(bench):
    bench.write("cases.csv", CLEAN)
    bench.write("arms.py", "def first(case):\n    return 'billing'\n")
    bench.study("[arms.mock]\n[arms.keywords]\n[arms.own]\nfunction = 'arms.py:first'")
    work = bench.load()
    lanes = work.lanes(Run("run", "study", [work], Settings(simulate=True), LaunchOptions()))
    copies = [pickle.loads(pickle.dumps((lane.task, next(lane.items)))) for lane in lanes]
    assert [(task.arm.name, item.case.state) for task, item in copies] == [
        (arm, "Refund me") for arm in ("mock", "keywords", "own")
    ]
