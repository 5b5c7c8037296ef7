"""The simulator without a socket: a request in, a reply and its delay out."""

import math
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl

import orjson

from runner.providers.catalog import load_catalog
from runner.simulator import anthropic_batches, openai_batches, systemone
from runner.simulator.anthropic import MessagesApi
from runner.simulator.batches import Batches
from runner.simulator.cloudflare import WorkersAiApi
from runner.simulator.faults import FAULT_KINDS, HTML_PAGE, Faults, oversized_body
from runner.simulator.launch import SimulatorOptions
from runner.simulator.limits import Meter, Shortage
from runner.simulator.openai import ChatApi
from runner.simulator.openai_decisions import DecisionsApi
from runner.simulator.stats import Stats
from runner.simulator.systemone import SystemOneApi
from runner.simulator.wire import (
    MAX_BATCH_BYTES,
    MAX_BODY_BYTES,
    IncomingRequest,
    ModelReply,
    Rejected,
    Response,
    SimulatedApi,
)
from specs.errors import UserError
from specs.lists import listed
from specs.model import Model

REFUSAL_S = 0.02
MAX_MODEL_NAMES = 1000
_APIS = (SystemOneApi, MessagesApi, ChatApi, WorkersAiApi, DecisionsApi)
_BATCH_APIS: dict[type[SimulatedApi], ModuleType] = {
    MessagesApi: anthropic_batches,
    ChatApi: openai_batches,
}


