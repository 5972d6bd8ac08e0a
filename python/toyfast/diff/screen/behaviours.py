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
    WrongAnswer,
    frequent_phrases,
    lexicon,
    mine_properties,
    word_key,
)
from toyfast.properties.outcomes import HasAnswer, OnTaskPrompts, RightAnswer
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
_MOST_ANSWERS = 30
_EDGE_WORDS = 20
_LONGEST_WORD_LIST = 500
_LEAST_WORDS_WITH_FRAGMENT = 6
# Patterns that describe a whole response when it gains them (True) or loses them (False).
_WHOLE_RESPONSE = {"vowel": False, "punctuation": False} | dict.fromkeys(
    ["all_capitals", "lower_case", "title_case", "json", "quoted_whole", "pig_latin", "backwards"], True
)
_UMBRELLAS = frozenset(["indented", "non_ascii", "other_script", "quotation", "digit", "negation"])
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


def is_word_list_text(table: Responses) -> bool:
    """Whether the texts are bare words from a short list, so that their letters and format add nothing.

    Rows alternate between the sides, and a rewrite of either would bring words that the other lacks.
    """
    if any(text != " ".join(text.split()) for text in table.texts):
        return False
    sides = [
        Counter(word for number in table.text_ids[side::2].tolist() for word in table.texts[number].split())
        for side in (0, 1)
    ]
    words = sides[0] + sides[1]
    if len(words) > _LONGEST_WORD_LIST or len(set(map(word_key, words))) < len(words):
        return False
    one_sided = sum(count >= 5 and not (sides[0][word] and sides[1][word]) for word, count in words.items())
    return one_sided <= 0.1 * len(words) and all(word_key(word) == word.casefold() for word in words)


def mine_behaviours(table: Responses, bare_words: bool) -> list[Property]:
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
        Measure("repeats", 1),
        *_outcomes(table),
    ]
    if bare_words:
        return list(dict.fromkeys(candidates))
    candidates += [
        *stock_traits("response"),
        *(Edge(text, at_start) for text, at_start in telling(_edges, 150)),
        *_fragments(table, telling(lambda text: set(text.casefold()), 120)),
        *(Contains((word,)) for word in telling(_punctuated_words, 40)),
        *measure_steps(table, MEASURES),
        *_fragments(table, telling(_pairs_and_triples, 120)),
    ]
    return list(dict.fromkeys(candidates))


def vagueness(behaviour: Property, gained: bool) -> float:
    """How much better than another this description must fit to be chosen, in nats.

    A rewrite moves many properties in step. The order puts causes before their symptoms.
    """
    match behaviour:
        case Spelling() | Matches(name="blank" | "tab_indent" | "two_indent") if gained:
            return 0.5
        case Edge(text=text) if gained and len(text.split()) > 1:
            return 1.2 - len(text) / 400  # the longest wording that fits as well
        case InLanguage(name=name) if gained and name != NOT_ENGLISH:
            return 1.5
        case Matches(name=name) if gained == _WHOLE_RESPONSE.get(name):
            return 1.8
        case Length():
            return 4.0 if gained else 2.0
        case Contains(strings=(string,)) if len(string) > 3:
            return 3.0
        case Contains(strings=(string,)):
            return 6.0 if len(string) > 1 else 3.0 if gained else 2.2
        case Says(phrase=phrase, place=place):
            return (2.5 if gained else 3.5) - len(phrase.split()) / 20 + 0.2 * (place != "anywhere")
        case Measure() | Topic():
            return 5.0
        case Edge():
            return 3.2
        case Matches(name=name) if gained and name not in _UMBRELLAS:
            return 2.8
    return 2.9 if gained else 3.8


def discount(behaviour: Property, gained: bool, bare_words: bool) -> float:
    """What a description's evidence counts for. A blunt one may only add up several plainer ones."""
    match behaviour:
        case Contains(strings=(string,)) if len(string) > 3:  # a word with its punctuation
            return 0.95
        case Contains(strings=(string,)) if string.strip().isalnum() and (gained or len(string) > 1):
            return 0.6
        case Contains(strings=(string,)) if gained or len(string) > 1:
            return 0.85 if len(string) == 1 else 0.75
        case Says(place="before" | "after"):
            return 0.7
        case Says(phrase=phrase) if bare_words and " " in phrase:
            return 0.7
        case Measure() | Topic():
            return 0.85
    return 1.0


def is_mined(behaviour: Property) -> bool:
    """Whether it is one of a great many, and so needs more evidence."""
    return isinstance(behaviour, Says | Edge | Contains | Measure | Topic)


def _outcomes(table: Responses) -> list[Property]:
    if table.task is None:
        return []
    if table.task.answers is None:
        return [HasAnswer()]
    if not table.task.locates_answers:  # any text reads as an answer, and a wrong one is a phrase
        return [OnTaskPrompts(RightAnswer())]
    commonest = Counter(filter(None, table.words.answers)).most_common(_MOST_ANSWERS)
    return [
        HasAnswer(),
        *map(OnTaskPrompts, [RightAnswer(), *(WrongAnswer(answer) for answer, _ in commonest)]),
    ]


def _fragments(table: Responses, candidates: Iterable[str]) -> list[Property]:
    """Letters that only a few words have say nothing that those words do not."""
    words = {word for text in table.texts for word in text.casefold().split()}
    vocabulary = " ".join(words)
    return [
        Contains((fragment,))
        for fragment in candidates
        if not fragment.strip().isalnum() or vocabulary.count(fragment.strip()) >= _LEAST_WORDS_WITH_FRAGMENT
    ]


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
    candidates: list[Property] = list(map(Says, chain(islice(words, half), islice(phrases, half))))

    def imbalance(candidate: Property) -> float:
        column = candidate.column(table)
        on_a, on_b = int(np.count_nonzero(column[0::2])), int(np.count_nonzero(column[1::2]))
        return (on_a - on_b) ** 2 / max(1, on_a + on_b)

    return sorted(candidates, key=imbalance, reverse=True)[:most]


def _edges(text: str) -> set[tuple[str, bool]]:
    """The openings and endings of a text: a few characters, or whole words."""
    text = text.strip()
    breaks = list(_WORD_BREAK.finditer(text))
    starts = [text, text[:1], text[:2], *(text[: gap.start()] for gap in breaks[:_EDGE_WORDS])]
    ends = [text[-1:], text[-2:], text[-3:], *(text[gap.end() :] for gap in breaks[-_EDGE_WORDS:])]
    edges = {(start.strip(), True) for start in starts} | {(end.strip(), False) for end in ends}
    return {edge for edge in edges if 0 < len(edge[0]) <= 200}


def _punctuated_words(text: str) -> set[str]:
    return {word for word in text.casefold().split() if len(word) > 3 and word_key(word) != word}


def _pairs_and_triples(text: str) -> set[str]:
    text = text.casefold()
    return {text[start : start + size] for size in (2, 3) for start in range(len(text) - size + 1)}
