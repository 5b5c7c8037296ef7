"""Cloudflare Workers AI: its envelope and errors, the Clef models, and Jev as it hosts it."""

import os
import re
from typing import Any, ClassVar
from urllib.parse import quote

from runner.providers.base import Verdict
from runner.providers.decoding import mapping, sequence, tokens
from runner.providers.encoding import (
    DEFAULT_INSTRUCTIONS,
    MEBIBYTE,
    data_url,
    wire_ids,
)
from runner.providers.failures import Failure
from runner.providers.hosts import JEV_ID, Entry, Host, jev_id
from runner.providers.systemone import SystemOne, read_decisions
from specs.answers import Answer
from specs.errors import BadRequest, UserError
from specs.model import Model
from specs.questions import Request

_MAX_IMAGES = 4
_QUESTION_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")

_BAD_ACCOUNT = {10000, 3023, 3041, 5018}
_ALLOWANCE_SPENT = {3036, 4006}
_NO_SUCH_MODEL_OR_ROUTE = {3042, 5007, 5028, 7000}
_STOP_CODES = _BAD_ACCOUNT | _ALLOWANCE_SPENT | _NO_SUCH_MODEL_OR_ROUTE
_BAD_INPUT_CODES = {3003, 3006, 3030, 5004, 5006, 5021, 6003}


class WorkersAI(SystemOne):
    """The envelope. Inside it, every model reports its usage as System One does."""

    name = "cloudflare"
    vendor = Host(
        "https://api.cloudflare.com/client/v4", "CLOUDFLARE_BASE_URL", ("CLOUDFLARE_API_TOKEN",)
    )
    family: ClassVar[Entry | None] = None
    request_id_header = "cf-ai-req-id"
    spare_request_id_header = "cf-ray"
    envelopes = 1
    max_body_bytes: ClassVar[int] = 13 * MEBIBYTE

    def default_path(self) -> str:
        return f"{self.run_path()}/@cf/cloudflare/{quote(self.model.id, safe='')}"

    def run_path(self) -> str:
        account = "simulated" if self.simulated else os.environ.get("CLOUDFLARE_ACCOUNT_ID")
        if not account:
            raise UserError(
                f"{self.model.name} needs an account: set CLOUDFLARE_ACCOUNT_ID, or add --simulate "
                "to run without one"
            )
        if not re.fullmatch(r"[A-Za-z0-9_-]+", account):
            raise UserError("CLOUDFLARE_ACCOUNT_ID holds more than an id: set it to the id alone")
        return f"/accounts/{account}/ai/run"

    def result_of(self, document: dict[str, Any]) -> dict[str, Any] | None:
        for _ in range(self.envelopes):
            document = {} if document.get("success") is False else mapping(document.get("result"))
        return super().result_of(document)

    def classify(self, failure: Failure) -> Verdict:
        errors = sequence(failure.document.get("errors"))
        codes = {tokens(mapping(error).get("code")) for error in errors}
        if codes & _STOP_CODES:
            return "stop"
        if failure.status < 300 and codes & _BAD_INPUT_CODES:
            return "fail"
        return super().classify(failure)

    def images(self, request: Request) -> dict[str, Any]:
        sizes = [len(image.data) for image in request.images]
        if not sizes:
            return {}
        if len(sizes) > _MAX_IMAGES or max(sizes) > 4 * MEBIBYTE or sum(sizes) > 8 * MEBIBYTE:
            raise BadRequest(
                f"{self.model.name} takes {_MAX_IMAGES} images at most, of 4 MiB each and 8 MiB "
                "together: send fewer or smaller ones"
            )
        return {"images": [data_url(image) for image in request.images]}


class Clef(WorkersAI):
    min_options = 2
    most_questions = 64

    def payload(self, request: Request) -> dict[str, Any]:
        questions = {}
        ids = wire_ids(request.questions, _QUESTION_ID)
        for wire_id, (name, question) in zip(ids, request.questions.items(), strict=True):
            written = questions[wire_id] = self.write(name, question)
            if not written.get("instructions"):
                written["instructions"] = DEFAULT_INSTRUCTIONS
        return {
            "model": self.model.id,
            "state": request.state,
            "questions": questions,
            **self.images(request),
            **self.model.options,
        }

    def read_answers(self, request: Request, result: dict[str, Any]) -> dict[str, Answer]:
        return read_decisions(request, wire_ids(request.questions, _QUESTION_ID), result)


class CloudflareJev(WorkersAI):
    """The request goes under `input`, and the reply comes in a second envelope."""

    family: ClassVar = {}
    envelopes = 2

    @classmethod
    def serves(cls, model: Model) -> bool:
        return model.id.startswith("typesafe/")

    @classmethod
    def entry_for(cls, model_id: str) -> Entry | None:
        if not JEV_ID.fullmatch(model_id):
            return None
        return super().entry_for(jev_id(model_id, "typesafe/"))

    def default_path(self) -> str:
        return self.run_path()

    def payload(self, request: Request) -> dict[str, Any]:
        if request.images:
            raise BadRequest(
                f"{self.model.name} takes no images through Cloudflare: ask jev or clef"
            )
        inner = super().payload(request)
        return {"model": inner.pop("model"), "input": inner}
