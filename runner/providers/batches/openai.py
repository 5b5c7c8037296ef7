"""OpenAI's Batch API: a file of requests in, and files of results out."""

import re
import time
from datetime import datetime
from itertools import starmap
from typing import Any

import orjson

from runner.providers.base import Reply
from runner.providers.batches.base import (
    QUEUE_FULL,
    BatchApi,
    BatchError,
    BatchSearch,
    Lines,
    RemoteBatch,
    url_under,
)
from runner.providers.decoding import mapping, text, tokens
from runner.providers.failures import Failure

_ENDPOINT = "/v1/chat/completions"
_TAG = "decision_runner_batch"
_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RAN = ("batch_expired", "batch_cancelled")
_PASSING_CODES = re.compile("server|internal|timeout|timed_out|rate_limit|overload|unavailable")
_RESULT_FILES = ("output_file_id", "error_file_id")
_FILE_APPEARS_WITHIN_S = 120.0
"""A batch can be refused for a file that does exist, just after its upload."""


class OpenAIBatches(BatchApi):
    page_size = 100
    page_cursor = "after"
    _uploaded_at = 0.0

    def url(self, *parts: str) -> str:
        return url_under(self.provider.endpoint.base_url, "batches", *parts)

    def _file_url(self, *parts: str) -> str:
        return url_under(self.provider.endpoint.base_url, "files", *parts)

    def upload(self, name: str, lines: Lines) -> str:
        file = (f"{name}.jsonl", b"".join(starmap(_written, lines.items())), "application/jsonl")
        try:
            uploaded = self.request(
                "POST", self._file_url(), data={"purpose": "batch"}, files={"file": file}
            )
        except BatchError as error:
            error.may_have_acted = False  # A file alone costs nothing.
            raise
        self._uploaded_at = time.monotonic()
        return str(uploaded["id"])

    def create(self, name: str, lines: Lines, upload: str | None) -> RemoteBatch:
        order = {
            "input_file_id": upload,
            "endpoint": _ENDPOINT,
            "completion_window": "24h",
            "metadata": {_TAG: name},
        }
        try:
            return self.read_batch(self.request("POST", self.url(), json=order))
        except BatchError as error:
            is_new = time.monotonic() - self._uploaded_at < _FILE_APPEARS_WITHIN_S
            if is_new and error.status in (400, 404) and re.search(r"(?i)\bfile\b", str(error)):
                error.passing = True
            raise

    def search(
        self, name: str, requests: int, submitted_at: datetime, known_ids: set[str]
    ) -> BatchSearch:
        """The list's order is not promised, so all of it is read."""
        for each in self.listed(self.url()):
            if mapping(each.get("metadata")).get(_TAG) == name:
                return BatchSearch(self.read_batch(each), is_conclusive=True)
        return BatchSearch(None, is_conclusive=True)

    def read_result(self, line: dict[str, Any]) -> Reply | None:
        response, error = mapping(line.get("response")), mapping(line.get("error"))
        if status := tokens(response.get("status_code")):
            headers = {"x-request-id": asked} if (asked := text(response.get("request_id"))) else {}
            return Reply(status, headers, orjson.dumps(response.get("body")))
        code = text(error.get("code")) or "server_error"
        if code in _NEVER_RAN:
            return None
        status = 500 if _PASSING_CODES.search(code) else 400
        return Reply(status, {}, orjson.dumps({"error": error}))

    def delete(
        self, name: str, batch_id: str | None, upload: str | None, *, may_have_strays: bool
    ) -> None:
        """A batch itself cannot be deleted, and holds no text: that is in its files."""
        batch = self.poll(batch_id) if batch_id else None
        for file in filter(None, dict.fromkeys([upload, *(batch.files if batch else ())])):
            self.remove(self._file_url(file))
        if may_have_strays:
            listed = self.listed(self._file_url(), purpose="batch")
            for stray in [each for each in listed if each.get("filename") == f"{name}.jsonl"]:
                self.remove(self._file_url(str(stray.get("id"))))

    def read_batch(self, shown: dict[str, Any]) -> RemoteBatch:
        results = [file for key in _RESULT_FILES if (file := text(shown.get(key)))]
        counts = mapping(shown.get("request_counts"))
        answers, failures = tokens(counts.get("completed")), tokens(counts.get("failed"))
        lines = None if answers is None else answers + (failures or 0)
        error = None
        if shown.get("status") == "failed" and not results:
            reasons = mapping(shown.get("errors")).get("data")
            error = Failure.read(400, {"errors": reasons}, b"no reason given").message
        if lines is None and shown.get("status") != "completed":
            lines = 0  # It may have run any number, and writes no line for the others.
        return RemoteBatch(
            id=str(shown.get("id")),
            has_ended=shown.get("status") in _ENDED,
            result_urls=tuple(self._file_url(file, "content") for file in results),
            lines=lines,
            answers=answers,
            error=error,
            is_queue_full=QUEUE_FULL in (error or ""),
            files=tuple(filter(None, [text(shown.get("input_file_id")), *results])),
        )


def _written(custom_id: str, body: bytes) -> bytes:
    line = {
        "custom_id": custom_id,
        "method": "POST",
        "url": _ENDPOINT,
        "body": orjson.Fragment(body),
    }
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
