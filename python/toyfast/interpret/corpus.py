"""Searching a corpus."""

import bisect
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from toyfast.errors import InputError, require_whole
from toyfast.task import Document
from toyfast.task.answers import whole_words

# Thai, Lao, Burmese, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


@dataclass(frozen=True)
class Hit:
    index: int  # among all the corpus's documents, from 0
    type: str
    text: str
    start: int  # where the first term matched


@dataclass(frozen=True)
class Search:
    searched: int  # documents of the wanted type
    matched: int
    hits: tuple[Hit, ...]  # the first `limit` of them


def search(
    documents: Iterable[Document],
    terms: str | Sequence[str] = (),
    document_type: str | None = None,
    regex: bool = False,
    limit: int | None = 20,
) -> Search:
    """The documents that hold every term, in any case. A term is whole words, or a regular expression."""
    if limit is not None:
        require_whole("limit", limit, 0)
    patterns = [_compile(term, regex) for term in ([terms] if isinstance(terms, str) else terms)]
    wanted = None if document_type is None else document_type.strip().casefold()
    other_types: set[str] = set()
    hits: list[Hit] = []
    searched = matched = 0
    for index, document in enumerate(documents):
        if wanted is not None and document.type.strip().casefold() != wanted:
            other_types.add(document.type)
            continue
        searched += 1
        text = _composed(document.text)
        starts = [match.start() for pattern in patterns if (match := pattern.search(text))]
        if len(starts) < len(patterns):
            continue
        matched += 1
        if limit is None or matched <= limit:
            start = _place_as_written(document.text, starts[0]) if starts else 0
            hits.append(Hit(index, document.type, document.text, start))
    if other_types and not searched:
        types = ", ".join(map(repr, sorted(other_types)))
        raise InputError(f"type: expected one of {types:.200}, got {document_type!r}")
    return Search(searched, matched, tuple(hits))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _place_as_written(text: str, place: int) -> int:
    """Where a place of the composed text is in `text`, which may spell a letter and its accent apart."""
    if unicodedata.is_normalized("NFC", text):
        return place
    return bisect.bisect(range(len(text) + 1), place, key=lambda end: len(_composed(text[:end]))) - 1


def _compile(term: str, regex: bool) -> re.Pattern[str]:
    if not term.strip():
        raise InputError("expected a search term, got a blank one")
    term = _composed(term)
    phrase = " ".join(term.split())
    literal = re.escape(phrase) if _UNSPACED.search(phrase) else whole_words(phrase)
    literal = literal.replace(re.escape(" "), r"\s+")  # a phrase may run over a line break
    try:
        return re.compile(term if regex else literal, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{term!r} is not a regular expression: {error}") from None
