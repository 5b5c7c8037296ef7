"""A run's requests to the batch APIs, within the budget and the providers' queues."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from runner.arms.watch import in_own_thread
from runner.providers.batches import batch_size
from runner.providers.batches.anthropic import AnthropicBatches
from runner.providers.batches.base import BatchApi, BatchError, Lines, RemoteBatch
from runner.providers.batches.openai import OpenAIBatches
from runner.providers.hosted import HostedProvider
from runner.runs.batches.books import Batch, BatchBooks, Spool, WantedRequest
from runner.runs.run import Run

MAX_BATCH_BYTES = 24 * 2**20
_TRIES_BEFORE_FULL = 3
"""A 429 may mean too many requests this minute, or a full queue. The second does not pass."""
_ROUNDS_BEFORE_MORE = 8
SLOWEST_POLL_S = 60.0
WAITS_BETWEEN_TRIES_S = (0.5, 2.0, 8.0)
"""For what is given up on soon: results that are short, a cancellation, a deletion."""
_SIMULATED_SPEED = 60
_BATCH_APIS: dict[str | None, type[BatchApi]] = {
    "anthropic": AnthropicBatches,
    "openai": OpenAIBatches,
}

Returned = TypeVar("Returned")


class BatchClient:
    """Knows which requests are tried again, and for how long."""

    def __init__(self, run: Run, books: BatchBooks) -> None:
        self._run, self._books = run, books
        self._apis: dict[str, BatchApi] = {}

    def close(self) -> None:
        for api in self._apis.values():
            api.close()

    def api(self, name: str) -> BatchApi:
        if name not in self._apis:
            model, provider = self._run.models.open(name)
            assert isinstance(provider, HostedProvider)
            self._apis[name] = _BATCH_APIS[provider.batch_format](
                provider, timeout_s=model.timeout_s
            )
        return self._apis[name]

    async def ask(self, model: str, request: Callable[[], Returned]) -> Returned:
        """For a request that costs nothing, and so may be repeated."""
        began = time.monotonic()
        while True:
            try:
                returned: Returned = await in_own_thread(request)
                return returned
            except BatchError as error:
                await self.bear_with(model, error, began)

    async def try_briefly(self, model: str, request: Callable[[], None]) -> BatchError | None:
        """Make a request that the run can do without."""
        for wait_s in (*WAITS_BETWEEN_TRIES_S, None):
            try:
                await in_own_thread(request)
                break
            except BatchError as error:
                if wait_s is None or not error.passing:
                    return error
                await asyncio.sleep(self.as_fast_as(self.api(model), wait_s))
        return None

    async def bear_with(self, model: str, error: BatchError, began: float) -> None:
        waited_s = time.monotonic() - began
        if not error.passing or waited_s > self._run.settings.outage_wait:
            await self.delete_what_has_ended()
            raise self._run.halt.stop(f"the batch API of {model} failed: {error}")
        await asyncio.sleep(error.retry_after_s or poll_after_s(waited_s))

    @staticmethod
    def as_fast_as(api: BatchApi, wait_s: float) -> float:
        return wait_s / _SIMULATED_SPEED if api.is_simulated else wait_s

    async def delete_what_has_ended(self) -> None:
        for batch in self._books.batches:
            is_out = batch.state in ("submitting", "waiting") or batch in self._books.pending
            is_unknown = batch.state == "lost" and not batch.remote_id
            if is_out or is_unknown or batch.deleted or batch.batch in self._books.kept_for_now:
                continue
            delete = partial(
                self.api(batch.model).delete,
                batch.batch,
                batch.remote_id,
                batch.upload,
                may_have_strays=batch.tries != 1 or not (batch.upload or batch.remote_id),
            )
            if error := await self.try_briefly(batch.model, delete):
                self._books.kept_for_now.add(batch.batch)
                self._run.notify(
                    f"could not delete batch {batch.remote_id or batch.batch}, so {batch.model}'s "
                    f"provider may keep it for four weeks. A resume tries again: {error}"
                )
            else:
                batch.deleted = True
                self._books.write(batch)


def poll_after_s(waited_s: float) -> float:
    return min(SLOWEST_POLL_S, 0.2 + waited_s / 10)


@dataclass(slots=True)
class QueueLimit:
    """How much one model may have waiting in batches. No API says, so it is learnt."""

    tokens: int | None = None
    """None until a batch has been turned away."""
    blocked_since: float | None = None
    """When even one request found no room. Someone else's batches then fill the queue."""
    _rounds_within: int = 0

    def has_room_for(self, tokens: int) -> bool:
        return self.tokens is None or tokens <= self.tokens

    def overflowed(self, *, taken: int, refused: int, is_one_request: bool) -> None:
        """A round's tokens that the provider took, and those of the least batch that it refused."""
        self._rounds_within = 0
        if taken:
            self.tokens, self.blocked_since = taken, None
        elif is_one_request:
            self.blocked_since = self.blocked_since or time.monotonic()
        else:
            self.tokens = refused // 2

    def held(self) -> None:
        """A round fitted. The room may have been short only for a while, so more is tried later."""
        self._rounds_within += 1
        if self.blocked_since:
            self.tokens = self.blocked_since = None
        elif self.tokens and self._rounds_within % _ROUNDS_BEFORE_MORE == 0:
            self.tokens *= 2


