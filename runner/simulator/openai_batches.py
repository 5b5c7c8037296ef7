"""OpenAI's Batch API: /v1/files and /v1/batches, for chat completions."""

import re
import secrets
from pathlib import Path
from typing import Any, Literal

import msgspec
import orjson

from runner.simulator.batches import DAY_S, Batches, SimulatedBatch, SimulatedResult, result_files
from runner.simulator.openai import openai_error
from runner.simulator.wire import IncomingRequest, form_parts

PATH = re.compile(
    r"/v1/(?P<kind>files|batches)(?:/(?P<id>[A-Za-z0-9_-]+)(?:/(?P<action>cancel|content))?)?$"
)
_API = "openai"
_MAX_PAGE = 100
_MAX_REQUESTS = 50_000
_RESULT_FILE = re.compile(r"file-(?P<which>output|errors)-(?P<batch>.+)")


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    custom_id: str
    method: Literal["POST"]
    url: Literal["/v1/chat/completions"]
    body: dict[str, Any]


class _FileBatchBody(msgspec.Struct, forbid_unknown_fields=True):
    input_file_id: str
    endpoint: Literal["/v1/chat/completions"]
    completion_window: Literal["24h"]
    metadata: dict[str, str] | None = None
    output_expires_after: Any = None


def handle(batches: Batches, method: str, incoming: IncomingRequest) -> bytes | dict[str, Any]:
    """The body of a 200."""
    found = PATH.search(incoming.path)
    assert found is not None
    match method, found["kind"], found["id"], found["action"]:
        case "POST", "files", None, None:
            return _upload(batches, incoming)
        case "GET", "files", None, None:
            files = [_shown_upload(path) for path in batches.uploads()]
            return {"object": "list", "data": files, "has_more": False}
        case "GET", "files", str(file_id), "content":
            return _content(batches, file_id)
        case "DELETE", "files", str(file_id), None:
            _delete(batches, file_id)
            return {"id": file_id, "object": "file", "deleted": True}
        case "POST", "batches", None, None:
            return _create(batches, msgspec.json.decode(incoming.body, type=_FileBatchBody))
        case "GET", "batches", None, None:
            return _list(batches, incoming)
        case "GET", "batches", str(batch_id), None:
            return _shown(_find(batches, batch_id))
        case "POST", "batches", str(batch_id), "cancel":
            batch = _find(batches, batch_id)
            if batch.ended_at is not None:
                raise openai_error(409, "A batch that has ended cannot be cancelled.")
            batches.cancel(batch)
            return _shown(batch)
    raise openai_error(405, "Method Not Allowed")


def _find(batches: Batches, batch_id: str) -> SimulatedBatch:
    batch = batches.find(_API, batch_id)
    if batch is None:
        raise openai_error(404, "No such batch.")
    return batch


def _upload(batches: Batches, incoming: IncomingRequest) -> dict[str, Any]:
    parts = form_parts(incoming.headers.get("content-type", ""), incoming.body)
    if "file" not in parts or "purpose" not in parts:
        raise ValueError("A form with file and purpose is required.")
    if parts["purpose"].get_payload(decode=True) != b"batch":
        raise ValueError("The simulator takes only files whose purpose is batch.")
    file_id, content = f"file-{secrets.token_hex(12)}", parts["file"].get_payload(decode=True)
    (path := batches.folder / f"{file_id}.upload").write_bytes(content)
    path.with_suffix(".name").write_text(parts["file"].get_filename() or "", encoding="utf-8")
    return _shown_upload(path)


def _shown_upload(path: Path) -> dict[str, Any]:
    name = path.with_suffix(".name")
    return {
        "id": path.stem,
        "object": "file",
        "bytes": path.stat().st_size,
        "created_at": int(path.stat().st_mtime),
        "filename": name.read_text(encoding="utf-8") if name.exists() else "",
        "purpose": "batch",
        "status": "processed",
    }


def _content(batches: Batches, file_id: str) -> bytes:
    if not (found := _RESULT_FILE.fullmatch(file_id)):
        return _uploaded(batches, file_id).read_bytes()
    batch = _with_results(batches, found)
    fates = result_files(batch)[found["which"]]
    results = (each for each in batches.results(batch) if each.fate in fates)
    return b"".join(orjson.dumps(_line(each)) + b"\n" for each in results)


