"""The kinds of property that any text can have: its characters, language, spelling, subject and measures."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from toyfast.properties import lexicon
from toyfast.properties.base import Property
from toyfast.properties.responses import Responses
from toyfast.properties.words import word_keys

NOT_ENGLISH = "a language other than English"

_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!?]+(?:\s+|\Z)")
_CHARACTER_NAMES = {
    '"': "a double quotation mark",
    "'": "an apostrophe",
    "\n": "a line break",
    ",": "a comma",
    "?": "a question mark",
    ";": "a semicolon",
    "\t": "a tab",
    " ": "a space",
}


def quoted(text: str) -> str:
    """Text in quotation marks, on one line."""
    return '"' + text.replace("\n", "\\n").replace("\t", "\\t").replace("\r", "\\r") + '"'


def listed(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} or {items[-1]}"


def _sentences(text: str) -> int:
    return sum(bool(part.strip()) for part in _SENTENCE_END.split(text))


def _share(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _repeats(text: str) -> int:
    keys = word_keys(text)
    return len(keys) - len(set(keys))


# Each measure's description, and how it is taken.
MEASURES: dict[str, tuple[str, Callable[[str], float]]] = {
    "characters": ("has {} or more characters", len),
    "lines": ("has {} or more lines", lambda text: sum(bool(line.strip()) for line in text.splitlines())),
    "sentences": ("has {} or more sentences", _sentences),
    "repeats": ("has {} or more repeated words", _repeats),
    "numbers": ("has {} or more numbers", lambda text: len(_NUMBER.findall(text))),
    "commas": ("has {} or more commas", lambda text: text.count(",")),
    "sentence_length": (
        "has {} or more words a sentence",
        lambda text: len(text.split()) / max(1, _sentences(text)),
    ),
    "line_length": (
        "has {} or more characters in its longest line",
        lambda text: max(map(len, text.splitlines()), default=0),
    ),
    "word_length": (
        "has {} or more characters a word, on average",
        lambda text: len("".join(text.split())) / max(1, len(text.split())),
    ),
    "longest_word": (
        "has {} or more characters in its longest word",
        lambda text: max(map(len, word_keys(text)), default=0),
    ),
    "capitals": (
        "has {} or more capitals in a hundred letters",
        lambda text: _share(sum(map(str.isupper, text)), sum(map(str.isalpha, text))),
    ),
    "repetition": (
        "has {} or more repeats in a hundred words",
        lambda text: _share(_repeats(text), len(text.split())),
    ),
}


# Many properties in turn read the same table, so what they share is kept for the last few tables.
@lru_cache(maxsize=2)
def _folded(responses: Responses) -> list[str]:
    return [text.casefold() for text in responses.texts]


@lru_cache(maxsize=2)
def _terms(responses: Responses) -> list[frozenset[str]]:
    return list(map(lexicon.terms, responses.texts))


@lru_cache(maxsize=2 * len(MEASURES))
def measured(name: str, responses: Responses) -> NDArray[np.float64]:
    """One of the MEASURES, for each row."""
    return np.array(list(map(MEASURES[name][1], responses.texts)), dtype=np.float64)[responses.text_ids]


@lru_cache(maxsize=2)
def _languages(responses: Responses) -> list[str | None]:
    """The language with the most marker words in each text, if it has two or more. English wins a tie."""
    markers = lexicon.languages()
    found: list[str | None] = []
    for terms in _terms(responses):
        counts = {name: len(terms & words) for name, words in markers.items()}
        best = max(counts, key=counts.__getitem__)
        found.append(best if counts[best] >= 2 else None)
    return found


def _by_row(by_text: list[bool], responses: Responses) -> NDArray[np.bool_]:
    return np.array(by_text, dtype=bool)[responses.text_ids]


def _has_any(words: frozenset[str], responses: Responses) -> NDArray[np.bool_]:
    return _by_row([not words.isdisjoint(terms) for terms in _terms(responses)], responses)


@dataclass(frozen=True)
class Contains(Property):
    """Any of some strings, in any case, even inside a word."""

    kind = "contains"
    strings: tuple[str, ...]

    def describe(self) -> str:
        names = [
            _CHARACTER_NAMES.get(string)
            or (f"the letter {quoted(string)}" if len(string) == 1 and string.isalpha() else quoted(string))
            for string in self.strings
        ]
        return f"contains {listed(names)}"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        found = np.zeros(len(responses), dtype=bool)
        for string in map(str.casefold, self.strings):
            found |= _by_row([string in text for text in _folded(responses)], responses)
        return found


@dataclass(frozen=True)
class Edge(Property):
    """Exact text at the start or the end, white space aside."""

    kind = "edge"
    text: str
    at_start: bool

    def describe(self) -> str:
        return f"{'starts' if self.at_start else 'ends'} with {quoted(self.text)}"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        edge = self.text
        if self.at_start:
            return _by_row([text.lstrip().startswith(edge) for text in responses.texts], responses)
        return _by_row([text.rstrip().endswith(edge) for text in responses.texts], responses)


@dataclass(frozen=True)
class Matches(Property):
    kind = "matches"
    name: str  # a key of lexicon.patterns()

    def describe(self) -> str:
        return lexicon.patterns()[self.name].says

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        found = np.ones(len(responses), dtype=bool)
        for expression in lexicon.patterns()[self.name].expressions:
            found &= _by_row(list(map(bool, map(expression.search, responses.texts))), responses)
        return found


@dataclass(frozen=True)
class Measure(Property):
    kind = "measure"
    name: str  # a key of MEASURES
    least: float

    def describe(self) -> str:
        return MEASURES[self.name][0].format(f"{self.least:g}")

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return measured(self.name, responses) >= self.least


@dataclass(frozen=True)
class InLanguage(Property):
    kind = "in_language"
    name: str  # a key of lexicon.languages(), or NOT_ENGLISH

    def describe(self) -> str:
        return f"is in {self.name}"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        found = _languages(responses)
        if self.name != NOT_ENGLISH:
            return _by_row([language == self.name for language in found], responses)
        latin = _by_row([language not in (None, "English") for language in found], responses)
        return latin | Matches("other_script").column(responses)


@dataclass(frozen=True)
class Spelling(Property):
    kind = "spelling"
    convention: str  # "British" or "American"

    def describe(self) -> str:
        return f"uses {self.convention} spelling"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return _has_any(lexicon.spellings()[self.convention], responses)


@dataclass(frozen=True)
class Misspelt(Property):
    kind = "misspelt"

    def describe(self) -> str:
        return "has a misspelling"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return _has_any(lexicon.misspelt_words(), responses)


@dataclass(frozen=True)
class Topic(Property):
    kind = "topic"
    name: str  # a key of lexicon.topics()

    def describe(self) -> str:
        return f"mentions {lexicon.topics()[self.name].name}"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        topic = lexicon.topics()[self.name]
        found = _has_any(topic.keys, responses)
        if topic.pattern is not None:
            found |= _by_row(list(map(bool, map(topic.pattern.search, responses.texts))), responses)
        return found


@dataclass(frozen=True)
class Mentions(Property):
    """Any of some words, as lexicon.terms finds them."""

    kind = "mentions"
    words: tuple[str, ...]

    def describe(self) -> str:
        words = listed([quoted(word) for word in self.words])
        topic = lexicon.topic_of(frozenset(self.words))
        return (
            f"holds {words}" if topic is None or len(self.words) == 1 else f"mentions {topic.name} ({words})"
        )

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return _has_any(frozenset(self.words), responses)
