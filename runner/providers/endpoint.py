"""Where a model is, and which key may go there. No message repeats a variable's value."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from specs.errors import UserError
from specs.model import Model

SIMULATED = "simulated"
_SIMULATOR_KEY = "simulator-key"
_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True, slots=True)
class Vendor:
    base_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    """The usual one first, then any that stand in for it."""


_ANTHROPIC = Vendor(
    "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
)
_CLOUDFLARE = Vendor(
    "https://api.cloudflare.com/client/v4", "CLOUDFLARE_BASE_URL", ("CLOUDFLARE_API_TOKEN",)
)
VENDORS = {
    "systemone": Vendor("https://api.typesafe.ai", "TYPESAFE_BASE_URL", ("TYPESAFE_API_KEY",)),
    "cloudflare": _CLOUDFLARE,
    "clairic": _CLOUDFLARE,
    "anthropic": _ANTHROPIC,
    "claude-cli": _ANTHROPIC,
    "openai": Vendor("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    at_vendor: bool
    """Whether this is the vendor's own host."""
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)


def find_endpoint(model: Model, simulator_url: str | None) -> Endpoint:
    vendor = VENDORS[model.provider]
    if simulator_url is not None:
        base_url = simulator_url.rstrip("/") + urlsplit(vendor.base_url).path
        return Endpoint(base_url, at_vendor=False, key=_SIMULATOR_KEY)
    base_url = _base_url(model, vendor)
    variable = key_variable(model)
    key = os.environ.get(variable) if variable else None
    if variable and not key:
        raise UserError(
            f"{model.name} needs a key: set {variable}, or add --simulate to run without one"
        )
    if key and not _VISIBLE_ASCII.fullmatch(key):
        raise UserError(
            f"{variable} holds a space, a line break or another character that no key has: "
            "set it to the key alone"
        )
    return Endpoint(base_url, _is_at(vendor, base_url), variable, key)


def key_variable(model: Model) -> str | None:
    """The variable whose key is sent, set or not. None when the model goes without a key."""
    if model.provider == "claude-cli":
        return None
    vendor = VENDORS[model.provider]
    usual = vendor.key_variables[0]
    if model.key_variable and (model.key_variable != usual or model.base_url):
        return model.key_variable
    at_vendor = _is_at(vendor, _base_url(model, vendor))
    if model.base_url and not at_vendor:
        # A file can come from anyone, so an address in it gets no key that it does not name.
        return None
    needed = usual if at_vendor or model.key_variable else None
    return next((name for name in vendor.key_variables if os.environ.get(name)), needed)


def cloudflare_account(model: Model) -> str:
    account = os.environ.get("CLOUDFLARE_ACCOUNT_ID")
    if not account:
        raise UserError(
            f"{model.name} needs an account: set CLOUDFLARE_ACCOUNT_ID, or add --simulate to run "
            "without one"
        )
    if not re.fullmatch(r"[A-Za-z0-9_-]+", account):
        raise UserError("CLOUDFLARE_ACCOUNT_ID holds more than an id: set it to the id alone")
    return account


def _is_at(vendor: Vendor, base_url: str) -> bool:
    return urlsplit(base_url.lower())[:2] == urlsplit(vendor.base_url)[:2]


def _base_url(model: Model, vendor: Vendor) -> str:
    if model.base_url is not None:
        url, source = model.base_url, f"the base_url of {model.name}"
    else:
        url, source = os.environ.get(vendor.url_variable) or vendor.base_url, vendor.url_variable
    url = url.strip().rstrip("/")
    if not _is_base_url(url):
        raise UserError(
            f"{source} must be an http:// or https:// address with no password, query or spaces, "
            f"such as {vendor.base_url}"
        )
    return url


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and "@" not in parts.netloc
            and _VISIBLE_ASCII.fullmatch(url)
            and not re.search(r"[?#\\]", url)
        )
    except ValueError:
        return False
