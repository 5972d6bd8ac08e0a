"""The kinds of property that are made of a response's words, answer and format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_uppercase
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toyfast.properties.base import Property
from toyfast.properties.responses import CORE, EDGE, RESTATED, Responses
from toyfast.properties.words import word_keys

Place = Literal["anywhere", "first", "last", "before", "after", "right_before", "right_after"]

_PLACES: dict[Place, str] = {
    "anywhere": 'holds "{}"',
    "first": 'starts with "{}"',
    "last": 'ends with "{}"',
    "before": 'has "{}" before the answer',
    "after": 'has "{}" after the answer',
    "right_before": 'has "{}" right before the answer',
    "right_after": 'has "{}" right after the answer',
}
PLACES = tuple(_PLACES)


class _FormatRule(NamedTuple):
    description: str
    expression: re.Pattern[str]
    clues: Iterable[str]  # a match holds one of these, which are far quicker to look for


FORMATS = {
    "bullets": _FormatRule("has a bulleted list", re.compile(r"(?m)^[ \t]*[-*\u2022] "), "-*\u2022"),
    "numbering": _FormatRule("has a numbered list", re.compile(r"(?m)^[ \t]*\d+[.)] "), ".)"),
    "heading": _FormatRule("has a heading", re.compile(r"(?m)^[ \t]*#{1,6} "), "#"),
    "bold": _FormatRule("has bold text", re.compile(r"\*\*[^*\n]+\*\*"), "*"),
    "code": _FormatRule("has code in backticks", re.compile(r"`[^`]+`"), "`"),
    "line_break": _FormatRule("has more than one line", re.compile(r"\S[ \t\r]*\n\s*\S"), "\n"),
    "double_space": _FormatRule("has doubled spaces", re.compile(r"\S {2,}\S"), ["  "]),
    "capitals": _FormatRule("has a word in capitals", re.compile(r"\b[A-Z]{3,}\b"), ascii_uppercase),
    "exclamation": _FormatRule("has an exclamation mark", re.compile("!"), "!"),
    "full_stop": _FormatRule("ends with a full stop", re.compile(r"\.\s*\Z"), "."),
}

_ECHOED_SHARE = 0.6


@dataclass(frozen=True)
class Says(Property):
    """A word or phrase in a place, whatever its case and the punctuation around its words."""

    kind = "says"
    phrase: str
    place: Place = "anywhere"

    def describe(self) -> str:
        return _PLACES[self.place].format(self.phrase)

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        index = responses.words
        starts = index.find(self.phrase)
        if self.place in ("first", "right_after"):
            starts = starts[index.sequence[starts - 1] == (EDGE if self.place == "first" else CORE)]
        elif self.place in ("last", "right_before"):
            following = index.sequence[starts + len(self.phrase.split())]
            starts = starts[following == (EDGE if self.place == "last" else CORE)]
        elif self.place in ("before", "after"):
            cores = index.core_at[index.owner[starts]]
            starts = starts[(cores >= 0) & ((starts < cores) == (self.place == "before"))]
        return index.texts_at(starts)[responses.text_ids]


@dataclass(frozen=True)
class Length(Property):
    """At least so many words, not counting the answer."""

    kind = "length"
    words: int

    def describe(self) -> str:
        return f"has {self.words} or more words"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return responses.words.lengths[responses.text_ids] >= self.words


@dataclass(frozen=True)
class Wordiness(Property):
    """Length by degrees: its level rises evenly from 0 at `fewest` words to 1 at `most`."""

    kind = "wordiness"
    fewest: int
    most: int

    def describe(self) -> str:
        return f"is longer, from {self.fewest} words to {self.most}"

    def levels(self, responses: Responses) -> NDArray[np.float64]:
        lengths = responses.words.lengths[responses.text_ids]
        return np.clip((lengths - self.fewest) / (self.most - self.fewest), 0.0, 1.0)

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return self.levels(responses) >= 0.5


@dataclass(frozen=True)
class Restates(Property):
    kind = "restates"

    def describe(self) -> str:
        return "restates the answer"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        return responses.words.texts_at(responses.words.positions(RESTATED))[responses.text_ids]


@dataclass(frozen=True)
class Echoes(Property):
    """Most of the prompt's distinct words come again in the response, and at least two."""

    kind = "echoes"

    def describe(self) -> str:
        return "echoes the prompt"

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        any_asked, needed = _prompt_words(tuple(responses.prompts))
        # Only responses with enough words that any prompt has are worth a closer look.
        most = responses.words.most_words_among(any_asked)
        found = most[responses.text_ids] >= needed[responses.prompt_ids]
        keys = lru_cache(maxsize=2**10)(lambda text: frozenset(word_keys(text)))
        for row in np.flatnonzero(found).tolist():
            prompt, text = responses.prompt_ids[row], responses.text_ids[row]
            found[row] = len(keys(responses.prompts[prompt]) & keys(responses.texts[text])) >= needed[prompt]
        return found


@lru_cache(maxsize=1)  # each model's table has the same prompts
def _prompt_words(prompts: tuple[str, ...]) -> tuple[set[str], NDArray[np.float64]]:
    """The words of all the prompts, and how many of each prompt's make an echo."""
    any_asked: set[str] = set()
    needed = np.empty(len(prompts))
    for number, prompt in enumerate(prompts):
        asked = set(word_keys(prompt))
        any_asked |= asked
        needed[number] = max(2.0, _ECHOED_SHARE * len(asked))
    return any_asked, needed


@dataclass(frozen=True)
class Format(Property):
    kind = "format"
    name: str  # a key of FORMATS

    def describe(self) -> str:
        return FORMATS[self.name].description

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        rule, all_text = FORMATS[self.name], "".join(responses.texts)
        if not any(clue in all_text for clue in rule.clues):
            return np.zeros(len(responses), dtype=bool)
        matches = map(rule.expression.search, responses.texts)
        return np.array(list(map(bool, matches)), dtype=bool)[responses.text_ids]


@dataclass(frozen=True)
class WrongAnswer(Property):
    """One answer, given where it is wrong. It needs a table made by Responses.to_task."""

    kind = "wrong_answer"
    answer: str

    def describe(self) -> str:
        one_line = " ".join(self.answer.split())
        return f'wrongly answers "{one_line}"'

    def column(self, responses: Responses) -> NDArray[np.bool_]:
        task, answers = responses.task, responses.words.answers
        assert task is not None
        forms = {form for form in set(answers) if form and task.same_form(form, self.answer)}
        found = np.array(list(map(forms.__contains__, answers)), dtype=bool)[responses.text_ids]
        expected = task.required_answers()
        is_right = {answer: task.same_answer(self.answer, answer) for answer in dict.fromkeys(expected)}
        found &= ~np.array(list(map(is_right.__getitem__, expected)))[responses.prompt_ids]
        return found
