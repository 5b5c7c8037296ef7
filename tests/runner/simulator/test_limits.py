import random

import orjson
import pytest

from runner.providers.catalog import load_catalog
from runner.simulator.faults import FAULT_KINDS
from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service
from runner.simulator.stats import BusiestMinute
from tests.runner.simulator.samples import BODIES, CHAT, CLEF, MESSAGES, SYSTEM_ONE, post, turn

MODELS = """
[small]
provider = "systemone"
id = "small-1"
base_url = "http://127.0.0.1:9"
path = "/api/decide"
rpm = 60
limit_group = "shared"

[large]
provider = "systemone"
id = "large-1"
base_url = "http://127.0.0.1:9"
rpm = 60
limit_group = "shared"
"""


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def timed(**options):
    clock = Clock()
    return Service(SimulatorOptions(**options), clock), clock


def statuses(service, clock, path, times, **changes):
    found = []
    for clock.now in times:
        found.append(post(service, path, **changes).status)
    return found


def stats(service, method="GET"):
    return orjson.loads(service.handle(method, "/stats", {}, b"").body)


@pytest.mark.parametrize("scale", [1, 30])
def test_a_model_admits_its_published_rate_times_the_time_scale(scale):
    service, clock = timed(time_scale=scale)
    rpm = load_catalog().get("clef").rpm
    minutes = 1 if scale == 1 else 5
    times = [at * 30 / rpm / scale for at in range(int(2 * rpm * minutes))]
    found = statuses(service, clock, CLEF, times)
    assert found.count(200) == pytest.approx(rpm * minutes, rel=0.06)
    assert set(found) == {200, 429}


def test_a_paced_client_is_not_limited_for_arriving_in_clumps():
    service, clock = timed(time_scale=1000, rpm=60)
    rng = random.Random(0)
    times = sorted((at / 1000 // 0.25) * 0.25 + rng.random() / 100 for at in range(1500))
    assert set(statuses(service, clock, CHAT, times)) == {200}


@pytest.mark.parametrize("path", [MESSAGES, CHAT])
def test_waiting_as_long_as_a_429_says_is_enough(path):
    service, clock = timed(time_scale=1, rpm=6)
    while (refused := post(service, path)).status == 200:
        pass
    wait_s = float(refused.headers["retry-after"])
    assert statuses(service, clock, path, [wait_s * 0.9, wait_s + 1e-6]) == [429, 200]


def test_input_tokens_are_limited_but_one_large_request_still_gets_through():
    service, clock = timed(time_scale=1, tpm=600)
    found = statuses(service, clock, SYSTEM_ONE, [0, 60, 600], state="word " * 4000)
    assert found == [200, 429, 200]


def test_output_tokens_are_limited():
    service, clock = timed(time_scale=1)
    for at in range(900):
        clock.now = at / 10
        response = post(service, MESSAGES, messages=turn(str(at)), output_config={"effort": "max"})
        if response.status != 200:
            break
    assert b"output tokens" in response.body
    assert response.headers["anthropic-ratelimit-output-tokens-remaining"] == "0"


def test_rpm_zero_lifts_every_limit():
    service, clock = timed(time_scale=1, rpm=0)
    assert set(statuses(service, clock, SYSTEM_ONE, [0] * 200, state="x" * 50_000)) == {200}


def test_a_users_models_are_served_at_their_path_and_share_their_groups_limit(tmp_path):
    (tmp_path / "models.toml").write_text(MODELS)
    service, _ = timed(time_scale=1, models_file=tmp_path / "models.toml", any_model=False)
    assert [post(service, "/api/decide", model="small-1").status for _ in range(2)] == [200, 200]
    assert post(service, SYSTEM_ONE, model="large-1").status == 429
    assert post(service, SYSTEM_ONE).status == 200
    assert stats(service)["groups"]["shared"]["requests"] == 3


def test_the_time_scale_divides_latency_and_a_fixed_latency_replaces_it(service):
    for path in BODIES:
        real_s = post(service, path).delay_s
        assert post(Service(SimulatorOptions(time_scale=40)), path).delay_s == pytest.approx(
            real_s / 40
        )
        assert post(Service(SimulatorOptions(time_scale=40, latency=100)), path).delay_s == 0.1


def test_faults_follow_the_seed_and_never_change_an_answer(service):
    def attempts(seed):
        faulty = Service(SimulatorOptions(rpm=0, faults=0.2, seed=seed))
        return [post(faulty, SYSTEM_ONE) for _ in range(500)]

    first = attempts(1)
    faults = [response.fault for response in first]
    assert faults == [response.fault for response in attempts(1)]
    assert faults != [response.fault for response in attempts(2)]
    assert set(faults) == {None, *FAULT_KINDS}
    assert faults.count(None) == pytest.approx(400, abs=30)
    assert {r.body for r in first if not r.fault} == {post(service, SYSTEM_ONE).body}


def test_stats_account_for_every_request_and_can_be_reset():
    service, clock = timed(time_scale=10, rpm=60, faults=0.3)
    found = statuses(service, clock, SYSTEM_ONE, [at / 20 for at in range(400)])
    post(service, SYSTEM_ONE, state=None)
    counted = stats(service, "DELETE")
    faults = sum(counted["faults"].values())
    assert (counted["requests"], counted["refused"]) == (401, 1)
    assert counted["answered"] + counted["rate_limited"] + faults == 400
    assert counted["rate_limited"] + counted["faults"]["429"] == found.count(429)
    (group,) = counted["groups"].values()
    assert group["peak_rpm"] == pytest.approx(120, abs=1)
    per_request = group["input_tokens"] / group["answered"]
    assert group["peak_input_tpm"] == group["peak_rpm"] * per_request
    assert stats(service)["requests"] == 0


def test_the_busiest_minute_equals_a_count_by_brute_force():
    rng = random.Random(3)
    events = sorted((rng.randrange(600), rng.randrange(50)) for _ in range(400))
    minute = BusiestMinute()
    for second, amount in events:
        minute.add(amount, second)
    assert minute.peak == max(
        sum(amount for second, amount in events if start <= second < start + 60)
        for start in range(600)
    )
