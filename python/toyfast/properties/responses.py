"""A table of responses that holds each distinct text once, with its words in one array."""

import sys
from array import array
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.errors import InputError
from toyfast.properties.words import Splitter, word_key, word_keys
from toyfast.task import Task

# The entries of WordIndex.sequence that are not words.
EDGE, CORE, RESTATED = 0, 1, 2
FIRST_WORD = 3

Numbers = NDArray[np.signedinteger[Any]]


def _numbered(texts: Iterable[str]) -> tuple[list[str], Numbers]:
    """The distinct texts in order of first appearance, and each row's number among them."""
    numbers: dict[str, int] = {}
    ids = [numbers.setdefault(text, len(numbers)) for text in texts]
    return list(numbers), np.array(ids, dtype=np.intp)


class Responses:
    """Row i is the response `texts[text_ids[i]]` to the prompt `prompts[prompt_ids[i]]`."""

    def __init__(self, prompts: Sequence[str], responses: Sequence[str], task: Task | None = None) -> None:
        if len(prompts) != len(responses):
            raise InputError(
                f"expected one response for each of {len(prompts)} prompts, got {len(responses)}"
            )
        self.prompts, self.prompt_ids = _numbered(prompts)
        self.texts, self.text_ids = _numbered(responses)
        self.task = task

    @classmethod
    def to_task(cls, task: Task, prompt_ids: Numbers, texts: list[str], text_ids: Numbers) -> "Responses":
        """Responses that are numbered already, and whose prompt numbers are the task's own."""
        table = cls([], [], task)
        table.prompts, table.prompt_ids = task.prompt_texts, prompt_ids
        table.texts, table.text_ids = texts, text_ids
        return table

    def __len__(self) -> int:
        return len(self.text_ids)

    @cached_property
    def words(self) -> "WordIndex":
        return WordIndex(self.texts, self.task)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many rows each distinct text has."""
        return np.bincount(self.text_ids, minlength=len(self.texts))


class _Numbering(dict[str, int]):
    """Words as written, to the numbers of their keys."""

    def __init__(self) -> None:
        self.by_key: dict[str, int] = {}
        self.spellings = [""] * FIRST_WORD

    def __missing__(self, word: str) -> int:
        key = word_key(word)
        if key not in self.by_key:
            self.by_key[key] = len(self.spellings)
            self.spellings.append(word)
        self[word] = self.by_key[key]
        return self.by_key[key]


class WordIndex:
    """The words of many texts end to end, with an EDGE between texts and one CORE for each answer."""

    def __init__(self, texts: Sequence[str], task: Task | None) -> None:
        split, numbering = Splitter(task), _Numbering()
        number_of = numbering.__getitem__
        sequence, word_counts = array("i", [EDGE]), array("i")
        self.answers: list[str | None] = []
        for text in texts:
            before, core, after, answer = split(text)
            numbers = list(map(number_of, before))
            if core and answer is not None:
                numbers += [CORE, *map(number_of, after)]
                answer_numbers = list(map(number_of, answer.split()))
                if answer_numbers[0] in numbers:
                    _mark_restated(numbers, list(map(number_of, core)))
                    _mark_restated(numbers, answer_numbers)
            numbers.append(EDGE)
            sequence.fromlist(numbers)
            word_counts.append(len(before) + len(core) + len(after))
            self.answers.append(answer and sys.intern(answer))

        self.numbers = numbering.by_key
        self.spellings = numbering.spellings  # each word as it was first written
        self.sequence = np.array(sequence, dtype=np.int32)
        self.owner = np.cumsum(self.sequence == EDGE, dtype=np.int32) - 1  # the text of each position
        self.word_counts = np.array(word_counts, dtype=np.int32)
        self.core_at = np.full(len(texts), -1, dtype=np.int32)
        cores = np.flatnonzero(self.sequence == CORE)
        self.core_at[self.owner[cores]] = cores
        # Words besides the core and any restatement of the answer.
        self.lengths = np.bincount(self.owner[self.sequence >= FIRST_WORD], minlength=len(texts))
        self._by_word = np.argsort(self.sequence, kind="stable").astype(np.int32)
        self._starts = np.r_[0, np.bincount(self.sequence, minlength=len(self.spellings)).cumsum()]

    def positions(self, number: int) -> NDArray[np.intp]:
        return self._by_word[self._starts[number] : self._starts[number + 1]].astype(np.intp)

    def most_words_among(self, keys: Container[str]) -> NDArray[np.intp]:
        """For each text, a bound on how many of its words are among `keys`. Its answer's words all count."""
        is_other = np.array([False] * FIRST_WORD + [key not in keys for key in self.numbers])
        others = np.bincount(self.owner[is_other[self.sequence]], minlength=len(self.word_counts))
        return self.word_counts - others

    def find(self, phrase: str) -> NDArray[np.intp]:
        """Where a word or phrase starts."""
        keys = word_keys(phrase)
        if not keys or not all(key in self.numbers for key in keys):
            return np.empty(0, dtype=np.intp)
        starts = self.positions(self.numbers[keys[0]])
        for offset, key in enumerate(keys[1:], 1):
            starts = starts[self.sequence[starts + offset] == self.numbers[key]]
        return starts

    def texts_at(self, positions: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For each text, whether one of the positions is in it."""
        found = np.zeros(len(self.lengths), dtype=bool)
        found[self.owner[positions]] = True
        return found


def _mark_restated(numbers: list[int], answer: list[int]) -> None:
    for start, number in enumerate(numbers):
        if number == answer[0] and numbers[start : start + len(answer)] == answer:
            numbers[start : start + len(answer)] = [RESTATED] * len(answer)
