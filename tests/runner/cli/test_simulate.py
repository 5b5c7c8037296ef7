import signal
import socket

import httpx
import pytest

from tests.runner.simulator.samples import BODIES, CLEF, HEADERS


def test_it_prints_the_variables_serves_them_and_stops_cleanly(cli):
    with cli.start("simulate", "--port", 0, "--time-scale", 2, "--latency", 0) as process:
        try:
            lines = [process.stdout.readline().removeprefix("export ") for _ in range(9)]
            variables = dict(line.strip().split("=") for line in lines)
            url = "{CLOUDFLARE_BASE_URL}/accounts/{CLOUDFLARE_ACCOUNT_ID}".format_map(variables)
            response = httpx.post(
                f"{url}/ai/run/@cf/cloudflare/clef", headers=HEADERS, json=BODIES[CLEF], timeout=60
            )
        finally:
            process.send_signal(signal.SIGTERM)
        assert "simulated answers" in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert variables["TYPESAFE_BASE_URL"].startswith("http://127.0.0.1:")
    assert response.json()["success"] is True
    assert response.headers["x-simulated"] == "2"


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["--faults", "5"], "--faults"),
        (["--time-scale", "nan"], "--time-scale"),
        (["--faults", "0.1", "--fault-kinds", "429,rest"], "did you mean 'reset'"),
        (["--fault-kinds", "429"], "add --faults"),
        (["--models-file", "none.toml"], "none.toml"),
    ],
)
def test_a_bad_option_gets_one_line(cli, arguments, mention):
    (line,) = cli("simulate", "--port", 0, *arguments, status=2).stderr.splitlines()
    assert mention in line


def test_a_port_in_use_names_the_fix(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("simulate", "--port", taken.getsockname()[1], status=2)
    assert "already in use" in result.stderr
    assert "--port 0" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("attempt", range(3))
def test_a_signal_stops_it_in_the_middle_of_requests(cli, number, attempt):
    request = b"GET /stats HTTP/1.1\r\nhost: simulator\r\n\r\n"
    with cli.start("simulate", "--port", 0) as process:
        try:
            port = int(process.stdout.readline().rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
                client.sendall(request)
                client.recv(1)
                client.sendall(request * 60)
                process.send_signal(number)
                errors = process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode == 0
    assert "Traceback" not in errors
