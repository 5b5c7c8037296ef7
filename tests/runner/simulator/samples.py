"""Valid requests for each route, which tests then vary."""

from base64 import b64encode

import orjson

from tests.runner.providers.wire import picture

HEADERS = {"Authorization": "Bearer any-key", "Anthropic-Version": "2026-10-21"}
SYSTEM_ONE = "/v1/systemone"
MESSAGES = "/v1/messages"
CHAT = "/v1/chat/completions"
WORKERS_AI = "/client/v4/accounts/a1/ai/run/@cf/cloudflare/"
CLEF = f"{WORKERS_AI}clef"
CLAIRIC = f"{WORKERS_AI}clairic"
PNG = b64encode(picture(280, 280).data).decode()

STATE = "The toaster is broken. Please refund my payment."
WISH = {
    "type": "choice",
    "instructions": "What is wanted?",
    "criteria": {"exchange": "another size", "refund": "the payment back", "manual": None},
}
BROKEN = {"type": "noul", "instructions": "Is the toaster broken?"}
DAMAGE = {"type": "score", "instructions": "How bad?", "criteria": ["new", "worn", "broken"]}
QUESTIONS = {"wish": WISH, "broken": BROKEN, "damage": DAMAGE}


def turn(text):
    text = text if isinstance(text, str) else orjson.dumps(text).decode()
    return [{"role": "user", "content": text}]


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


BODIES = {
    SYSTEM_ONE: {"model": "jev-1.14.0", "state": STATE, "questions": QUESTIONS},
    CLEF: {"model": "clef", "state": STATE, "questions": QUESTIONS},
    CLAIRIC: {"model": "clairic", "state": STATE, "fields": {"item": {"type": "text"}}},
    MESSAGES: {"model": "claude-haiku-5-5", "max_tokens": 16_000, "messages": turn(STATE)},
    CHAT: {"model": "some-model", "messages": turn(STATE)},
}


def post(service, path, headers=HEADERS, **changes):
    body = BODIES.get(path, BODIES[CLEF]) | changes
    return service.handle("POST", path, headers, orjson.dumps(body))


def reply(service, path, **changes):
    response = post(service, path, **changes)
    assert response.status == 200, response.body
    document = orjson.loads(response.body)
    return document.get("result", document)
