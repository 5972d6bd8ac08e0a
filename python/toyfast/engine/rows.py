"""Turning what callers pass (text, chat messages or ids, in any mix) into rows of ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from toyfast import _core
from toyfast.engine.text import Ids, Row, Texts, Tokenizer
from toyfast.errors import InputError


def as_rows(rows: Iterable[Row], name: str) -> Sequence[Any]:
    """`rows` as a list. A lone string or mapping would otherwise pass as one row per character or key."""
    if isinstance(rows, str | bytes | Mapping | set) or not isinstance(rows, Iterable):
        raise InputError(f"{name}: expected a list of rows, got one {type(rows).__name__}; wrap it in a list")
    return rows if isinstance(rows, list | tuple) else list(rows)


def as_pairs(prompts: Iterable[Row], responses: Iterable[Row]) -> tuple[Sequence[Any], Sequence[Any]]:
    first, second = as_rows(prompts, "prompts"), as_rows(responses, "responses")
    if len(first) != len(second):
        raise InputError(f"expected one response for each of {len(first)} prompts, got {len(second)}")
    return first, second


def needed(tokenizer: Tokenizer | None) -> Tokenizer:
    if tokenizer is None:
        raise InputError(
            "this model has no tokenizer (tokenizer.json or a word list), so it works on token ids only"
        )
    return tokenizer


def texts_of(rows: Sequence[Any], role: str) -> Texts:
    """`rows` with None in place of each that is not text. The core checks those."""
    if set(map(type, rows)) == {str}:
        return rows
    if _core.holds_only_ids(rows):
        return [None] * len(rows)
    return [row if _is_text(row, role, index) else None for index, row in enumerate(rows)]


def _is_text(row: object, role: str, index: int) -> bool:
    if isinstance(row, Mapping):
        raise InputError(f"{role} {index}: expected a list of chat messages, got one; wrap it in a list")
    if not isinstance(row, list | tuple) or not row:
        return isinstance(row, str)
    if isinstance(row[0], str):
        raise InputError(
            f"{role} {index}: expected a str, token ids or chat messages, got a list of str; "
            "join the words into one str"
        )
    return isinstance(row[0], Mapping)


def has_text(texts: Texts) -> bool:
    return texts.count(None) < len(texts)


def with_encoded(rows: Sequence[Any], texts: Texts, encoded: Sequence[Ids]) -> Sequence[Ids]:
    """`rows`, with the ids of each text in its place."""
    if None not in texts:
        return encoded
    return [row if text is None else ids for row, text, ids in zip(rows, texts, encoded, strict=True)]


def to_ids(rows: Sequence[Any], encode: Callable[[Texts], Sequence[Ids]], role: str = "row") -> Sequence[Ids]:
    """Encode the rows that are text and leave the rest for the core to check."""
    if _core.holds_only_ids(rows):
        return rows
    texts = texts_of(rows, role)
    return with_encoded(rows, texts, encode(texts)) if has_text(texts) else rows
