"""usage: with_inspect.py URL CASES CONCURRENCY"""

import sys

import inspect_ai
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate

url, cases, concurrency = sys.argv[1], sys.argv[2], int(sys.argv[3])
dataset = csv_dataset(cases, FieldSpec(input="text", target="label", id="id"))
[log] = inspect_ai.eval(
    inspect_ai.Task(dataset=dataset, solver=generate(), scorer=match()),
    model="openai-api/local/benchmark",
    model_base_url=f"{url}/v1",
    model_args={"api_key": "benchmark"},
    max_connections=concurrency,
    max_samples=concurrency,
    max_retries=0,
    display="none",
    log_dir="logs",
    log_realtime=False,
    log_buffer=1000,
    ctl_server=False,
)
assert log.status == "success", log.error
assert log.results.completed_samples == len(dataset)
