"""What a batch API does, and the HTTP that the two share. Nothing here retries or waits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeAlias
from urllib.parse import quote

import httpx

from runner.providers.base import Reply
from runner.providers.decoding import mapping, parse_object, sequence, text
from runner.providers.hosted import HostedProvider
from runner.providers.http.httpx_transport import HTTPX_FAILURES, httpx_error, httpx_route
from specs.errors import UserError

QUEUE_FULL = "token_limit_exceeded"

Lines: TypeAlias = Mapping[str, bytes]
"""The bodies of a batch's requests, by `custom_id`. Each id starts with the batch's name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RemoteBatch:
    """A batch as its provider shows it."""

    id: str
    has_ended: bool
    result_urls: tuple[str, ...] = ()
    lines: int | None = None
    """How many results it has, by the provider's own count."""
    answers: int | None = None
    """How many of those succeeded, and so are billed."""
    error: str | None = None
    """Why the whole batch was rejected."""
    is_queue_full: bool = False
    """Whether that was for lack of room."""
    files: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class BatchSearch:
    found: RemoteBatch | None
    is_conclusive: bool
    """False while a batch that cannot yet be told from the one sought is still running."""
    may_be_lost: bool = False
    """Whether such a batch has ended with no results to tell it by."""


@dataclass(eq=False)
class BatchError(Exception):
    """One request to a batch API failed."""

    message: str
    _: KW_ONLY
    passing: bool
    may_have_acted: bool
    """Whether the provider may have done what was asked all the same."""
    status: int | None = None
    retry_after_s: float | None = None
    is_queue_full: bool = False


class BatchApi(ABC):
    """Every method raises `BatchError`."""

    page_size: ClassVar[int]
    page_cursor: ClassVar[str]

    def __init__(self, provider: HostedProvider, *, timeout_s: float) -> None:
        self.provider = provider
        self.is_simulated: bool | None = None
        """Whether the server says that it is a simulator. None until it has answered."""
        self._has_only_a_new_key = False
        """Whether the key was renewed, and no request has been accepted since."""
        route = httpx_route(provider.url, use_proxy=not provider.simulated)
        transport = httpx.HTTPTransport(verify=route.tls, proxy=route.proxy)
        self._client = httpx.Client(transport=transport, timeout=timeout_s)

    @abstractmethod
    def url(self, *parts: str) -> str:
        """The address of the batches, or of something under them."""

    @abstractmethod
    def read_batch(self, shown: dict[str, Any]) -> RemoteBatch: ...

    @abstractmethod
    def read_result(self, line: dict[str, Any]) -> Reply | None:
        """The reply as the ordinary route would send it. None if it expired or was cancelled."""

    def upload(self, name: str, lines: Lines) -> str | None:
        """The id of a file of the requests, where a batch is made from one."""
        return None

    @abstractmethod
    def create(self, name: str, lines: Lines, upload: str | None) -> RemoteBatch: ...

    @abstractmethod
    def search(
        self, name: str, requests: int, submitted_at: datetime, known_ids: set[str]
    ) -> BatchSearch:
        """Look for a batch that may have been submitted, though no reply said so.

        Neither vendor takes an idempotency key, so a lost reply is made up for by listing.
        """

    @abstractmethod
    def delete(
        self, name: str, batch_id: str | None, upload: str | None, *, may_have_strays: bool
    ) -> None:
        """Delete the requests and the results. A stray is an upload whose reply was lost."""

    def check_access(self) -> None:
        """A request that costs nothing, and shows whether the key and the route are good."""
        self.request("GET", self.url(), params={"limit": 1})

    def poll(self, batch_id: str) -> RemoteBatch | None:
        """None if the provider does not know it."""
        with unless_gone():
            return self.read_batch(self.request("GET", self.url(batch_id)))
        return None

    def cancel(self, batch_id: str) -> None:
        self.request("POST", self.url(batch_id, "cancel"))

    def listed(self, url: str, **params: Any) -> Iterator[dict[str, Any]]:
        params["limit"] = self.page_size
        while True:
            page = self.request("GET", url, params=params)
            listed = [mapping(each) for each in sequence(page.get("data"))]
            yield from listed
            if not listed or not page.get("has_more"):
                return
            params[self.page_cursor] = listed[-1].get("id")

    def results(self, batch: RemoteBatch) -> Iterator[tuple[str, Reply | None]]:
        """By `custom_id`, in any order. The batch's counts show if any could not be read."""
        for url in batch.result_urls:
            with unless_gone(), self._exchange("GET", url) as response:
                for document in map(parse_object, _lines(response)):
                    if custom_id := text(document.get("custom_id")):
                        yield custom_id, self.read_result(document)

    def remove(self, url: str) -> None:
        with unless_gone(), self._exchange("DELETE", url) as response:
            response.read()

    def close(self) -> None:
        self._client.close()

    def request(self, method: str, url: str, **content: Any) -> dict[str, Any]:
        """A reply that is a batch, a file or a list of them."""
        with self._exchange(method, url, **content) as response:
            document = parse_object(response.read())
        if not text(document.get("id")) and type(document.get("data")) is not list:
            raise BatchError(
                "the reply is not the provider's JSON", passing=True, may_have_acted=True
            )
        return document

    @contextmanager
    def _exchange(self, method: str, url: str, **content: Any) -> Iterator[httpx.Response]:
        sent_at, headers = datetime.now(UTC), self.provider.headers.copy()
        del headers["content-type"]
        headers |= content.pop("headers", {})
        try:
            with self._client.stream(method, url, headers=headers, **content) as response:
                if not response.is_success:
                    raise self._refusal(response, sent_at)
                self._has_only_a_new_key = False
                self.is_simulated = "x-simulated" in response.headers
                yield response
        except HTTPX_FAILURES as error:
            failure = httpx_error(error)
            raise BatchError(
                str(failure), passing=not failure.lasting, may_have_acted=failure.sent
            ) from error

    def _refusal(self, response: httpx.Response, sent_at: datetime) -> BatchError:
        status = response.status_code
        reading = self.provider.account(Reply(status, response.headers, response.read()))
        message, passing = reading.error or f"HTTP {status}", reading.verdict == "retry"
        try:
            if reading.cure == "new_key" and not self._has_only_a_new_key:
                passing = self._has_only_a_new_key = self.provider.renew_key(sent_at)
        except UserError as error:
            message = f"the key was refused, and {error}"
        return BatchError(
            self.provider.scrub(message),
            passing=passing,
            may_have_acted=status >= 500 or status in (408, 409),
            status=status,
            retry_after_s=reading.retry_after_s,
            is_queue_full=QUEUE_FULL in message,
        )


@contextmanager
def unless_gone() -> Iterator[None]:
    """Skip the rest of the block if what it asks for has expired or been deleted."""
    try:
        yield
    except BatchError as error:
        if error.status not in (404, 410):
            raise


def url_under(base_url: str, *parts: str) -> str:
    return "/".join([base_url, *(quote(part, safe="") for part in parts)])


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Not `iter_lines`, which also splits at the Unicode separators that JSON text may hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *whole, rest = (rest + chunk).split(b"\n")
        yield from filter(bytes.strip, whole)
    if rest.strip():
        yield rest