class BatchSender:
    """Submits what is wanted, and learns how much each provider's queue takes."""

    def __init__(self, run: Run, spool: Spool, books: BatchBooks, client: BatchClient) -> None:
        self._run, self._spool, self._books, self._client = run, spool, books, client
        self.is_submitting = False
        self._queues: defaultdict[str, QueueLimit] = defaultdict(QueueLimit)
        for batch in books.batches:
            self._queues[batch.model].tokens = batch.queue_tokens

    async def submit(self) -> None:
        """Submit what the budget and the queues have room for. The rest is wanted again later."""
        ledger = self._run.ledger
        too_dear: list[float] = []
        was_turned_away = False
        for model in self._spool.models_wanted():
            api = self._client.api(model)
            await self._client.ask(model, api.check_access)
            self._check_server(api)
            for group in self._groups(model, too_dear):
                if not await self._submit(model, group):
                    was_turned_away = True
                    break
        self._spool.forget_wanted()
        if too_dear and not (self._books.pending or was_turned_away):
            raise ledger.used_up(too_dear[0])

    def _groups(self, model: str, too_dear: list[float]) -> Iterator[list[WantedRequest]]:
        """The budget's room is read anew for each, once the one before it has been submitted."""
        most, queue = batch_size(self._run.models.get(model)), self._queues[model]
        group: list[WantedRequest] = []
        size, usd, queued = 0, 0.0, 0
        for wanted in self._spool.wanted(model):
            if queued and not queue.has_room_for(queued + wanted.tokens):
                break
            if group and (len(group) == most or size + len(wanted.body) > MAX_BATCH_BYTES):
                yield group
                group, size, usd = [], 0, 0.0
            if usd + wanted.most_usd > self._run.ledger.room_usd:
                too_dear.append(wanted.most_usd)
                break
            group.append(wanted)
            size, usd = size + len(wanted.body), usd + wanted.most_usd
            queued += wanted.tokens
        if group:
            yield group

    def _check_server(self, api: BatchApi) -> None:
        if self._run.memory.simulated not in (None, api.is_simulated):
            raise self._run.halt.stop("real and simulated answers never mix: check the base URL")
        if api.is_simulated:
            self._run.saw_simulator()

    async def _submit(self, model: str, group: list[WantedRequest]) -> bool:
        """False if the queue or the budget has no room for the group now."""
        if self._run.halt.status:
            return False
        batch, began = self._books.new(model, group, self._queues[model].tokens), time.monotonic()
        lines = {f"{batch.batch}-{each.call_id}": each.body for each in group}
        rate_limited = 0
        while error := await self._hand_over(batch, lines):
            self._books.refuse(batch)
            if error.passing and error.status == 429:
                rate_limited += 1
            if error.is_queue_full or rate_limited == _TRIES_BEFORE_FULL:
                if not self._books.pending:
                    await self._send_less(model, 0, [batch], why=error)
                return False
            await self._client.bear_with(model, error, began)
            if self._run.halt.status or batch.reserved_usd > self._run.ledger.room_usd:
                return False
        self._books.pending.append(batch)
        self._spool.note_sent(batch.batch, [each.call_id for each in group])
        return True

    async def _hand_over(self, batch: Batch, lines: Lines) -> BatchError | None:
        """Returns the error only if the provider has surely not taken the batch."""
        api = self._client.api(batch.model)
        self._books.begin_try(batch)
        self.is_submitting = True
        try:
            if not batch.upload:
                batch.upload = await in_own_thread(partial(api.upload, batch.batch, lines))
                if batch.upload:
                    self._books.write(batch)
            remote = await in_own_thread(partial(api.create, batch.batch, lines, batch.upload))
            self._books.accept(batch, remote.id)
        except BatchError as error:
            # One that it may have taken is searched for, and never simply sent again.
            return None if error.may_have_acted else error
        finally:
            self.is_submitting = False
        return None

    async def learn_from(self, ended: list[tuple[Batch, RemoteBatch | None]]) -> None:
        """OpenAI takes a batch for which it has no room, and fails it later."""
        full = {batch.batch: shown.error for batch, shown in ended if shown and shown.is_queue_full}
        for model in dict.fromkeys(batch.model for batch, _ in ended):
            own = [batch for batch, _ in ended if batch.model == model]
            if refused := [batch for batch in own if batch.batch in full]:
                taken = sum(self._tokens_of(batch) for batch in own if batch.batch not in full)
                await self._send_less(model, taken, refused, why=full[refused[0].batch])
            else:
                self._queues[model].held()

    async def _send_less(
        self, model: str, taken: int, refused: list[Batch], *, why: object
    ) -> None:
        queue, least = self._queues[model], min(refused, key=lambda batch: batch.requests)
        queue.overflowed(
            taken=taken, refused=self._tokens_of(least), is_one_request=least.requests == 1
        )
        latest = [batch for batch in self._books.batches if batch.model == model][-1]
        latest.queue_tokens = queue.tokens
        self._books.write(latest)
        if queue.blocked_since:
            full = BatchError(f"its queue stays full: {why}", passing=True, may_have_acted=False)
            await self._client.bear_with(model, full, queue.blocked_since)
        else:
            self._run.notify(
                f"the batch queue of {model} is full, so each round now sends at most "
                f"{queue.tokens:,} tokens"
            )

    def _tokens_of(self, batch: Batch) -> int:
        """A batch of release 0.1 has no count, so the requests that are now wanted stand in."""
        return batch.tokens or math.ceil(batch.requests * self._spool.mean_tokens(batch.model))
