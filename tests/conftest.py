import os

import pytest

from tests.support import Cli

PROVIDER_PREFIXES = ("TYPESAFE_", "CLOUDFLARE_", "ANTHROPIC_", "OPENAI_", "CLAUDE", "RUNNER_")
OPT_IN_PREFIX = "RUNNER_TEST_"


def pytest_configure():
    """No test may see a real key, or reach a provider through a proxy."""
    for name in list(os.environ):
        if name.startswith(PROVIDER_PREFIXES) and not name.startswith(OPT_IN_PREFIX):
            del os.environ[name]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"
    # Tests already run in parallel, and idle BLAS threads spin.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture
def cli(tmp_path):
    """The real `runner` command, in a folder of its own."""
    return Cli(tmp_path)


@pytest.fixture
def anyio_backend():
    return "asyncio"