class Service:
    """Every provider at its real path."""

    def __init__(
        self, options: SimulatorOptions, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.stats = Stats()
        self._options, self._time_scale = options, options.time_scale
        self._clock = clock
        kinds = listed(options.fault_kinds) or FAULT_KINDS
        self._faults = Faults(options.faults, kinds, options.seed)
        self._catalog = load_catalog(options.models_file)
        self._models = self._catalog.listed()
        self._groups: dict[tuple[SimulatedApi, str], str] = {}
        self._meters: dict[str, Meter] = {}
        self._request_count = 0
        self._headers = {"content-type": "application/json", "x-simulated": f"{self._time_scale:g}"}
        self._apis: dict[type, SimulatedApi] = {api: api(self._is_configured) for api in _APIS}
        routes = {"anthropic": self._apis[MessagesApi], "openai": self._apis[ChatApi]}
        self.batches = Batches(options, self._faults, routes)

    def handle(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Answer one request. It never waits: the caller decides what to do with `delay_s`."""
        self._request_count += 1
        path, _, query = path.partition("?")
        lowered = {name.lower(): value for name, value in headers.items()}
        incoming = IncomingRequest(path, lowered, body, f"req_simulated{self._request_count:012d}")
        if batch_api := _batch_api(path):
            incoming.query = dict(parse_qsl(query))
            return self._handle_batch(batch_api, method, incoming)
        if method != "POST":
            return self._look_up(method, incoming)
        self.stats.count_request()
        route = self._route(path)
        try:
            if route is None:
                raise Rejected(404, {"detail": "Not Found"})
            if len(body) > MAX_BODY_BYTES:
                raise route.too_large(incoming)
            with route.checking(incoming):
                answered = route.answer(incoming)
        except Rejected as rejection:
            self.stats.refused += 1
            response = self._refusal(rejection)
        else:
            response = self._deliver(route, incoming, answered)
        if route is not None and response.fault != "html":
            response.headers[route.request_id_header] = incoming.request_id
        return response

    def max_body_bytes(self, path: str) -> int:
        return MAX_BATCH_BYTES if _batch_api(path) else MAX_BODY_BYTES

    def refuse_oversized(self, path: str) -> Response:
        """The 413 for a body that the server will not read."""
        self.stats.count_request()
        self.stats.refused += 1
        route = self._route(path.partition("?")[0]) or self._apis[SystemOneApi]
        return self._refusal(route.too_large(IncomingRequest(path, {}, b"", "req_simulated")))

    def _handle_batch(
        self, api: type[SimulatedApi], method: str, incoming: IncomingRequest
    ) -> Response:
        """A fault that is not a refusal strikes the reply, so what was asked is done even so."""
        route, fault = self._apis[api], self._faults.draw()
        try:
            if refusal := self._refusal_for(fault, route, incoming):
                raise refusal
            with route.checking(incoming):
                reply = _BATCH_APIS[api].handle(self.batches, method, incoming)
            response = self._json(200, reply)
        except Rejected as rejection:
            response = self._refusal(rejection)
        response.headers[route.request_id_header] = incoming.request_id
        if fault in ("html", "oversized"):
            return self._bad_gateway(0.0)
        response.fault = fault
        return response

    def _look_up(self, method: str, incoming: IncomingRequest) -> Response:
        if incoming.path == "/stats" and method in ("GET", "DELETE"):
            report = {"simulated": True, "time_scale": self._time_scale} | self.stats.report()
            report["batches"] = self.batches.report()
            if method == "DELETE":
                self.stats.reset()
            return self._json(200, report)
        if incoming.path == "/v1/models" and method == "GET":
            try:
                self._apis[SystemOneApi].authenticate(incoming)
                response = self._json(200, systemone.LISTED_MODELS)
            except Rejected as rejection:
                response = self._refusal(rejection)
            response.headers[SystemOneApi.request_id_header] = incoming.request_id
            return response
        if self._route(incoming.path):
            return self._json(405, {"detail": "Method Not Allowed"})
        return self._json(404, {"detail": "Not Found"})

    def _route(self, path: str) -> SimulatedApi | None:
        for route in self._apis.values():
            if route.path.search(path):
                return route
        for model in self._models:
            if model.path and path.endswith(model.path):
                return next(
                    route for route in self._apis.values() if model.provider in route.providers
                )
        return None

    def _deliver(
        self, route: SimulatedApi, incoming: IncomingRequest, answered: ModelReply
    ) -> Response:
        """Put a valid request through the limits and the faults."""
        now = self._clock()
        group = self._group(route, answered.model)
        meter, counts = self._meters[group], self.stats.group(group)
        counts.count_arrival(answered.input_tokens, now * self._time_scale)
        if shortage := meter.admit(answered.input_tokens, answered.output_tokens, now):
            counts.rate_limited += 1
            response = self._refusal(route.rate_limited(incoming, shortage))
        elif fault := self._faults.draw():
            self.stats.faults[fault] += 1
            response = self._faulty(fault, route, incoming, answered)
            response.fault = fault
        else:
            counts.count_answer(
                answered.input_tokens, answered.output_tokens, now * self._time_scale
            )
            response = self._success(answered)
        if response.fault != "html":
            response.headers.update(route.limit_headers(meter))
        return response

    def _faulty(
        self, fault: str, route: SimulatedApi, incoming: IncomingRequest, answered: ModelReply
    ) -> Response:
        if refusal := self._refusal_for(fault, route, incoming):
            return self._refusal(refusal)
        response = self._success(answered)
        if fault == "oversized":
            response.body = oversized_body()
        return self._bad_gateway(response.delay_s) if fault == "html" else response

    def _refusal_for(
        self, fault: str | None, route: SimulatedApi, incoming: IncomingRequest
    ) -> Rejected | None:
        if fault == "429":
            return route.rate_limited(incoming, Shortage("requests", 1 / self._time_scale))
        return route.overloaded(incoming) if fault == "529" else None

    def _bad_gateway(self, delay_s: float) -> Response:
        return Response(502, self._headers | {"content-type": "text/html"}, HTML_PAGE, delay_s)

    def _success(self, answered: ModelReply) -> Response:
        response = self._json(200, answered.body)
        response.headers.update(answered.headers)
        fixed_ms = self._options.latency
        scaled_s = answered.latency_s / self._time_scale
        response.delay_s = scaled_s if fixed_ms is None else fixed_ms / 1000
        return response

    def _refusal(self, rejection: Rejected) -> Response:
        response = self._json(rejection.status, rejection.body)
        response.headers.update(rejection.headers)
        response.delay_s = REFUSAL_S / self._time_scale
        return response

    def _json(self, status: int, body: Any) -> Response:
        written = body if type(body) is bytes else orjson.dumps(body)
        return Response(status, self._headers.copy(), written)

    def _is_configured(self, route: SimulatedApi, model_id: str) -> bool:
        # No other host has Cloudflare's paths, or a Jev that TypeSafe lacks.
        may_be_elsewhere = (
            self._options.any_model
            and not isinstance(route, WorkersAiApi)
            and not model_id.startswith("jev")
        )
        return may_be_elsewhere or bool(self._entries(route, model_id))

    def _entries(self, route: SimulatedApi, model_id: str) -> list[Model]:
        """The listed models that a request for this id could come from, the likeliest first."""
        return [
            model
            for provider in route.providers
            for model in self._models
            if model.provider == provider
            and (
                model_id == model.id or (not model.host and model_id == model.id.rpartition("/")[2])
            )
        ]

    def _group(self, route: SimulatedApi, model_id: str) -> str:
        """The name of the model's limit group, whose meter exists from then on."""
        if group := self._groups.get((route, model_id)):
            return group
        crowded = len(self._groups) >= MAX_MODEL_NAMES
        model = None if crowded else self._model(route, model_id)
        group = (model.limit_group or model.name) if model else "other"
        if not crowded:
            self._groups[route, model_id] = group
        if group not in self._meters:
            limits = self._limits(model)
            self._meters[group] = Meter(*limits, time_scale=self._time_scale, now=self._clock())
        return group

    def _model(self, route: SimulatedApi, model_id: str) -> Model | None:
        if entries := self._entries(route, model_id):
            # A request does not say which entry it is from, so none is held below its own limit.
            alike = [model for model in entries if model.provider == entries[0].provider]
            return max(alike, key=lambda model: model.rpm or math.inf)
        name = model_id.removeprefix("typesafe/")
        try:
            is_jev = name.startswith("jev")
            return self._catalog.get(name if is_jev else f"{route.providers[0]}/{model_id}")
        except UserError:
            return None

    def _limits(self, model: Model | None) -> tuple[float, float, float]:
        rpm, input_tpm, output_tpm = (
            (model.rpm, model.input_tpm, model.output_tpm) if model else (0.0, 0.0, 0.0)
        )
        given = self._options
        if given.rpm == 0 or given.tpm == 0:
            input_tpm = output_tpm = 0.0
        return rpm if given.rpm is None else given.rpm, given.tpm or input_tpm, output_tpm


def _batch_api(path: str) -> type[SimulatedApi] | None:
    if "/batches" not in path and "/files" not in path:
        return None
    return next((api for api, batches in _BATCH_APIS.items() if batches.PATH.search(path)), None)
