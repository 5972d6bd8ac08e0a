"""The LLM that investigates, classifies and rates, behind the call log."""

import json
import threading
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeVar

from toyfast.diff.calls import CallLog
from toyfast.diff.endpoint import Endpoint, Message, content_of
from toyfast.diff.jobs import in_threads
from toyfast.diff.targets import Failure, digest, visible_text
from toyfast.errors import InputError
from toyfast.progress import Progress, silent

Job = TypeVar("Job")
Result = TypeVar("Result")


class Auditor:
    def __init__(self, endpoint: Endpoint, log: CallLog, progress: Progress = silent) -> None:
        if not isinstance(endpoint, Endpoint):
            raise InputError(f"auditor: expected an Endpoint, got {type(endpoint).__name__}")
        self._endpoint = endpoint
        self._log = log
        self._progress = progress

    def reply(
        self, conversation: str, messages: Sequence[Message], tools: Sequence[Message] = ()
    ) -> Message | Failure:
        """The next message. Within one named conversation, the same question is paid for once."""
        key = digest(self._endpoint.identity, conversation, messages, tools)
        message: Message | None = self._log.get(key)
        if message is None:
            self._log.permit(paid=True)
            reply = self._endpoint.reply(messages, tools)
            if isinstance(reply, Failure):
                return reply
            message = _storable({"role": "assistant", **reply})
            self._log.save({key: message})
        return message

    def ask(
        self, conversation: str, instructions: str, material: object, read: Callable[[str], Result]
    ) -> Result | Failure:
        """What `read` makes of the answer. If it raises a ValueError, the auditor is told and tries again.

        The material goes as JSON, which keeps the text of a target apart from the instructions.
        """
        messages: list[Message] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": json.dumps(material, ensure_ascii=False)},
        ]
        for _ in range(2):
            reply = self.reply(conversation, messages)
            if isinstance(reply, Failure):
                return reply
            try:
                return read(text_of(reply))
            except ValueError as error:
                complaint = str(error)
            messages.append({"role": "assistant", "content": text_of(reply) or "(no answer)"})
            messages.append({"role": "user", "content": f"That cannot be used: {complaint}. Answer again."})
        return Failure(f"the auditor's answer could not be used: {complaint}")

    def each(self, work: Callable[[Job], Result], jobs: Sequence[Job], stage: str) -> list[Result]:
        """Do jobs that wait on this auditor, as many at once as its endpoint allows."""
        finished, lock = count(1), threading.Lock()

        def counted(job: Job) -> Result:
            result = work(job)
            with lock:
                self._progress(stage, next(finished), len(jobs))
            return result

        return in_threads(counted, jobs, self._endpoint.concurrency, self._log)


def text_of(message: Message) -> str:
    return visible_text(content_of(message))


def json_object(text: str) -> dict[str, Any]:
    """The JSON object in an answer, which may have a code fence or a remark around it."""
    try:
        value = _storable(json.loads(text[text.find("{") : text.rfind("}") + 1]))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("expected one JSON object")
    return value


def _storable(value: Any) -> Any:
    """A JSON value without what JSON parsers let in and writers refuse: NaN and half surrogate pairs."""
    encoded = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(encoded, parse_constant=lambda _: None)