def _delete(batches: Batches, file_id: str) -> None:
    if found := _RESULT_FILE.fullmatch(file_id):
        batches.delete(_with_results(batches, found), found["which"])
    else:
        _uploaded(batches, file_id).unlink()


def _uploaded(batches: Batches, file_id: str) -> Path:
    path = batches.folder / f"{file_id}.upload"
    if not re.fullmatch(r"file-\w+", file_id) or not path.exists():
        raise openai_error(404, "No such file.")
    return path


def _with_results(batches: Batches, file: re.Match[str]) -> SimulatedBatch:
    batch, which = _find(batches, file["batch"]), file["which"]
    if batch.is_gone or which in batch.deleted or which not in result_files(batch):
        raise openai_error(404, "No such file.")
    return batch


def _create(batches: Batches, body: _FileBatchBody) -> dict[str, Any]:
    """A faulty file is accepted, and then its batch fails."""
    details: dict[str, Any] = msgspec.to_builtins(body)
    del details["output_expires_after"]
    if batches.faults.strikes("late-file"):
        raise ValueError(f"Cannot find file {body.input_file_id}.")
    try:
        lines = _read_lines(_content(batches, body.input_file_id))
    except ValueError as error:
        lines, details["errors"] = [], _errors("invalid_request", str(error))
    if not batches.has_room(_API, len(lines)):
        lines, details["errors"] = [], _errors("token_limit_exceeded", "The queue is full.")
    pairs = [(line.custom_id, line.body) for line in lines]
    return _shown(batches.create(_API, "batch_", pairs, details)) | {"status": "validating"}


def _errors(code: str, message: str) -> dict[str, Any]:
    reason = {"code": code, "message": message, "param": None, "line": None}
    return {"object": "list", "data": [reason]}


def _read_lines(content: bytes) -> list[_Line]:
    lines = msgspec.json.Decoder(_Line).decode_lines(content)
    if not 1 <= len(lines) <= _MAX_REQUESTS:
        raise ValueError(f"A batch takes 1 to {_MAX_REQUESTS} requests.")
    if len({line.custom_id for line in lines}) < len(lines):
        raise ValueError("Each custom_id must be unique.")
    if len({str(line.body.get("model")) for line in lines}) > 1:
        raise ValueError("A batch takes requests for one model.")
    return lines


def _list(batches: Batches, incoming: IncomingRequest) -> dict[str, Any]:
    limit = int(incoming.query.get("limit", 20))
    if not 1 <= limit <= _MAX_PAGE:
        raise ValueError(f"limit must be from 1 to {_MAX_PAGE}.")
    page, has_more = batches.page(_API, incoming.query.get("after"), limit)
    return {"object": "list", "data": [_shown(batch) for batch in page], "has_more": has_more}


def _shown(batch: SimulatedBatch) -> dict[str, Any]:
    completed = batch.counts.get("succeeded", 0)
    failed = batch.counts.get("errored", 0) + batch.counts.get("expired", 0)
    return {
        "id": batch.id,
        "object": "batch",
        "status": _status(batch),
        "created_at": int(batch.created_at),
        "expires_at": int(batch.created_at) + DAY_S,
        "output_file_id": f"file-output-{batch.id}" if completed else None,
        "error_file_id": f"file-errors-{batch.id}" if failed else None,
        "request_counts": {"total": batch.total, "completed": completed, "failed": failed},
        "errors": None,
        **batch.details,
    }


def _status(batch: SimulatedBatch) -> str:
    if "errors" in batch.details:
        return "failed"
    if batch.cancelled_at is not None:
        return "cancelling" if batch.ended_at is None else "cancelled"
    if batch.ended_at is None:
        return "in_progress"
    return "expired" if "expired" in batch.counts else "completed"


def _line(result: SimulatedResult) -> dict[str, Any]:
    line = {"id": f"batch_req_{result.custom_id}", "custom_id": result.custom_id}
    if result.fate == "expired":
        error = {"code": "batch_expired", "message": "The request was not run in time."}
        return {**line, "response": None, "error": error}
    if not result.status:
        return {**line, "response": None, "error": result.body}
    response = {"status_code": result.status, "request_id": "req_simulated", "body": result.body}
    return {**line, "response": response, "error": None}
