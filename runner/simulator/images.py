"""Images are checked and charged for, but never looked at."""

from base64 import b64decode
from io import BytesIO
from typing import Any

IMAGE_TOKENS = 1000
_SIGNATURES = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "webp": b"RIFF", "gif": b"GIF8"}
EVERY_FORMAT = tuple(_SIGNATURES)


def image_bytes(encoded: Any, kind: Any, allowed: tuple[str, ...]) -> int:
    """The size of a base64 image. Raises `ValueError` unless it is the `kind` that it claims."""
    name = str(kind).removeprefix("image/").replace("jpg", "jpeg")
    if name not in allowed:
        raise ValueError(f"the image format must be one of {', '.join(allowed)}")
    if not isinstance(encoded, str):
        raise ValueError("the image data must be base64 text")
    data = b64decode(encoded, validate=True)
    if not data.startswith(_SIGNATURES[name]):
        raise ValueError(f"the image data is not {name}")
    return len(data)


def image_sides(encoded: str) -> tuple[int, int]:
    """The width and height of a base64 image. Raises `ValueError`."""
    from PIL import Image

    try:
        with Image.open(BytesIO(b64decode(encoded))) as image:
            return image.size
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("the image cannot be read") from None


def check_url(url: str) -> None:
    """As OpenAI takes an image. One on the web is not fetched."""
    if not url.startswith(("http://", "https://")):
        data_url_bytes(url, EVERY_FORMAT)


def data_url_bytes(url: str, allowed: tuple[str, ...]) -> int:
    """As `image_bytes`, for a `data:image/png;base64,...` URL."""
    head, found, encoded = url.partition(";base64,")
    if not found or not head.startswith("data:"):
        raise ValueError("an image must be a base64 data URL")
    return image_bytes(encoded, head.removeprefix("data:"), allowed)
