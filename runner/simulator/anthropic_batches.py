"""Anthropic's Message Batches: /v1/messages/batches."""

import re
import time
from typing import Annotated, Any

import msgspec
import orjson

from runner.simulator.anthropic import anthropic_error
from runner.simulator.batches import DAY_S, Batches, SimulatedBatch, SimulatedResult
from runner.simulator.wire import IncomingRequest

PATH = re.compile(r"/v1/messages/batches(?:/(?P<id>[^/]+)(?:/(?P<action>cancel|results))?)?$")
_API = "anthropic"
_MAX_PAGE = 1000


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    custom_id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    params: dict[str, Any]


class _InlineBatchBody(msgspec.Struct, forbid_unknown_fields=True):
    requests: Annotated[list[_Request], msgspec.Meta(min_length=1, max_length=100_000)]


def handle(batches: Batches, method: str, incoming: IncomingRequest) -> bytes | dict[str, Any]:
    """The body of a 200."""
    found = PATH.search(incoming.path)
    assert found is not None
    if found["id"] is None:
        return _create(batches, incoming) if method == "POST" else _list(batches, incoming)
    batch = batches.find(_API, found["id"])
    if batch is None:
        raise anthropic_error(incoming, 404, "not_found_error", "No such batch.")
    match method, found["action"]:
        case "GET", "results":
            if batch.ended_at is None:
                raise ValueError("The batch has not ended.")
            if batch.is_gone:
                raise anthropic_error(incoming, 404, "not_found_error", "The results have expired.")
            return b"".join(orjson.dumps(_line(each)) + b"\n" for each in batches.results(batch))
        case "POST", "cancel":
            batches.cancel(batch)
        case "DELETE", None:
            if batch.ended_at is None:
                raise ValueError("A batch can be deleted only once it has ended.")
            batches.delete(batch, "batch")
            return {"id": batch.id, "type": "message_batch_deleted"}
        case "GET", None:
            pass
        case _:
            raise anthropic_error(incoming, 405, "invalid_request_error", "Method Not Allowed")
    return _shown(batch, incoming)


def _create(batches: Batches, incoming: IncomingRequest) -> dict[str, Any]:
    requests = msgspec.json.decode(incoming.body, type=_InlineBatchBody).requests
    if len({request.custom_id for request in requests}) < len(requests):
        raise ValueError("requests: each custom_id must be unique")
    if not batches.has_room(_API, len(requests)):
        raise anthropic_error(incoming, 429, "rate_limit_error", "Too many requests are queued.")
    pairs = [(request.custom_id, request.params) for request in requests]
    return _shown(batches.create(_API, "msgbatch_", pairs, {}), incoming)


def _list(batches: Batches, incoming: IncomingRequest) -> dict[str, Any]:
    limit = int(incoming.query.get("limit", 20))
    if not 1 <= limit <= _MAX_PAGE:
        raise ValueError(f"limit: it must be from 1 to {_MAX_PAGE}")
    page, has_more = batches.page(_API, incoming.query.get("after_id"), limit)
    return {
        "data": [_shown(batch, incoming) for batch in page],
        "has_more": has_more,
        "first_id": page[0].id if page else None,
        "last_id": page[-1].id if page else None,
    }


def _shown(batch: SimulatedBatch, incoming: IncomingRequest) -> dict[str, Any]:
    """As at Anthropic, the counts show no progress before the end."""
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    results_url = None
    if batch.ended_at is None:
        status = "in_progress" if batch.cancelled_at is None else "canceling"
        counts["processing"] = batch.total
    else:
        status = "ended"
        counts |= batch.counts
        origin = f"http://{incoming.headers.get('host')}"
        results_url = f"{origin}/v1/messages/batches/{batch.id}/results"
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": status,
        "request_counts": counts,
        "created_at": _time(batch.created_at),
        "expires_at": _time(batch.created_at + DAY_S),
        "ended_at": _time(batch.ended_at),
        "cancel_initiated_at": _time(batch.cancelled_at),
        "archived_at": None,
        "results_url": results_url,
    }


def _time(unix_s: float | None) -> str | None:
    return None if unix_s is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_s))


def _line(result: SimulatedResult) -> dict[str, Any]:
    outcome: dict[str, Any] = {"type": result.fate}
    if result.fate == "succeeded":
        result.body["usage"]["service_tier"] = "batch"
        outcome["message"] = result.body
    elif result.fate == "errored":
        outcome["error"] = result.body
    return {"custom_id": result.custom_id, "result": outcome}
