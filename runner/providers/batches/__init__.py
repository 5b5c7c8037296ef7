"""Anthropic's and OpenAI's batch APIs. Requests and replies are those of the ordinary routes."""

from runner.providers import provider_of
from specs.model import Model

BATCH_PRICE_FACTOR = 0.5
DEFAULT_BATCH_SIZE = 10_000


def batch_size(model: Model) -> int:
    """The most requests in one of the model's batches. 0 if it has no batch API.

    Few other hosts have one, so a model there is batched only if its entry gives a size.
    """
    if model.batch_size is not None:
        return model.batch_size
    is_at_vendor = model.host is None and model.base_url is None
    return DEFAULT_BATCH_SIZE if is_at_vendor and provider_of(model).batch_format else 0
