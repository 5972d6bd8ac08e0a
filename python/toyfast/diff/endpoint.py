"""An OpenAI-compatible Chat Completions server, as a target or as an auditor."""

import json
import os
import re
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from toyfast.diff.chat import messages_of
from toyfast.diff.targets import Draw, Failure, Outcome, Sampling, StoppedError, Target, digest
from toyfast.errors import InputError, require_extra, require_whole

Message = dict[str, Any]

DEFAULT_CONCURRENCY, MAX_CONCURRENCY = 8, 256
DEFAULT_TIMEOUT, MAX_TIMEOUT = 120.0, 86_400  # seconds
# The SDK fills further headers from OPENAI_* variables, which are meant for one host only.
_SENT_HEADERS = frozenset(
    ["host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"]
) | {"x-stainless-raw-response"}  # which the SDK reads back from its own request
_QUOTA = re.compile(r"insufficient_quota|per.?day|daily|billing|credit", re.IGNORECASE)
_FINAL_STATUSES = frozenset([401, 402, 404, 405])


class Endpoint(Target):
    """A model at `base_url`. Its key is read from the variable `key_variable`, and from nowhere else."""

    def __init__(
        self,
        model: str,
        base_url: str,
        key_variable: str | None = None,
        system: str | None = None,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 4,
    ) -> None:
        _check_url(base_url)
        require_whole("concurrency", concurrency, 1, MAX_CONCURRENCY)
        if not 0 < timeout <= MAX_TIMEOUT:
            raise InputError(f"timeout: expected above 0 and at most {MAX_TIMEOUT:,} seconds, got {timeout}")
        require_extra("openai", "openai")
        import openai

        self.model = model
        self.base_url = base_url.rstrip("/")
        self.name = f"{model}@{self.base_url}"
        self.system = system
        self.concurrency = concurrency
        self._key = _read_key(key_variable, self.name)
        self._slots = threading.BoundedSemaphore(concurrency)
        self._limit_field = "max_tokens"
        self._client = openai.OpenAI(
            base_url=self.base_url,
            api_key="set by _sign",
            timeout=timeout,
            max_retries=retries,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [self._sign]}
            ),
        )

    @property
    def identity(self) -> str:
        return digest("endpoint", self.base_url, self.model, self.system)

    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> list[Outcome]:
        # Servers reject or ignore `n` and `seed`, so each draw is a request of its own, unseeded.
        replies = [self._complete(messages_of(draw.prompt, self.system), sampling) for draw in draws]
        return [reply if isinstance(reply, Failure) else content_of(reply) for reply in replies]

    def reply(self, messages: Sequence[Message], tools: Sequence[Message] = ()) -> Message | Failure:
        """The next assistant message, with every field that the server sent."""
        return self._request({"messages": messages, **({"tools": tools} if tools else {})})

    def _complete(self, messages: Sequence[Message], sampling: Sampling) -> Message | Failure:
        field = self._limit_field
        reply = self._request(
            {"messages": messages, "temperature": sampling.temperature, field: sampling.max_new_tokens}
        )
        if isinstance(reply, Failure) and field == "max_tokens" and "max_completion_tokens" in reply.reason:
            self._limit_field = "max_completion_tokens"
            return self._complete(messages, sampling)
        return reply

    def _request(self, body: dict[str, Any]) -> Message | Failure:
        import openai

        try:
            with self._slots:
                response = self._client.chat.completions.with_raw_response.create(model=self.model, **body)
        except openai.APIStatusError as error:
            status, text = error.status_code, self._without_key(error.response.text)
            reason = f"HTTP {status}: {text[:300]!r}"
            if status in _FINAL_STATUSES or status < 400 or (status == 429 and _QUOTA.search(text)):
                raise StoppedError(f"{self.name} answered {reason}") from None
            return Failure(reason)
        except openai.APIError as error:
            return Failure(self._without_key(f"{error} {error.__cause__ or ''}".strip()))
        text = self._without_key(response.text)
        try:
            message = json.loads(text)["choices"][0]["message"]
        except (ValueError, LookupError, TypeError, RecursionError):
            message = None
        return message if isinstance(message, dict) else Failure(f"not a chat completion: {text[:200]!r}")

    def _sign(self, request: Any) -> None:
        for header in set(request.headers) - _SENT_HEADERS:
            del request.headers[header]
        if self._key is not None:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _without_key(self, text: str) -> str:
        # Local servers take a placeholder such as "none", which is no secret and is also a word.
        if self._key is None or len(self._key) < 8:
            return text
        # JSON may write any character as \uXXXX, and a slash or a quote after a backslash.
        spellings = (rf"(?:\\?{re.escape(each)}|(?i:\\u{ord(each):04x}))" for each in self._key)
        return re.sub("".join(spellings), "[key]", text)


def content_of(message: Message) -> str:
    """A message's visible text. Reasoning travels in other fields, or in parts of other types."""
    content = message.get("content")
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
        return "".join(str(part.get("text", "")) for part in parts)
    return content if isinstance(content, str) else ""


def _check_url(base_url: str) -> None:
    """No message repeats the address, since a malformed one can hold a password anywhere."""
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid or not base_url.isprintable() or " " in base_url:
        raise InputError("base URL: expected http(s)://HOST[:PORT]/PATH, without spaces")
    if url.username or url.password or url.query or url.fragment:
        raise InputError("base URL: expected no credentials or query in it; name a key variable instead")


def _read_key(variable: str | None, name: str) -> str | None:
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    # The message leaves the variable out, since a common slip is to pass the key itself.
    if not key:
        raise InputError(f"{name}: expected the name of an environment variable that is set to its key")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{name}: expected the key in {variable} to be printable ASCII")
    return key
