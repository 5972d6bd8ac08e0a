"""Tokenizers from objects that the caller already holds."""

from collections.abc import Iterable, Mapping, Set
from functools import partial
from typing import Any

from toyfast.engine.subwords import Subwords, TextSettings, parse_backend
from toyfast.engine.text import Tokenizer, WordList
from toyfast.errors import InputError


def as_tokenizer(source: Any) -> Tokenizer:
    """A copy of a list of words, or of a tokenizers or transformers tokenizer. One of ours is kept."""
    if isinstance(source, WordList | Subwords):
        return source
    backend = getattr(source, "backend_tokenizer", source)
    if hasattr(backend, "to_str"):
        template = getattr(source, "chat_template", None)
        special_tokens = getattr(source, "special_tokens_map", {})
        settings = TextSettings(
            chat_template=template.get("default") if isinstance(template, Mapping) else template,
            special_tokens={role: token for role, token in special_tokens.items() if isinstance(token, str)},
            split_special_tokens=bool(getattr(backend, "encode_special_tokens", False)),
            clean_up_spaces=bool(getattr(source, "clean_up_tokenization_spaces", False)),
        )
        return Subwords(partial(parse_backend, backend.to_str()), settings, "tokenizer")
    if isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping | Set):
        return WordList(source)
    raise InputError(
        "tokenizer: expected a list of words in the order of their ids, or a tokenizers or transformers "
        f"tokenizer, got {type(source).__name__}"
    )
