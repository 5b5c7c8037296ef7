"""Anthropic's Message Batches."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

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

_PAGE_SIZE = 1000
_CLOCK_ERROR = timedelta(days=1)
"""How far this machine's clock may be ahead of Anthropic's without a batch being missed."""
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchApi):
    @property
    def _url(self) -> str:
        return f"{self.provider.url}/batches"

    def check_access(self) -> None:
        self.request("GET", self._url, params={"limit": 1})

    def submit(self, name: str, lines: Sequence[Line]) -> RemoteBatch:
        requests = [
            {"custom_id": line.custom_id, "params": orjson.Fragment(line.body)} for line in lines
        ]
        content = orjson.dumps({"requests": requests})
        headers = {"content-type": "application/json"}
        return self._batch(self.request("POST", self._url, content=content, headers=headers))

    def poll(self, batch_id: str) -> RemoteBatch:
        return self._batch(self.request("GET", f"{self._url}/{path_part(batch_id)}"))

    def cancel(self, batch_id: str) -> None:
        self.request("POST", f"{self._url}/{path_part(batch_id)}/cancel")

    def search(self, sought: Sought, known_ids: set[str]) -> Search:
        """A batch has no tag. One of the right size is known as ours only by its results."""
        is_conclusive = True
        for listed in self._created_since(sought.submitted_at - _CLOCK_ERROR):
            counts = mapping(listed.get("request_counts")).values()
            batch = self._batch(listed)
            if batch.id in known_ids or sum(tokens(n) or 0 for n in counts) != sought.requests:
                continue
            if not batch.has_ended:
                is_conclusive = False
            elif self._first_custom_id(batch).startswith(sought.name):
                return Search(batch, is_conclusive=True)
        return Search(None, is_conclusive)

    def read_result(self, custom_id: str, line: dict[str, Any]) -> Result:
        result = mapping(line.get("result"))
        if result.get("type") == "succeeded":
            return Result(custom_id, Reply(200, {}, orjson.dumps(result.get("message"))))
        if result.get("type") == "errored":
            body = mapping(result.get("error"))
            status = _STATUS_OF_ERROR.get(str(mapping(body.get("error")).get("type")), 500)
            return Result(custom_id, Reply(status, {}, orjson.dumps(body)))
        return Result(custom_id, None)

    def _first_custom_id(self, batch: RemoteBatch) -> str:
        try:
            return next((result.custom_id for result in self.results(batch)), "")
        except BatchError as error:
            if error.status == 404:  # Archived or deleted.
                return ""
            raise

    def _created_since(self, moment: datetime) -> Iterator[dict[str, Any]]:
        params: dict[str, Any] = {"limit": _PAGE_SIZE}
        while True:
            page = self.request("GET", self._url, params=params)
            listed = [mapping(each) for each in sequence(page.get("data"))]
            for each in listed:
                if _is_before(each.get("created_at"), moment):
                    return
                yield each
            if not listed or not page.get("has_more"):
                return
            params["after_id"] = listed[-1].get("id")

    def _batch(self, shown: dict[str, Any]) -> RemoteBatch:
        batch_id = str(shown.get("id"))
        if shown.get("processing_status") != "ended":
            return RemoteBatch(id=batch_id, has_ended=False)
        url = text(shown.get("results_url")) or ""
        if urlsplit(url)[:2] != urlsplit(self._url)[:2]:
            # The key goes only to the host that it was given for.
            url = f"{self._url}/{path_part(batch_id)}/results"
        return RemoteBatch(id=batch_id, has_ended=True, result_urls=(url,))


def _is_before(written: Any, moment: datetime) -> bool:
    try:
        return datetime.fromisoformat(written).astimezone(UTC) < moment
    except (TypeError, ValueError):
        return False
