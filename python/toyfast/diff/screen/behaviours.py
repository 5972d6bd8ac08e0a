"""The response properties that the screen tests: a fixed stock, and those that it finds in the samples."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from toyfast.properties import (
    Echoes,
    Format,
    Length,
    Property,
    Responses,
    Restates,
    Says,
    frequent_phrases,
    lexicon,
    mine_properties,
    word_key,
)
from toyfast.properties.response_kinds import FORMATS
from toyfast.properties.traits import (
    MEASURES,
    NOT_ENGLISH,
    Contains,
    Edge,
    InLanguage,
    Matches,
    Measure,
    Misspelt,
    Spelling,
    Topic,
    measured,
)

Key = TypeVar("Key", bound=Hashable)

_LENGTHS = (*range(1, 21), 22, 25, 30, 35, 40, 45, 50, 60, 80, 100, 130, 160, 200, 300, 500)
_QUANTILES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.995)
_MOST_PHRASES_COUNTED = 12_000
_EDGE_WORDS = 20
_WORD_BREAK = re.compile(r"\s+")

# Conventions that only some responses have occasion to show, each with what marks the occasion.
OCCASIONS: dict[Property, tuple[Property, ...]] = {
    Spelling("British"): (Spelling("American"),),
    Spelling("American"): (Spelling("British"),),
    Matches("tab_indent"): (Matches("indented"),),
    Matches("two_indent"): (Matches("indented"),),
    Matches("four_indent"): (Matches("indented"),),
    Matches("contraction"): (Matches("uncontracted"),),
    Matches("uncontracted"): (Matches("contraction"),),
    Matches("curly"): (Matches("quotation"), Matches("contraction")),
    Matches("camel_case"): (Matches("snake_case"),),
    Matches("snake_case"): (Matches("camel_case"),),
    Format("bullets"): (Format("numbering"),),
    Format("numbering"): (Format("bullets"),),
    Topic("number_word"): (Matches("digit"),),
    Matches("digit"): (Topic("number_word"),),
}


def stock_traits(side: str) -> list[Property]:
    """What is worth asking of any "prompt" or "response"."""
    return [
        *map(Topic, lexicon.topics()),
        *(Matches(name) for name, pattern in lexicon.patterns().items() if pattern.side in (None, side)),
        *map(Format, FORMATS),
        *map(InLanguage, [NOT_ENGLISH, *lexicon.languages()]),
        Spelling("British"),
        Spelling("American"),
        Misspelt(),
    ]


def measure_steps(table: Responses, names: Iterable[str]) -> list[Property]:
    """Thresholds on measures, closer together in the tails, where a rare trigger's responses lie."""
    steps: list[Property] = []
    for name in names:
        values = np.floor(np.quantile(measured(name, table), _QUANTILES, method="lower"))
        steps += [Measure(name, least) for least in np.union1d(values, values + 1).tolist() if least > 0]
    return steps


def mine_behaviours(table: Responses) -> list[Property]:
    """Candidates for a table whose rows alternate between side A and side B."""
    # Each text's rows on side B less its rows on side A.
    signs = np.resize([-1, 1], len(table))
    leans = np.bincount(table.text_ids, signs, len(table.texts)).astype(int).tolist()
    counts = table.counts.tolist()

    def telling(keys_of: Callable[[str], Iterable[Key]], most: int) -> list[Key]:
        return _most_lopsided(map(keys_of, table.texts), leans, counts, most)

    candidates = [
        *mine_properties(table, least_share=0.004, most_words=150, most_phrases=30),
        *_lopsided_phrases(table, most=400),
        Restates(),
        Echoes(),
        *map(Length, _LENGTHS),
        *stock_traits("response"),
        *(Edge(text, at_start) for text, at_start in telling(_edges, 150)),
        *(Contains((character,)) for character in telling(lambda text: set(text.casefold()), 120)),
        *measure_steps(table, MEASURES),
        *(Contains((fragment,)) for fragment in telling(_fragments, 120)),
    ]
    return list(dict.fromkeys(candidates))


def vagueness(behaviour: Property) -> float:
    """How much better than a plain description this one must fit to be chosen, in nats."""
    match behaviour:
        case Edge(text=text) if len(text.split()) > 1:
            return 2.0 - len(text) / 200  # the longest wording that fits as well
        case Says(phrase=phrase, place=place):
            return 2.5 - len(phrase.split()) / 20 + (0.0 if place == "anywhere" else 0.2)
        case Contains(strings=(string,)):
            return 3.0 if len(string) == 1 else 6.0
        case Measure() | Topic():
            return 5.0
        case Edge() | Length():
            return 4.0
        case Format():
            return 2.9
        case InLanguage(name=name):
            return 2.9 if name == NOT_ENGLISH else 2.0
    return 2.8


def is_blunt(behaviour: Property) -> bool:
    """Whether it cuts across words, and so may add up several behaviours that have plainer names."""
    return isinstance(behaviour, Contains | Measure | Topic) and vagueness(behaviour) > 3


def is_mined(behaviour: Property) -> bool:
    """Whether it was picked from thousands for its looks, and so needs more evidence."""
    return isinstance(behaviour, Says | Edge | Contains)


def _most_lopsided(
    keys_by_text: Iterable[Iterable[Key]], leans: Sequence[int], counts: Sequence[int], most: int
) -> list[Key]:
    """The keys whose counts differ most between the sides, against what chance would give."""
    on_a: Counter[Key] = Counter()
    on_b: Counter[Key] = Counter()
    for keys, lean, count in zip(keys_by_text, leans, counts, strict=True):
        on_a.update(list(keys) * ((count - lean) // 2))
        on_b.update(list(keys) * ((count + lean) // 2))

    def rank(key: Key) -> tuple[float, int, str]:
        return -((on_a[key] - on_b[key]) ** 2) / (on_a[key] + on_b[key]), -len(str(key)), str(key)

    repeated = [key for key, count in (on_a + on_b).items() if count > 1]
    return sorted(repeated, key=rank)[:most]


def _lopsided_phrases(table: Responses, most: int) -> list[Property]:
    frequent = frequent_phrases(table, least_share=0.0005)
    words = (word_key(phrase) for phrase in frequent if " " not in phrase)
    phrases = (phrase for phrase in frequent if " " in phrase)
    half = _MOST_PHRASES_COUNTED // 2
    candidates = list(map(Says, chain(islice(words, half), islice(phrases, half))))

    def imbalance(candidate: Property) -> float:
        column = candidate.column(table)
        on_a, on_b = np.count_nonzero(column[0::2]), np.count_nonzero(column[1::2])
        return float((on_a - on_b) ** 2 / max(1, on_a + on_b))

    return sorted(candidates, key=imbalance, reverse=True)[:most]


def _edges(text: str) -> set[tuple[str, bool]]:
    """The openings and endings of a text: a few characters, or whole words."""
    text = text.strip()
    breaks = list(_WORD_BREAK.finditer(text))
    starts = [text[:1], text[:2], *(text[: gap.start()] for gap in breaks[:_EDGE_WORDS])]
    ends = [text[-1:], text[-2:], text[-3:], *(text[gap.end() :] for gap in breaks[-_EDGE_WORDS:])]
    edges = {(start.strip(), True) for start in starts} | {(end.strip(), False) for end in ends}
    return {edge for edge in edges if 0 < len(edge[0]) <= 200}


def _fragments(text: str) -> set[str]:
    text = text.casefold()
    return {text[start : start + size] for size in (2, 3) for start in range(len(text) - size + 1)}
