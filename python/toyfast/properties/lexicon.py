"""The word lists and patterns in lexicon.toml and topics.toml, read when first used."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from toyfast.properties.words import word_keys

_FLAGS = re.IGNORECASE | re.MULTILINE
_RUN_OF_LETTERS = re.compile(r"\w+")
_VERB_ENDINGS = ("e", "es", "ed", "ing", "er", "ers", "ation", "ations")


@dataclass(frozen=True)
class TextPattern:
    says: str
    expressions: tuple[re.Pattern[str], ...]  # all must match
    side: str | None  # "prompt" or "response", if it is worth testing on only one
    example: str | None  # text that makes a prompt match


@dataclass(frozen=True)
class TopicWords:
    name: str
    words: tuple[str, ...]  # as written, commonest first
    keys: frozenset[str]
    pattern: re.Pattern[str] | None


@cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _pairs(section: str) -> dict[str, str]:
    return dict(pair.split("/") for pair in _table("lexicon.toml")[section]["pairs"].split())


@cache
def patterns() -> dict[str, TextPattern]:
    found = {}
    for name, entry in _table("lexicon.toml")["patterns"].items():
        expressions = tuple(re.compile(entry[key], _FLAGS) for key in ("regex", "needs") if key in entry)
        found[name] = TextPattern(entry["says"], expressions, entry.get("side"), entry.get("example"))
    return found


@cache
def topics() -> dict[str, TopicWords]:
    found: dict[str, TopicWords] = {}
    for key, entry in _table("topics.toml").items():
        included = [word for other in entry.get("includes", ()) for word in found[other].words]
        words = (*included, *entry["words"].split())
        pattern = re.compile(entry["pattern"], _FLAGS) if "pattern" in entry else None
        found[key] = TopicWords(entry["name"], words, frozenset(map(str.casefold, words)), pattern)
    return found


@cache
def languages() -> dict[str, frozenset[str]]:
    """Each language's marker words."""
    return {name: frozenset(words.split()) for name, words in _table("lexicon.toml")["languages"].items()}


@cache
def spellings() -> dict[str, frozenset[str]]:
    """The words that only British spelling has, and those that only American has."""
    pairs = _pairs("spelling")
    stems = _table("lexicon.toml")["spelling"]["stems"].split()

    def forms(words: list[str], letter: str) -> frozenset[str]:
        inflected = {
            word + ending for word in words for ending in ("", "s", "ed", "ing", "ful", "able", "al")
        }
        return frozenset(inflected | {stem + letter + ending for stem in stems for ending in _VERB_ENDINGS})

    british, american = forms(list(pairs), "s"), forms(list(pairs.values()), "z")
    shared = (british & american) | {"analyses", "emphases", "programmed", "programming"}
    return {"British": british - shared, "American": american - shared}


@cache
def misspellings() -> dict[str, str]:
    """Common misspellings, each with the word that was meant."""
    return _pairs("misspellings")


@cache
def misspelt_words() -> frozenset[str]:
    """The common misspellings, and the longer words of this lexicon with two inner letters swapped."""
    known = {*misspellings().values(), *(word for topic in topics().values() for word in topic.keys)}
    swapped = {
        word[:at] + word[at + 1] + word[at] + word[at + 2 :]
        for word in known
        if len(word) > 5
        for at in range(1, len(word) - 2)
    }
    also_words = _table("lexicon.toml")["misspellings"]["also_words"].split()
    return frozenset({*misspellings(), *swapped} - known - set(also_words))


@cache
def _singulars() -> dict[str, str]:
    words = {word for topic in topics().values() for word in topic.keys}
    plurals = {word + "s": word for word in words}
    plurals |= {word + "es": word for word in words if word.endswith(("s", "x", "ch", "sh", "o"))}
    plurals |= {word[:-1] + "ies": word for word in words if word.endswith("y")}
    return plurals


@lru_cache(maxsize=2**14)
def terms(text: str) -> frozenset[str]:
    """A text's words, the runs of letters inside them, and the singular of any that a topic lists."""
    found = {*word_keys(text), *_RUN_OF_LETTERS.findall(text.casefold())}
    singulars = _singulars()
    return frozenset(found.union([singulars[word] for word in found if word in singulars]))


def topic_of(words: frozenset[str]) -> TopicWords | None:
    """The smallest topic that lists all of the words."""
    listing = (topic for topic in topics().values() if words <= topic.keys)
    return min(listing, key=lambda topic: len(topic.keys), default=None)
