"""OpenAI's Batch API: a file of requests in, and files of results out."""

from collections.abc import Sequence
from typing import Any

import orjson

from runner.providers.base import Reply
from runner.providers.batches.base import (
    BatchApi,
    BatchError,
    Line,
    RemoteBatch,
    Result,
    Search,
    Sought,
    path_part,
)
from runner.providers.decoding import mapping, sequence, text, tokens
from runner.providers.failures import Failure

_ENDPOINT = "/v1/chat/completions"
_TAG = "decision_runner_batch"
_PAGE_SIZE = 100
_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RAN = ("batch_expired", "batch_cancelled")


class OpenAIBatches(BatchApi):
    def _url(self, *parts: str) -> str:
        return "/".join([self.provider.endpoint.base_url, *map(path_part, parts)])

    def check_access(self) -> None:
        self.request("GET", self._url("batches"), params={"limit": 1})

    def submit(self, name: str, lines: Sequence[Line]) -> RemoteBatch:
        file = (f"{name}.jsonl", b"".join(map(_written, lines)), "application/jsonl")
        try:
            uploaded = self.request(
                "POST", self._url("files"), data={"purpose": "batch"}, files={"file": file}
            )
        except BatchError as error:
            error.may_have_acted = False  # A file alone costs nothing.
            raise
        order = {
            "input_file_id": uploaded["id"],
            "endpoint": _ENDPOINT,
            "completion_window": "24h",
            "metadata": {_TAG: name},
        }
        return self._batch(self.request("POST", self._url("batches"), json=order))

    def poll(self, batch_id: str) -> RemoteBatch:
        return self._batch(self.request("GET", self._url("batches", batch_id)))

    def cancel(self, batch_id: str) -> None:
        self.request("POST", self._url("batches", batch_id, "cancel"))

    def search(self, sought: Sought, known_ids: set[str]) -> Search:
        """The list's order is not promised, so all of it is read."""
        params: dict[str, Any] = {"limit": _PAGE_SIZE}
        while True:
            page = self.request("GET", self._url("batches"), params=params)
            listed = [mapping(each) for each in sequence(page.get("data"))]
            for each in listed:
                if mapping(each.get("metadata")).get(_TAG) == sought.name:
                    return Search(self._batch(each), is_conclusive=True)
            if not listed or not page.get("has_more"):
                return Search(None, is_conclusive=True)
            params["after"] = listed[-1].get("id")

    def read_result(self, custom_id: str, line: dict[str, Any]) -> Result:
        response, error = mapping(line.get("response")), mapping(line.get("error"))
        if status := tokens(response.get("status_code")):
            return Result(custom_id, Reply(status, {}, orjson.dumps(response.get("body"))))
        if error.get("code") in _NEVER_RAN:
            return Result(custom_id, None)
        return Result(custom_id, Reply(500, {}, orjson.dumps({"error": error})))

    def tidy(self, batch: RemoteBatch) -> None:
        if batch.input_file:
            self.request("DELETE", self._url("files", batch.input_file))

    def _batch(self, shown: dict[str, Any]) -> RemoteBatch:
        files = filter(None, (text(shown.get(key)) for key in ("output_file_id", "error_file_id")))
        error = None
        if shown.get("status") == "failed":
            reasons = mapping(shown.get("errors")).get("data")
            error = Failure.read(400, {"errors": reasons}, b"no reason given").message
        return RemoteBatch(
            id=str(shown.get("id")),
            has_ended=shown.get("status") in _ENDED,
            result_urls=tuple(self._url("files", file, "content") for file in files),
            error=error,
            input_file=text(shown.get("input_file_id")),
        )


def _written(line: Line) -> bytes:
    body = orjson.Fragment(line.body)
    request = {"custom_id": line.custom_id, "method": "POST", "url": _ENDPOINT, "body": body}
    return orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
