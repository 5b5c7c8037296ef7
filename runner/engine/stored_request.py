"""A request as the store keeps it. The `calls` view puts the case's text back."""

import base64
from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from specs.errors import BadRequest
from specs.questions import Image

MAX_STORED_REQUEST_BYTES = 16 * 2**20
CASE_TEXT = b"<case text>"
SHORTEST_LEFT_OUT_BYTES = 64

_VALIDATOR = msgspec.json.Decoder(msgspec.Raw)


def with_images_hashed(bodies: list[bytes], images: Sequence[Image]) -> bytes:
    request = bodies[0] if len(bodies) == 1 else b"[" + b",".join(bodies) + b"]"
    for image in images:
        if image.data:
            name = b"blake2b:" + blake2b(image.data, digest_size=16).hexdigest().encode()
            request = request.replace(base64.b64encode(image.data), name)
    if len(request) > MAX_STORED_REQUEST_BYTES:
        raise BadRequest(f"it is {len(request):,} bytes without images, and the limit is 16 MiB")
    return request


def without_case_text(request: bytes, state: bytes) -> bytes | None:
    """None where the request must stay whole. `state` is the JSON that `cases` holds."""
    if len(state) < SHORTEST_LEFT_OUT_BYTES or CASE_TEXT in request:
        return None
    if state.startswith(b'"'):
        # Without its quotes, a text is also found inside a longer prompt.
        short = request.replace(state[1:-1], CASE_TEXT)
    else:
        short = request.replace(state, b'"' + CASE_TEXT + b'"')
    if len(short) == len(request):
        return None
    try:
        _VALIDATOR.decode(short)
    except msgspec.DecodeError:
        return None  # The match began in the middle of an escape, or outside a string.
    return short
