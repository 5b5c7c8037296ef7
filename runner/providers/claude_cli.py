"""`claude -p`: the Claude Code program, run once for each call under the user's own login."""

import os
import re
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import orjson
from anyio.abc import ByteReceiveStream, Process

from runner.providers.anthropic import MAX_UNIONS, AnthropicMessages, content_blocks
from runner.providers.base import (
    MAX_REPLY_BYTES,
    DecodedReply,
    Provider,
    Reply,
    Transport,
    TransportError,
    Verdict,
)
from runner.providers.billing import messages_bill
from runner.providers.credentials import KeyCommand
from runner.providers.decoding import (
    Unusable,
    amount,
    mapping,
    one_line,
    parse_object,
    sequence,
    text,
    tokens,
)
from runner.providers.encoding import check_size, estimate_tokens, to_json
from runner.providers.failures import Failure, classify_for_llm
from runner.providers.llm import SYSTEM_PROMPT, read_text, read_values, reply_schema, split_for_llm
from specs.errors import BadRequest, UserError
from specs.model import Model
from specs.questions import Request

_PROGRAM = "claude"
_KEY_VARIABLES = (*AnthropicMessages.vendor.key_variables, "CLAUDE_CODE_OAUTH_TOKEN")
_NOT_INHERITED = {
    # These are set for the API's models. Here they would win over the login, and bill the key.
    *AnthropicMessages.vendor.key_variables,
    AnthropicMessages.vendor.url_variable,
    AnthropicMessages.vendor.headers_variable,
    "CLAUDE_CODE_SIMPLE",  # Bare mode, which reads no login.
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
# No tools, hooks, skills, servers or project files: each would change the prompt and its cost.
_ISOLATION = (
    *("--safe-mode", "--tools", "", "--setting-sources", "user"),
    *("--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
)
# Plain input is text alone. The message stream carries images, and forces the same on output.
_STREAMED = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
_MAX_ARGUMENT_BYTES = 120_000
_MAX_INPUT_BYTES = 10_000_000
_OVERHEAD_TOKENS = 700
_NO_ANSWER = ("error_max_turns", "error_max_structured_output_retries")
_FAILS_EVERY_CALL = re.compile(
    r"/login|not logged in|invalid api key|credit balance|(usage|spend|weekly|session) limit"
    r"|hit your (\w+ ){0,3}limit|unknown (option|argument)|issue with the selected model"
    r"|\bdisabled\b.{0,60}\b(subscription|organization)|\b(subscription|organization)\b.{0,60}"
    r"\bdisabled|\boauth\b.{0,40}\b(expired|revoked)",
    re.IGNORECASE,
)
_FAILS_THIS_CALL = re.compile(r"prompt is too long|request too large|exceeds 10 ?MB", re.IGNORECASE)


class ClaudeCli(Provider):
    name = "claude-cli"
    vendor = AnthropicMessages.vendor
    is_llm = True
    account_name = "claude-cli"

    @classmethod
    def key_variable(cls, model: Model) -> None:
        return None

    @classmethod
    def open(
        cls, model: Model, simulator_url: str | None, key_command: KeyCommand | None
    ) -> Provider:
        """The simulator has no program to run, so it is asked as the program would ask."""
        if simulator_url is not None:
            return AnthropicMessages(model, simulator_url, None)
        if key_command:
            raise UserError(f"{model.name} uses the program's own login: remove its key_command")
        return cls(model)

    def __init__(self, model: Model) -> None:
        self.model = model
        self.program = _find_program(model)
        self.effort = mapping(model.options.get("output_config")).get("effort", "medium")
        if self.effort not in _EFFORTS or model.options.keys() - {"output_config"}:
            raise UserError(
                f"the only option of {model.name} is output_config.effort: {', '.join(_EFFORTS)}"
            )
        self.secrets = tuple(key for name in _KEY_VARIABLES if (key := os.environ.get(name)))
        inherited = {name: os.environ[name] for name in os.environ if name not in _NOT_INHERITED}
        # The variable wins over --effort, and retries are the engine's to make and to record.
        self._environment = inherited | {
            "CLAUDE_CODE_EFFORT_LEVEL": self.effort,
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        if model.max_output_tokens:
            self._environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(model.max_output_tokens)

    def split(self, request: Request) -> list[Request]:
        return split_for_llm(request, self.model.max_questions, MAX_UNIONS)

    def encode(self, request: Request) -> bytes:
        schema = reply_schema(request, enums=False)
        if len(to_json(schema)) > _MAX_ARGUMENT_BYTES:
            raise BadRequest(
                f"too many questions for one command line: set max_questions for {self.model.name}"
            )
        call = {
            "model": self.model.id,
            "effort": self.effort,
            "system": SYSTEM_PROMPT,
            "schema": schema,
            "content": content_blocks(request, self.model.prompt_layout),
        }
        return check_size(to_json(call), _MAX_INPUT_BYTES, self.model.name)

    def estimate_input_tokens(self, request: Request, body: bytes) -> int:
        return estimate_tokens(request, body, _OVERHEAD_TOKENS)

    async def send(self, transport: Transport, body: bytes) -> Reply:
        """The reply's status is the exit status, and its one header is the program's stderr."""
        call = orjson.loads(body)
        command = [
            *(self.program, "-p", "--model", call["model"], "--effort", call["effort"]),
            *("--system-prompt", call["system"], "--json-schema", to_json(call["schema"]).decode()),
            *_ISOLATION,
        ]
        if len(call["content"]) == 1:
            command += ("--output-format", "json")
            prompt = call["content"][0]["text"].encode()
        else:
            command += _STREAMED
            message = {"type": "user", "message": {"role": "user", "content": call["content"]}}
            prompt = orjson.dumps(message) + b"\n"
        # The program obeys the settings in its folder, and anyone can write to the shared one.
        with tempfile.TemporaryDirectory(prefix="runner-claude-") as folder:
            return await _run(command, prompt, folder, self._environment)

    def decode(self, request: Request, reply: Reply) -> DecodedReply:
        result = _result(reply.body)
        if result is None:
            output = reply.headers.get("stderr") or reply.body[:8000].decode(errors="replace")
            message = f"claude gave no result (exit status {reply.status}): {one_line(output)}"
            return DecodedReply(_verdict(None, None, message), error=message)
        reading = self._account(result)
        if result.get("is_error") or result.get("subtype") != "success":
            parts = [result.get("subtype"), result.get("result"), *sequence(result.get("errors"))]
            said = ": ".join(filter(None, map(text, parts)))
            message = one_line(said.removeprefix("success: "))
            status = tokens(result.get("api_error_status"))
            reading.http_status = status if status and status < 600 else None
            reading.verdict = _verdict(result.get("subtype"), reading.http_status, message)
            reading.error = f"claude failed: {message}"
            return reading
        try:
            if values := mapping(result.get("structured_output")):
                reading.answers = read_values(request, values)
            else:
                reading.answers = read_text(request, text(result.get("result")) or "")
        except Unusable as error:
            reading.verdict, reading.error = "invalid", str(error)
        return reading

    def _account(self, result: dict[str, Any]) -> DecodedReply:
        reading = DecodedReply("ok", request_id=text(result.get("session_id")))
        reading.reported_ms = amount(result.get("duration_api_ms"))
        reading.cost_usd = amount(result.get("total_cost_usd"))
        bill = messages_bill(result)
        reading.input_tokens, reading.output_tokens = bill.input_tokens, bill.output_tokens
        reading.cached_tokens = bill.cache_read or None
        # The program may call a second model for chores of its own.
        output_tokens = {
            name: tokens(mapping(usage).get("outputTokens")) or 0
            for name, usage in mapping(result.get("modelUsage")).items()
        }
        reading.served_model = max(output_tokens, key=output_tokens.__getitem__, default=None)
        return reading


def _find_program(model: Model) -> str:
    program = shutil.which(_PROGRAM)
    if program is None:
        raise UserError(
            f"{model.name} needs the {_PROGRAM} program on PATH: install Claude Code, or add "
            "--simulate to run without it"
        )
    return str(Path(program).absolute())


def _result(output: bytes) -> dict[str, Any] | None:
    """The whole output, or its last line when a stream or a notice comes first."""
    document = parse_object(output) or parse_object(output.rstrip().rpartition(b"\n")[2])
    return document if document.get("type") == "result" else None


def _verdict(subtype: Any, http_status: int | None, message: str) -> Verdict:
    if subtype in _NO_ANSWER:
        return "invalid"
    if subtype == "error_max_budget_usd" or _FAILS_EVERY_CALL.search(message):
        return "stop"
    if _FAILS_THIS_CALL.search(message):
        return "fail"
    return classify_for_llm(Failure(http_status, message, {})) if http_status else "retry"


async def _run(
    command: list[str], prompt: bytes, folder: str, environment: dict[str, str]
) -> Reply:
    try:
        # In a session of its own, a Ctrl-C at the terminal does not cut a paid call short.
        process = await anyio.open_process(
            command, cwd=folder, env=environment, start_new_session=True
        )
    except OSError as error:
        raise TransportError(f"cannot start {command[0]}: {error.strerror}", sent=False) from None
    stdout, stderr = bytearray(), bytearray()
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_collect, process, process.stdout, stdout)
            tasks.start_soon(_collect, process, process.stderr, stderr)
            assert process.stdin is not None
            # A program that ends without reading its input says why on its other streams.
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                await process.stdin.send(prompt)
                await process.stdin.aclose()
        status = await process.wait()
    except BaseException:
        _kill(process)
        raise
    finally:
        with anyio.CancelScope(shield=True):
            await process.aclose()
    if max(len(stdout), len(stderr)) > MAX_REPLY_BYTES:
        raise TransportError(f"{_PROGRAM} wrote more than {MAX_REPLY_BYTES:,} bytes")
    return Reply(status, {"stderr": stderr.decode(errors="replace")}, bytes(stdout))


async def _collect(process: Process, stream: ByteReceiveStream | None, into: bytearray) -> None:
    assert stream is not None
    async for chunk in stream:
        if len(into) <= MAX_REPLY_BYTES:
            into += chunk
        else:
            _kill(process)


def _kill(process: Process) -> None:
    """The program and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
