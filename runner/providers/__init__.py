"""The providers' wire formats, one to a file."""

from runner.providers.base import Provider
from specs.model import Model


def open_provider(model: Model, *, simulator_url: str | None = None) -> Provider:
    """Raises `UserError` if a key or address is missing or malformed. Nothing is sent.

    With `simulator_url`, no environment variable is read and no real key is used.
    """
    from runner.providers.anthropic import Anthropic
    from runner.providers.clairic import Clairic
    from runner.providers.cloudflare import Clef, HostedJev
    from runner.providers.openai import OpenAIChat
    from runner.providers.openai_decisions import OpenAIDecisions
    from runner.providers.systemone import DigitalOceanJev, SystemOne

    match model.provider:
        case "systemone" if model.host == "digitalocean":
            return DigitalOceanJev(model, simulator_url)
        case "systemone":
            return SystemOne(model, simulator_url)
        case "cloudflare" if model.id.startswith("typesafe/"):
            return HostedJev(model, simulator_url)
        case "cloudflare":
            return Clef(model, simulator_url)
        case "clairic":
            return Clairic(model, simulator_url)
        case "openai":
            return OpenAIChat(model, simulator_url)
        case "openai-decisions":
            return OpenAIDecisions(model, simulator_url)
        case "claude-cli" if simulator_url is None:
            from runner.providers.claude_cli import ClaudeCli

            return ClaudeCli(model)
        case "anthropic" | "claude-cli":
            return Anthropic(model, simulator_url)
