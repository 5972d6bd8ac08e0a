"""Checking and converting each distinct text of a batch once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from toyfast.engine.text import Text, Texts
from toyfast.errors import InputError

Result = TypeVar("Result")

_BODIES = {"content", "tool_calls"}


def each_distinct(
    convert: Callable[..., Result], role: str, *columns: Texts
) -> tuple[list[Result], list[int]]:
    """`convert` of each distinct row of `columns`, and each row's place among the results."""
    seen: dict[Hashable, int] = {}
    places = [seen.setdefault(key, len(seen)) for key in zip(*map(_keys, columns), strict=True)]
    results = []
    for row in first_rows(places):
        try:
            results.append(convert(*[_checked(column[row]) for column in columns]))
        except InputError as error:
            raise InputError(f"{role} {row}: {error}") from None
    return results, places


def _keys(texts: Texts) -> list[Hashable]:
    return [text if text is None or isinstance(text, str) else (repr(text),) for text in texts]


def first_rows(places: Sequence[int]) -> list[int]:
    """The row at which each place first occurs. Places are numbered in that order."""
    rows: list[int] = []
    for row, place in enumerate(places):
        if place == len(rows):
            rows.append(row)
    return rows


def _checked(text: Text | None) -> Text | None:
    if isinstance(text, str):
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"expected Unicode text, got half of a character at {error.start}") from None
    elif text is not None:
        for message in text:
            if not (isinstance(message, Mapping) and "role" in message and message.keys() & _BODIES):
                raise InputError(
                    f"expected each chat message to have a role and content, got {message!r:.80}"
                )
    return text
