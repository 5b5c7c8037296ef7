"""A policy never harms the program that loads it: threads, forks, gunicorn and the exit."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.runner.service.shipped import by_word

both_transports = pytest.mark.parametrize("http", ["fast", "httpx"])


def run(script, folder, http):
    """Whatever it leaves open is reported on stderr."""
    start = f"""
import asyncio, gc, os, sys, threading, runner
def load(**options):
    return runner.load_policy({str(folder)!r}, http={http!r}, run="live", **options)
"""
    flags = [
        "-W",
        "error::ResourceWarning",
        "-W",
        "ignore::DeprecationWarning",
        "-X",
        "faulthandler",
    ]
    ran = subprocess.run(
        [sys.executable, *flags, "-c", start + script], capture_output=True, text=True, timeout=200
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout


@both_transports
def test_a_hundred_loads_from_changing_threads_leave_nothing_behind(cli, folder, mock, http):
    script = """
def blocking():
    with load() as policy:
        policy.decide("crash")
async def on_a_loop():
    async with load() as policy:
        await policy.decide("crash")
gc.disable()  # Nothing may wait for a collection to be closed.
for n in range(100):
    thread = threading.Thread(target=blocking if n % 2 else lambda: asyncio.run(on_a_loop()))
    thread.start()
    thread.join()
    if n in (9, 99):
        print(len(os.listdir("/dev/fd")), threading.active_count())
"""
    early, late = run(script, folder, http).splitlines()
    assert early == late
    assert cli.value("SELECT count(*) FROM decisions WHERE answer = 'technical'") == 100


@both_transports
def test_children_forked_under_load_decide_and_leave_the_parent_whole(cli, folder, mock, http):
    script = """
policy = load(deadline_s=60, retries=0).blocking()
stop, decided = threading.Event(), []
def busy():
    while not stop.is_set():
        decided.append(policy.decide("refund", id="same").answer)
        stop.wait(0.02)
threads = [threading.Thread(target=busy) for _ in range(4)]
for each in threads:
    each.start()
for n in range(6):
    if not (child := os.fork()):
        sys.exit(policy.decide("crash", id="same").answer != "technical")
    assert os.waitpid(child, 0)[1] == 0
stop.set()
for each in threads:
    each.join()
assert set(decided) == {"billing"}
print(len(decided))
"""
    decided = int(run(script, folder, http)) + 6
    assert len(mock.requests) == decided
    assert cli.value("SELECT [count(*), count(DISTINCT case_id)] FROM decisions") == [decided] * 2


def test_the_exit_waits_for_shadows_even_in_a_child_of_multiprocessing(
    cli, folder, mock, monkeypatch
):
    monkeypatch.setenv("TYPESAFE_BASE_URL", mock.url.replace("127.0.0.1", "localhost"))
    script = """
import multiprocessing
policy = load().blocking()
def shadows():
    for n in range(10):
        policy.shadow("crash", current="billing")
child = multiprocessing.get_context("fork").Process(target=shadows)
child.start()
child.join()
shadows()
"""
    mock.respond = lambda request: by_word(request, delay_s=0.2)
    run(script, folder, "auto")
    assert cli.value("SELECT count(*) FROM shadowed WHERE answer = 'technical'") == 20


@both_transports
def test_gunicorn_with_preload(cli, folder, mock, http):
    (cli.folder / "site_app.py").write_text(f"""
import runner
policy = runner.load_policy({str(folder)!r}, http={http!r}, run="live").blocking()
policy.decide("warm")

def app(environ, start_response):
    start_response("200 OK", [])
    return [policy.decide("crash").answer.encode()]
""")
    with socket.create_server(("127.0.0.1", 0)) as listening:
        options = ["--preload", "--workers", "2", "--threads", "2", "--no-control-socket"]
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        with (
            subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "gunicorn",
                    *options,
                    "-b",
                    f"fd://{listening.fileno()}",
                    "site_app:app",
                ],
                pass_fds=[listening.fileno()],
                stderr=subprocess.PIPE,
                text=True,
            ) as gunicorn,
            ThreadPoolExecutor(4) as pool,
        ):
            try:
                with httpx.Client(trust_env=False, timeout=60) as client:
                    answers = list(pool.map(lambda _: client.get(address).text, range(20)))
            finally:
                gunicorn.send_signal(signal.SIGTERM)
                said = gunicorn.communicate()[1]
    assert answers == ["technical"] * 20, said
    assert (gunicorn.returncode, "Traceback" in said) == (0, False), said
    assert cli.value("SELECT count(*) FROM decisions") == 21


def test_a_fork_waits_for_a_policy_that_is_loading_its_encoder_and_not_the_other_way_round():
    script = """
import time
from runner.service.process import UNFORKED
from policy.baselines.encoder import unload_encoders
has_begun, order = threading.Event(), []
def load_with_an_encoder():
    with UNFORKED:
        has_begun.set()
        time.sleep(0.1)
        unload_encoders()
        order.append("loaded")
threading.Thread(target=load_with_an_encoder).start()
has_begun.wait()
if not os.fork():
    print(*order, flush=True)
    os._exit(0)
os.wait()
"""
    assert run(script, "unused", "auto") == "loaded\n"
