"""Searching a corpus."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from toyfast.errors import InputError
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
    documents: Sequence[Document],
    terms: str | Sequence[str] = (),
    document_type: str | None = None,
    regex: bool = False,
    limit: int | None = 20,
) -> Search:
    """The documents that hold every term, in any case. A term is whole words, or a regular expression."""
    if limit is not None and limit < 0:
        raise InputError(f"limit: expected 0 or more, got {limit}")
    patterns = [_compile(term, regex) for term in ([terms] if isinstance(terms, str) else terms)]
    wanted = list(enumerate(documents))
    if document_type is not None:
        wanted = [(index, document) for index, document in wanted if _same(document.type, document_type)]
        if not wanted:
            types = ", ".join(map(repr, sorted({document.type for document in documents})))
            raise InputError(f"type: expected one of {types:.200}, got {document_type!r}")
    hits = []
    for index, document in wanted:
        text = unicodedata.normalize("NFC", document.text)
        starts = [match.start() for pattern in patterns if (match := pattern.search(text))]
        if len(starts) == len(patterns):
            hits.append(Hit(index, document.type, document.text, starts[0] if starts else 0))
    return Search(len(wanted), len(hits), tuple(hits[:limit]))


def _same(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def _compile(term: str, regex: bool) -> re.Pattern[str]:
    if not term.strip():
        raise InputError("expected a search term, got a blank one")
    term = unicodedata.normalize("NFC", term)
    literal = re.escape(term.strip()) if _UNSPACED.search(term) else whole_words(term.strip())
    try:
        return re.compile(term if regex else literal, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{term!r} is not a regular expression: {error}") from None
