"""Turning what callers pass (text, chat messages or ids, in any mix) into rows of ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from toyfast import _core
from toyfast.engine.text import Ids, Row, Text, Tokenizer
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


def is_text(row: object) -> bool:
    return isinstance(row, str) or (
        isinstance(row, list | tuple) and bool(row) and isinstance(row[0], Mapping)
    )


def needed(tokenizer: Tokenizer | None) -> Tokenizer:
    if tokenizer is None:
        raise InputError("this model has no tokenizer, so it takes and gives token ids only")
    return tokenizer


def to_ids(rows: Sequence[Any], encode: Callable[[Sequence[Text]], Sequence[Ids]]) -> Sequence[Ids]:
    """Encode the rows that are text and leave the rest for the core to check."""
    if _core.holds_only_ids(rows):
        return rows
    texts = list(map(is_text, rows))
    if all(texts):
        return encode(rows)
    # Rows of ids are blanked, not dropped, so that an error names the caller's row.
    encoded = encode([row if text else "" for row, text in zip(rows, texts, strict=True)])
    return [ids if text else row for row, ids, text in zip(rows, encoded, texts, strict=True)]
