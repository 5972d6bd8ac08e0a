"""Chat templates, rendered in jinja2's sandbox with the names that transformers offers them."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from toyfast.engine.text import Messages
from toyfast.errors import InputError

MAX_TEMPLATE_CHARACTERS = 2**17
# Stands after an unfinished message, to find where the template has put its end.
_OPEN_END = "TOYFAST_OPEN_END"


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for trainers, and adds nothing to it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Unlike jinja2's own filter, this keeps the order of keys and escapes nothing for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        if len(source) > MAX_TEMPLATE_CHARACTERS:
            raise InputError(
                f"the chat template has {len(source):,} characters; expected at most "
                f"{MAX_TEMPLATE_CHARACTERS:,}"
            )
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(
            special_tokens,
            tools=None,
            documents=None,
            raise_exception=_raise_exception,
            strftime_now=datetime.now().strftime,
        )
        try:
            self._template = sandbox.from_string(source)
        except (TemplateError, SyntaxError, RecursionError) as error:
            raise InputError(f"the chat template is not valid: {error}") from None
        # Every rendering copies these, which for jinja2's own chain of mappings takes a third of its time.
        self._template.globals = dict(self._template.globals)

    def whole(self, messages: Messages) -> str:
        """A finished conversation."""
        return self._render(messages, add_generation_prompt=False)

    def opening(self, messages: Messages) -> str:
        """The text that the assistant continues: a new turn, or its own message if that comes last."""
        last = messages[-1]
        if last["role"] != "assistant" or not isinstance(last.get("content"), str):
            return self._render(messages, add_generation_prompt=True)
        unfinished = {**last, "content": last["content"] + _OPEN_END}
        text, found, _ = self.whole([*messages[:-1], unfinished]).rpartition(_OPEN_END)
        if not found:
            raise InputError("the chat template leaves out the assistant's last message")
        return text

    def _render(self, messages: Messages, add_generation_prompt: bool) -> str:
        try:
            return self._template.render(messages=messages, add_generation_prompt=add_generation_prompt)
        except Exception as error:  # a template is a program, and can fail in any way
            raise InputError(f"the chat template refused these messages: {error}") from None
