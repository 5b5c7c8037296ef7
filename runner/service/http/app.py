"""The routes of one worker, each a few lines over a method of the policy."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypeVar

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from runner.providers.secrets import keys_at_hand
from runner.service.audit import LOGGER
from runner.service.decision import PolicyDecision, State
from runner.service.http import guard, openapi, systemone
from runner.service.http.guard import Guard, Refusal
from runner.service.http.metrics import ServerMetrics
from runner.service.http.openapi import OutcomeBody, ShadowBody
from runner.service.policy import Policy
from specs.errors import UserError
from specs.questions import Image, image_format
from specs.text import mend_surrogates

Body = TypeVar("Body")
_Handler: TypeAlias = Callable[[Request, dict[str, Any]], Awaitable[object]]

# An arm may give numpy's numbers.
_JSON = msgspec.json.Encoder(enc_hook=float)


class PolicyServer:
    def __init__(self, policy: Policy, guarding: Guard, *, max_waiting: int) -> None:
        self._policy, self._max_waiting, self._guard = policy, max_waiting, guarding
        self._waiting = 0
        self._reload_error: str | None = None
        self._reloading = asyncio.Lock()
        self._keys: list[bytes] = []
        self._find_keys()
        self.metrics = ServerMetrics()

    def app(self, lifespan: Lifespan[Any] | None = None) -> ASGIApp:
        def route(method: str, path: str, handler: _Handler, status: int = 200) -> Route:
            return Route(path, partial(self._respond, handler, status), methods=[method])

        router = Router(
            [
                route("POST", "/decide", self._decide),
                route("POST", "/v1/systemone", self._system_one),
                route("POST", "/shadow", self._shadow, 202),
                route("POST", "/outcome", self._outcome, 202),
                route("GET", "/health", self._health),
                route("GET", "/metrics", self._metrics),
                route("GET", "/openapi.json", self._openapi),
                route("GET", "/v1/models", self._models),
            ],
            redirect_slashes=False,
            lifespan=lifespan,
        )

        async def routed(scope: Scope, receive: Receive, send: Send) -> None:
            scope["app"] = router  # So that it raises for a wrong path, which we answer in JSON.
            try:
                if scope["type"] == "http":
                    self._guard.check(scope)
                await router(scope, receive, send)
            except (HTTPException, Refusal) as error:
                await _refusal_for(error).response()(scope, receive, send)

        return routed

    async def reload(self) -> None:
        """The version at work stays if the folder cannot be loaded."""
        async with self._reloading:
            try:
                version = await self._policy.swap()
            except Exception as error:
                known = str(error) if isinstance(error, UserError) else type(error).__name__
                self._reload_error = f"The last reload failed, so the version is as before: {known}"
                LOGGER.error(self._reload_error, exc_info=not isinstance(error, UserError))
                self.metrics.reloads.labels("failed").inc()
            else:
                self._reload_error = None
                self._find_keys()
                LOGGER.info("Reloaded: version %s is at work.", version)
                self.metrics.reloads.labels("done").inc()

    async def _respond(self, handler: _Handler, status: int, request: Request) -> Response:
        try:
            found = await self._handled(handler, request)
            if isinstance(found, Response):
                return found
            response = Response(_JSON.encode(found) + b"\n", status, media_type="application/json")
        except Exception as error:
            refusal = _refusal_for(error)
            self.metrics.refused.labels(refusal.status).inc()
            response = refusal.response()
        return self._without_keys(response)

    async def _handled(self, handler: _Handler, request: Request) -> object:
        if request.method != "POST":
            return await handler(request, {})
        if self._waiting >= self._max_waiting:
            raise Refusal(503, f"{self._max_waiting:,} requests are waiting: try again")
        has_images = self._policy.loaded.arm.images
        most_bytes = guard.MOST_BODY_BYTES_WITH_IMAGES if has_images else guard.MOST_BODY_BYTES
        self._waiting += 1
        try:
            return await handler(request, await guard.json_object(request, most_bytes))
        finally:
            self._waiting -= 1

    async def _decide(self, request: Request, case: dict[str, Any]) -> object:
        case_id = request.query_params.get("id") or case.get("id")
        if not isinstance(case_id, str | int | None):
            raise Refusal(422, "the id must be text or a whole number")
        decisions = await self._decided(case, case_id, self._images(case))
        return decisions if len(decisions) > 1 else next(iter(decisions.values()))

    async def _system_one(self, request: Request, body: dict[str, Any]) -> object:
        asked = systemone.matched(self._policy.loaded, body.get("questions"))
        if body.get("state") is None or body.get("assets"):
            raise Refusal(422, "the body needs `state`, and this policy takes no `assets`")
        decisions = await self._decided(body["state"], None, [])
        return {
            "model": self._model_name(next(iter(decisions.values())).policy_version),
            "answers": {
                key: systemone.answer_json(own, decisions[own.answered_by])
                for key, own in asked.items()
            },
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    async def _shadow(self, request: Request, sent: dict[str, Any]) -> object:
        body = _checked(sent, ShadowBody)
        case_id = self._policy.shadow(
            body.case,
            current=body.current,
            id=body.id,
            images=self._images(body.case),
            current_ms=body.current_ms,
            current_cost_usd=body.current_cost_usd,
        )
        return {"id": case_id}

    async def _outcome(self, request: Request, sent: dict[str, Any]) -> object:
        body = _checked(sent, OutcomeBody)
        self._policy.outcome(body.id, body.label)
        return {"id": mend_surrogates(str(body.id))}

    async def _health(self, request: Request, _: object) -> object:
        """A probe with no token learns the status alone."""
        health = self._policy.health()
        if self._reload_error:
            health.warnings.insert(0, self._reload_error)
        return health if request["is_trusted"] else {"status": health.status}

    async def _metrics(self, request: Request, _: object) -> object:
        return Response(self.metrics.text(self._policy.health()), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, request: Request, _: object) -> object:
        return openapi.description(self._policy.loaded, needs_token=bool(self._guard.token))

    async def _models(self, request: Request, _: object) -> object:
        evidence = self._policy.loaded.deployment.evidence
        assert evidence
        model = {
            "name": self._model_name(self._policy.version),
            "description": evidence.policy,
            "release_date": evidence.shipped_at.date(),
        }
        return {"models": [model]}

    def _model_name(self, version: str) -> str:
        return f"{self._policy.loaded.deployment.name}@{version}"

    async def _decided(
        self, state: State, case_id: object, images: list[Image]
    ) -> dict[str, PolicyDecision]:
        found = await self._policy.decide(state, id=case_id, images=images)
        if not isinstance(found, dict):
            found = dict.fromkeys(self._policy.loaded.arm.questions, found)
        self.metrics.count(found)
        return found

    def _images(self, case: Mapping[str, Any]) -> list[Image]:
        """Each is base64, or a data URL. A caller can never name a file of this machine."""
        loaded, images = self._policy.loaded, []
        for column in loaded.arm.images:
            if column not in case:
                raise Refusal(422, f"the policy needs the image {column!r}, in base64")
            for text in case[column] if isinstance(case[column], list) else [case[column]]:
                if text:
                    images.append(_image(column, text, loaded.deployment.brief.scale_images))
        return images

    def _find_keys(self) -> None:
        loaded = self._policy.loaded
        keys = keys_at_hand(map(loaded.catalog.get, loaded.arm.models)) | {self._guard.token or ""}
        self._keys = [_JSON.encode(key)[1:-1] for key in keys if key]

    def _without_keys(self, response: Response) -> Response:
        """An arm's own code could put one in an answer."""
        for key in self._keys:
            if key in response.body:
                response.body = bytes(response.body).replace(key, b"[key]")
                response.headers["content-length"] = str(len(response.body))
        return response


def _checked(sent: dict[str, Any], shape: type[Body]) -> Body:
    try:
        return msgspec.convert(mend_surrogates(sent), shape)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Refusal(422, str(error)) from None


def _image(column: str, text: object, is_scalable: bool) -> Image:
    try:
        data = base64.b64decode(str(text).rpartition(",")[2])
    except ValueError:
        data = b""
    if (found := image_format(data)) is None:
        raise Refusal(422, f"{column!r} must be a PNG, JPEG or WebP image, in base64")
    return Image(data, found, is_scalable)


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, f"{error.detail}: see /openapi.json")
    if isinstance(error, UserError):
        return Refusal(422, str(error))
    LOGGER.error("A request failed.", exc_info=error)
    return Refusal(500, "that is a fault in the server: its own output has the details")
