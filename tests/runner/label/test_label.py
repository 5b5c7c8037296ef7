import signal

import psutil
import pytest

HOUR_MS = 3_600_000


def test_answers_survive_a_kill_and_the_next_start_goes_on_from_there(cli, label, label_process):
    first = label_process("study.toml", "--run", "mine", "--hourly-rate", 12)
    seen = [first.decide_rightly(HOUR_MS)]
    first.process.kill()
    first.end(-signal.SIGKILL)
    assert cli.rows("SELECT correct, person_ms, cost_usd, by_person FROM decisions") == [
        {"correct": True, "person_ms": HOUR_MS, "cost_usd": 12, "by_person": True}
    ]

    second = label("--run", "mine")
    seen += [second.decide_rightly(HOUR_MS / 2), second.decide_rightly(HOUR_MS / 2)]
    assert len(set(seen)) == 3
    assert "100.0%" in second.stop(0).stdout
    assert cli.value("SELECT sum(cost_usd) FROM decisions") == 24
    assert cli.value("SELECT label FROM decisions WHERE reason = 'review_chosen'") == "other"
    assert cli.rows("SELECT status, done, simulated FROM runs") == [
        {"status": "done", "done": 3, "simulated": False}
    ]


def test_an_undo_withdraws_the_answer_and_no_time_is_lost_to_it_or_to_a_stop(
    cli, label, label_process
):
    first = label_process("study.toml", "--run", "mine")
    undone = first.decide_rightly(1000)
    first.post("/undo", 200)
    assert first.view()["case"]["state"] == undone
    assert cli.value("SELECT count(*) FROM _standing_decisions") == 0
    first.post("/time", 30)
    first.process.send_signal(signal.SIGINT)
    stopped = first.end(130)
    assert stopped.stdout == ""
    assert "Go on with: runner label desk --run mine" in stopped.stderr
    assert "runner label" in cli("resume", "mine", status=2).stderr

    second = label("desk", "--run", "mine")
    assert second.decide_rightly(4) == undone
    second.decide_rightly(5)
    second.stop(3)
    assert cli.rows("SELECT time_ms, cost_usd FROM decisions ORDER BY decided_at") == [
        {"time_ms": 1034, "cost_usd": None},
        {"time_ms": 205, "cost_usd": None},
    ]

    label("--run", "mine", "--hourly-rate", 3600).stop(3)
    assert cli.value("SELECT sum(cost_usd) FROM decisions") == pytest.approx(1.239)


def test_a_person_joins_a_simulated_run_marked_and_leaves_its_plan_alone(cli, label):
    models = ("eval", "study.toml", "--run", "both", "--arms", "keywords,jev", "--simulate")
    cli(*models, "--repeat", 2)
    person = label("study.toml", "--run", "latest", "--hourly-rate", 10)
    assert "simulated" in person.said
    assert "simulated" in person.view()["notice"]
    for _ in range(3):
        person.decide_rightly(1000)
    printed = person.stop(0).stdout
    assert "person is a real person, and the other arms are simulated." in printed
    assert "not attempted" not in printed
    pair = (
        "SELECT both_right, only_b FROM comparisons WHERE (arm_a, arm_b) = ('keywords', 'person')"
    )
    assert cli.rows(pair) == [{"both_right": 2, "only_b": 1}]
    assert cli.value("SELECT repeats FROM _study_plans") == 2
    assert cli.value("SELECT count(*) FROM cases") == 3

    refused = cli("label", "--run", "both", "--arm", "keywords", status=2)
    assert "not a person" in refused.stderr
    (cli.folder / "policy.txt").write_text("Another policy.")
    assert "other policy text" in cli("label", "--run", "both", status=2).stderr


def test_models_can_follow_a_person_into_their_run_but_simulated_ones_cannot(cli, label):
    person = label("study.toml", "--run", "mine")
    person.decide_rightly()
    person.stop(3)
    refused = cli("eval", "study.toml", "--run", "mine", "--simulate", status=2)
    assert "not simulated" in refused.stderr
    cli("eval", "study.toml", "--run", "mine")
    counts = cli.rows("SELECT arm, n FROM accuracy ORDER BY arm")
    assert counts == [{"arm": "keywords", "n": 3}, {"arm": "person", "n": 1}]
    assert label("--run", "mine").view()["done"] == 1


def test_the_server_takes_only_well_formed_requests_from_its_own_page(cli, label_process):
    person = label_process("study.toml")
    client = person.client
    listening = psutil.Process(person.process.pid).net_connections()
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    assert "secret" not in client.get("/view").text

    good = {"turn": 0, "active_ms": 1, "answers": {"team": "0"}}
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Host": "elsewhere.example"},
        {"Authorization": "Bearer wrong"},
        {"Authorization": ""},
    ):
        assert client.post("/decide", json=good, headers=headers).status_code == 403
        assert client.get("/view", headers=headers).status_code == 403
    for change, status in (
        ({"turn": 1}, 409),
        ({"active_ms": -1}, 400),
        ({"answers": {"team": "7"}}, 422),
        ({"answers": {}}, 422),
    ):
        assert client.post("/decide", json=good | change).status_code == status
    assert client.post("/decide", content=b"\xff{").status_code == 400
    assert client.get("/decide").status_code == client.get("/cases.csv").status_code == 404
    assert person.post("/undo").status_code == 422
    assert cli.value("SELECT count(*) FROM _decisions") == 0

    own = {"Origin": person.origin}
    assert client.post("/decide", json=good, headers=own).status_code == 200
    assert client.post("/decide", json=good, headers=own).status_code == 409
    assert cli.value("SELECT count(*) FROM _decisions") == 1


def test_a_sensitive_study_is_redacted_on_the_page_and_keeps_its_text_out_of_the_store(cli, label):
    (cli.folder / "cases.csv").write_text("text,city\nCard 4242 in Kyoto,Kyoto\n")
    (cli.folder / "study.toml").write_text(
        '[cases]\nfile = "cases.csv"\nstate = "text"\n'
        '[questions.city]\nkind = "field"\ntype = "text"\nlabel = "city"\n'
        '[data]\nsensitive = true\nredact = [{ pattern = "4242" }]\n'
    )
    person = label("study.toml")
    assert person.view()["case"]["state"] == "Card [redacted] in Kyoto"
    person.post("/decide", answers={"city": " Kyoto"})
    assert cli.value("SELECT correct FROM decisions") is True
    stored = b"".join(path.read_bytes() for path in cli.store.data_folder.glob("*/*"))
    assert b"Kyoto" not in stored


def test_a_test_split_that_is_not_frozen_stays_closed(cli, label):
    (cli.folder / "cases.csv").write_text("text,team,split\na,billing,dev\nb,other,test\n")
    study = (cli.folder / "study.toml").read_text().replace("[cases]", '[cases]\nsplit = "split"')
    (cli.folder / "study.toml").write_text(study + '[[limits]]\nmeasure = "accuracy"\nmin = 0.5\n')
    assert "frozen" in cli("label", "study.toml", "--split", "test", status=2).stderr
    assert label("study.toml").view()["total"] == 1
