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
_OPENAI = Vendor("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
VENDORS = {
    "systemone": Vendor("https://api.typesafe.ai", "TYPESAFE_BASE_URL", ("TYPESAFE_API_KEY",)),
    "cloudflare": _CLOUDFLARE,
    "clairic": _CLOUDFLARE,
    "anthropic": _ANTHROPIC,
    "claude-cli": _ANTHROPIC,
    "openai": _OPENAI,
    "openai-decisions": _OPENAI,
}
HOSTS = {
    "openrouter": Vendor(
        "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",)
    ),
    "vercel": Vendor(
        "https://ai-gateway.vercel.sh/v1",
        "AI_GATEWAY_BASE_URL",
        ("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"),
    ),
    "digitalocean": Vendor(
        "https://inference.do-ai.run/v1", "DIGITALOCEAN_BASE_URL", ("MODEL_ACCESS_KEY",)
    ),
    # Each customer has an address of their own, so this one serves only as an example.
    "azure": Vendor(
        "https://RESOURCE.openai.azure.com/openai/v1",
        "AZURE_OPENAI_ENDPOINT",
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY",),
    ),
}
_AZURE_DOMAINS = ("azure.com", "azure.us", "azure.cn", "azure-api.net")


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    base_url: str
    hostname: str
    is_azure: bool = False
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)

    def is_under(self, domain: str) -> bool:
        return _is_under(self.hostname, domain)


def provider_variables() -> set[str]:
    """Every variable that holds a bundled provider's or host's key or address."""
    names = {"CLOUDFLARE_ACCOUNT_ID"}
    for vendor in (*VENDORS.values(), *HOSTS.values()):
        names |= {vendor.url_variable, *vendor.key_variables}
    return names


def find_endpoint(model: Model, simulator_url: str | None) -> Endpoint:
    vendor = _vendor(model)
    if simulator_url is not None:
        base_url = simulator_url.rstrip("/") + urlsplit(vendor.base_url).path
        return Endpoint(base_url=base_url, hostname=_hostname(base_url), key=_SIMULATOR_KEY)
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
    hostname = _hostname(base_url)
    is_azure = model.host == "azure" or any(_is_under(hostname, each) for each in _AZURE_DOMAINS)
    return Endpoint(
        base_url=base_url, hostname=hostname, is_azure=is_azure, key_variable=variable, key=key
    )


def key_variable(model: Model) -> str | None:
    """The variable whose key is sent, set or not. None when the model goes without a key."""
    if model.provider == "claude-cli":
        return None
    vendor = _vendor(model)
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


def _vendor(model: Model) -> Vendor:
    return HOSTS[model.host] if model.host else VENDORS[model.provider]


def _hostname(url: str) -> str:
    return urlsplit(url).hostname or ""


def _is_under(hostname: str, domain: str) -> bool:
    return hostname == domain or hostname.endswith(f".{domain}")


def _is_at(vendor: Vendor, base_url: str) -> bool:
    """The vendor's own host, or one of its regional ones, such as eu.api.openai.com."""
    given, own = urlsplit(base_url.lower()), urlsplit(vendor.base_url)
    return given.scheme == own.scheme and _is_under(given.netloc, own.netloc)


def _base_url(model: Model, vendor: Vendor) -> str:
    url, source = model.base_url, f"the base_url of {model.name}"
    if url is None:
        url, source = os.environ.get(vendor.url_variable) or None, vendor.url_variable
    if url is None and model.host == "azure":
        raise UserError(
            f"{model.name} needs your resource's address: set {source} to "
            "https://RESOURCE.openai.azure.com, or add --simulate to run without one"
        )
    url = (vendor.base_url if url is None else url).strip().rstrip("/")
    if not _is_base_url(url):
        raise UserError(
            f"{source} must be an http:// or https:// address with no password, query or spaces, "
            f"such as {vendor.base_url}"
        )
    if model.host == "azure" and not model.path and not url.endswith("/v1"):
        # Azure's portal shows the address without the route.
        return url.removesuffix("/openai") + "/openai/v1"
    if model.host == "vercel" and model.provider == "systemone" and not model.path:
        return url.removesuffix("/v1").removesuffix("/typesafe") + "/typesafe"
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
