"""Holds an image to the sizes that Jev takes. Its service refuses the rest, and resizes nothing."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO

from runner.providers.encoding import MEBIBYTE
from specs.errors import BadRequest
from specs.model import Model
from specs.questions import Image

MIN_SIDE = 280
MAX_SIDE = 1568
MAX_BYTES = 16 * MEBIBYTE
_MAX_SCALED_PIXELS = 80_000_000
_JPEG_QUALITY = 92


def is_jev(model: Model) -> bool:
    return model.provider == "systemone" and "jev" in re.split("[/-]", model.id)


def fit_for_jev(image: Image, model: str) -> Image:
    """The image as it is, or scaled if it allows that. Raises `BadRequest` otherwise."""
    if not needs_scaling(image, model):
        return image
    with _reading():
        return _scaled(image)


def needs_scaling(image: Image, model: str) -> bool:
    """Raises `BadRequest` for an image that does, and may not be scaled. No pixel is decoded."""
    from PIL import Image as Pillow

    with _reading(), Pillow.open(BytesIO(image.data)) as opened:
        width, height = opened.size
        is_animated = opened.format == "PNG" and getattr(opened, "is_animated", False)
    if image.format == "webp" or is_animated:
        fault = f"takes no {'animated PNG' if is_animated else 'WebP'}"
    elif min(width, height) < MIN_SIDE or max(width, height) > MAX_SIDE:
        fault = f"takes {MIN_SIDE} to {MAX_SIDE:,} pixels a side, not {width:,} by {height:,}"
    elif len(image.data) > MAX_BYTES:
        fault = f"takes images of at most {MAX_BYTES // MEBIBYTE} MiB"
    else:
        return False
    if not image.scalable:
        raise BadRequest(
            f"{model} {fault}: convert the image, or allow scaling with scale_images = true "
            "under [cases] or Image(..., scalable=True)"
        )
    if width * height > _MAX_SCALED_PIXELS:
        raise BadRequest(f"an image of {width:,} by {height:,} pixels is too large to scale")
    return True


@contextmanager
def _reading() -> Iterator[None]:
    from PIL import Image as Pillow

    try:
        with warnings.catch_warnings(action="ignore", category=Pillow.DecompressionBombWarning):
            yield
    except (OSError, SyntaxError, Pillow.DecompressionBombError) as error:
        raise BadRequest(f"an image cannot be read ({type(error).__name__})") from None


@lru_cache(maxsize=4)
def _scaled(image: Image) -> Image:
    """Keeps the proportions. A side that is still too short is padded, at the right or below."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    with Pillow.open(BytesIO(image.data)) as opened:
        upright = ImageOps.exif_transpose(opened).convert("RGBA")
    scale = min(max(1, MIN_SIDE / min(upright.size)), MAX_SIDE / max(upright.size))
    width, height = (max(1, round(side * scale)) for side in upright.size)
    resized = upright.resize((width, height), Pillow.Resampling.LANCZOS)
    canvas = Pillow.new("RGB", (max(width, MIN_SIDE), max(height, MIN_SIDE)), "white")
    canvas.paste(resized, mask=resized)
    written = BytesIO()
    if image.format == "jpeg":
        canvas.save(written, "JPEG", quality=_JPEG_QUALITY)
        return Image(written.getvalue(), "jpeg")
    canvas.save(written, "PNG")
    return Image(written.getvalue(), "png")
