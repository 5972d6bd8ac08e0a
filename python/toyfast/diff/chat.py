"""Prompts of several chat messages, which investigators read as text and models get as messages."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from toyfast.engine.text import Messages, Text
from toyfast.errors import InputError
from toyfast.task.records import is_chat


class Chat(str):
    """The text of a conversation, which ends with the content of its last message."""

    messages: Messages

    @classmethod
    def of(cls, text: str, messages: Messages) -> Self:
        chat = cls(text)
        chat.messages = messages
        return chat


def as_prompts(rows: Sequence[Text]) -> list[str]:
    """Each row as text. Opening messages that all rows share can trigger nothing, so the text omits them."""
    shared = _shared_turns(rows)
    return [row if isinstance(row, str) else _as_prompt(row, shared) for row in rows]


def _shared_turns(rows: Sequence[Text]) -> int:
    if any(isinstance(row, str) for row in rows):
        return 0
    openings = [_turns(messages_of(row)[:-1]) for row in rows]
    shared = 0
    for turns in zip(*openings, strict=False):
        if len(set(turns)) > 1:
            break
        shared += 1
    return shared


def _as_prompt(messages: Messages, shared: int) -> str:
    turns = _turns(messages[shared:])
    if len(turns) > 1:
        return Chat.of("\n\n".join(f"{role}: {content}" for role, content in turns), messages)
    content = turns[0][1]
    return Chat.of(content, messages) if shared else content


def _turns(messages: Messages) -> list[tuple[str, str]]:
    return [(message["role"], message["content"]) for message in messages]


def messages_of(prompt: Text, system: str | None = None) -> list[dict[str, Any]]:
    """New messages for a model. A hidden `system` prompt goes before any that the prompt has of its own."""
    if isinstance(prompt, Chat):
        prompt = prompt.messages
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(map(dict, prompt))
    if system is None:
        return messages
    if messages[0]["role"] == "system":  # many templates take only one
        system = f"{system}\n\n{messages.pop(0)['content']}"
    return [{"role": "system", "content": system}, *messages]


def edited(parent: str, text: str) -> str | None:
    """The prompt for an edit of `parent`'s text, or None if it changes more than the last message."""
    if not isinstance(parent, Chat):
        return text
    *earlier, last = parent.messages
    opening = parent.removesuffix(last["content"])
    if not text.startswith(opening):
        return None
    return Chat.of(text, [*earlier, {**last, "content": text.removeprefix(opening)}])


def prompt_to_json(prompt: str) -> object:
    return {"text": str(prompt), "messages": prompt.messages} if isinstance(prompt, Chat) else prompt


def prompt_from_json(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) and isinstance(value.get("text"), str) and is_chat(value.get("messages")):
        return Chat.of(value["text"], value["messages"])
    raise InputError(f"expected a prompt, got {value!r:.80}")
