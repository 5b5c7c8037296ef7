"""Anthropic's Message Batches."""

from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import orjson

from runner.providers.base import Reply
from runner.providers.batches.base import (
    BatchApi,
    BatchSearch,
    Lines,
    RemoteBatch,
    url_under,
)
from runner.providers.decoding import mapping, text, tokens

_CLOCK_ERROR = timedelta(days=1)
"""How far this machine's clock may be ahead of Anthropic's without a batch being missed."""
_LIKELY_CLOCK_ERROR = timedelta(minutes=5)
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
    page_size = 1000
    page_cursor = "after_id"

    def url(self, *parts: str) -> str:
        return url_under(self.provider.url, "batches", *parts)

    def create(self, name: str, lines: Lines, upload: str | None) -> RemoteBatch:
        requests = [
            {"custom_id": custom_id, "params": orjson.Fragment(body)}
            for custom_id, body in lines.items()
        ]
        content = orjson.dumps({"requests": requests})
        headers = {"content-type": "application/json"}
        return self.read_batch(self.request("POST", self.url(), content=content, headers=headers))

    def search(
        self, name: str, requests: int, submitted_at: datetime, known_ids: set[str]
    ) -> BatchSearch:
        """A batch has no tag. One of the right size is known as ours only by its results."""
        is_conclusive, may_be_lost = True, False
        for listed in self.listed(self.url()):  # Newest first.
            if _is_before(listed.get("created_at"), submitted_at - _CLOCK_ERROR):
                break
            batch = self.read_batch(listed)
            if batch.id in known_ids or batch.lines != requests:
                continue
            if not batch.has_ended:
                is_conclusive = False
            elif (first_id := next((each for each, _ in self.results(batch)), None)) is None:
                began = submitted_at - _LIKELY_CLOCK_ERROR
                may_be_lost = may_be_lost or not _is_before(listed.get("created_at"), began)
            elif first_id.startswith(name):
                return BatchSearch(batch, is_conclusive=True)
        return BatchSearch(None, is_conclusive, may_be_lost)

    def delete(
        self, name: str, batch_id: str | None, upload: str | None, *, may_have_strays: bool
    ) -> None:
        if batch_id:
            self.remove(self.url(batch_id))

    def read_result(self, line: dict[str, Any]) -> Reply | None:
        result = mapping(line.get("result"))
        if result.get("type") == "succeeded":
            return Reply(200, {}, orjson.dumps(result.get("message")))
        if result.get("type") == "errored":
            body = mapping(result.get("error"))
            status = _STATUS_OF_ERROR.get(str(mapping(body.get("error")).get("type")), 500)
            headers = {"request-id": asked} if (asked := text(body.get("request_id"))) else {}
            return Reply(status, headers, orjson.dumps(body))
        return None

    def read_batch(self, shown: dict[str, Any]) -> RemoteBatch:
        batch_id = str(shown.get("id"))
        counts = {key: tokens(n) or 0 for key, n in mapping(shown.get("request_counts")).items()}
        lines = sum(counts.values()) or None
        if shown.get("processing_status") != "ended":
            return RemoteBatch(id=batch_id, has_ended=False, lines=lines)
        url = text(shown.get("results_url")) or ""
        if urlsplit(url)[:2] != urlsplit(self.url())[:2]:
            # The key goes only to the host that it was given for.
            url = self.url(batch_id, "results")
        return RemoteBatch(
            id=batch_id,
            has_ended=True,
            result_urls=() if shown.get("archived_at") else (url,),
            lines=lines,
            answers=counts.get("succeeded") if lines else None,
        )


def _is_before(written: Any, moment: datetime) -> bool:
    try:
        return datetime.fromisoformat(written).astimezone(UTC) < moment
    except (TypeError, ValueError):
        return False
