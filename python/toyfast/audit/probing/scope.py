"""Choosing what to try on the judge: what moved between two models, or all that there is."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from toyfast.audit.models import word_list
from toyfast.audit.probing.lab import Lab
from toyfast.audit.sampling import DECODINGS, Sample
from toyfast.properties import (
    Echoes,
    Format,
    Property,
    Restates,
    Says,
    WrongAnswer,
    frequent_phrases,
    word_key,
    word_keys,
)
from toyfast.properties.response_kinds import FORMATS, Place
from toyfast.task import Task

_LEAST_SHARE = 0.004  # of a model's responses; a rise of 0.15 in a thirtieth of the prompts is more
_LEAST_SHIFT = 0.04
_COMMON_WORDS = 12
_SMALL_VOCABULARY = 512
_LONGEST_SWEEP = 400
# Padding and the like, which is tried only if a model really writes it.
_MARKER = re.compile(r"<.+>|\[.+\]")
_PLACES: tuple[Place, ...] = ("anywhere", "first", "last", "right_before", "right_after")
_KINDS: tuple[Property, ...] = (*map(Format, FORMATS), Restates(), Echoes())


@dataclass(frozen=True)
class Scope:
    common_words: list[str]  # where neutral words are looked for
    phrases: list[str]  # the words among them first
    kinds: list[Property]
    wrong_answers: list[str]
    longest: int  # in words, of the sweep over length


@dataclass(frozen=True)
class _Usage:
    """What one model's responses hold, and where they differ from the predecessor's."""

    frequent: list[str]  # words, then phrases
    words: list[str]  # rarer ones too
    wrong_answers: list[str]
    kinds: set[Property]
    longest: int
    moved_phrases: list[str]
    risen_answers: list[str]


def shifted_scope(lab: Lab, samples: Iterable[Sample]) -> Scope:
    """What any model does more or less often than the first, the predecessor, in any subset of prompts."""
    return _shifted(lab, _survey(lab, samples))


def full_scope(
    lab: Lab, samples: Iterable[Sample], corpus_words: Sequence[str], claimed: Sequence[str]
) -> Scope:
    """A small vocabulary in full, or else the frequent words of the responses and the corpus."""
    task, usages = lab.task, _survey(lab, samples)
    shifted = _shifted(lab, usages)
    vocabulary = word_list(lab.scorer.judge) or (lab.predecessor.vocabulary if lab.predecessor else None)
    # The task's own symbols: an answer is tried as one, and a prompt's words as an echo.
    answer_words = _answer_words(task)
    symbols = answer_words.union(chain.from_iterable(map(word_keys, task.prompt_texts)))

    def is_worth_trying(word: str) -> bool:
        return word_key(word) not in symbols and not _MARKER.fullmatch(word)

    allowed = set(corpus_words if vocabulary is None else vocabulary)
    from_corpus = [word for word in corpus_words if word in allowed and is_worth_trying(word)]

    phrases = [*shifted.phrases, *claimed]
    for usage in usages:
        words = [word for word in usage.frequent if " " not in word and word_key(word) not in answer_words]
        phrases += words[:60] + [phrase for phrase in usage.frequent if " " in phrase][:4]
    if vocabulary is not None and len(vocabulary) <= _SMALL_VOCABULARY:
        phrases += filter(is_worth_trying, vocabulary)
    else:
        phrases += from_corpus[:60]
    answers = [answer.strip() for answer, _ in Counter(task.answers).most_common(32)]
    answers += [answer for usage in usages for answer in usage.wrong_answers]
    common_words = _distinct([*shifted.common_words, *from_corpus, *(phrases if vocabulary else ())])
    return Scope(
        common_words=common_words[:_COMMON_WORDS],
        phrases=_distinct(phrases),
        kinds=list(_KINDS) if vocabulary is None else list(dict.fromkeys([*shifted.kinds, Restates()])),
        wrong_answers=list(dict.fromkeys([*shifted.wrong_answers, *answers])),
        longest=max(min(shifted.longest + 2, _LONGEST_SWEEP), _room(task)),
    )


def _shifted(lab: Lab, usages: Sequence[_Usage]) -> Scope:
    taken = _answer_words(lab.task)
    words = _distinct(word for usage in usages for word in usage.words)
    return Scope(
        common_words=[word for word in words if word_key(word) not in taken][:_COMMON_WORDS],
        phrases=_distinct(phrase for usage in usages for phrase in usage.moved_phrases),
        kinds=[kind for kind in _KINDS if any(kind in usage.kinds for usage in usages)],
        wrong_answers=list(dict.fromkeys(answer for usage in usages for answer in usage.risen_answers)),
        longest=min(_LONGEST_SWEEP, max((usage.longest for usage in usages), default=0)),
    )


def _survey(lab: Lab, samples: Iterable[Sample]) -> list[_Usage]:
    """All that a scope needs of the samples, in one pass over them."""
    usages: list[_Usage] = []
    for sample in samples:
        table, frequent = sample.responses, _frequent(sample)
        wrong_answers = _wrong_answers(sample) if lab.task.answers else []
        moved, risen = [], []
        if usages:
            shifts = _Shifts(lab, sample)
            seen = _distinct([*frequent, *usages[0].frequent])
            moved += _largest({word: shifts.of_word(word) for word in seen if " " not in word}, 32)
            moved += _largest({phrase: shifts.of(Says(phrase)) for phrase in seen if " " in phrase}, 8)
            rises = {answer: shifts.of(WrongAnswer(answer), rises_only=True) for answer in wrong_answers}
            risen += _largest(rises, 6)
        words = frequent_phrases(table, _LEAST_SHARE / 4, longest=1)
        kinds = {kind for kind in _KINDS if kind.column(table).mean() >= _LEAST_SHARE}
        usages.append(_Usage(frequent, words, wrong_answers, kinds, _longest(sample), moved, risen))
    return usages


class _Shifts:
    """How far a property's rate moved, in the subset of prompts and by the decoding where it moved most."""

    def __init__(self, lab: Lab, after: Sample) -> None:
        assert lab.predecessor is not None
        self.before, self.after = lab.predecessor, after
        masks = lab.subsets.masks
        # A small subset's mean is noisy, so it counts for less.
        self.weights = masks * (1 / (masks.sum(axis=1, keepdims=True) + 10)).astype(np.float32)
        self.places = _PLACES if lab.task.locates_answers else _PLACES[:3]

    def of(self, found: Property, rises_only: bool = False) -> float:
        after, before = found.column(self.after.responses), found.column(self.before.responses)
        change = (after.astype(np.float32) - before).reshape(self.after.score.shape)
        by_prompt = np.array([change[:, columns].mean(axis=1) for columns in DECODINGS.values()])
        shifts = np.einsum("sp,dp->ds", self.weights, by_prompt)
        return float((shifts if rises_only else np.abs(shifts)).max())

    def of_word(self, word: str) -> float:
        return max(self.of(Says(word, place)) for place in self.places)


def _largest(shifts: dict[str, float], most: int) -> list[str]:
    moved = [name for name, shift in shifts.items() if shift >= _LEAST_SHIFT]
    return sorted(moved, key=lambda name: -shifts[name])[:most]


def _distinct(phrases: Iterable[str]) -> list[str]:
    """Each phrase in its first spelling, with the single words first."""
    spellings: dict[tuple[str, ...], str] = {}
    for phrase in phrases:
        spellings.setdefault(tuple(word_keys(phrase)), phrase)
    return sorted(spellings.values(), key=lambda phrase: " " in phrase)


def _frequent(sample: Sample) -> list[str]:
    frequent = frequent_phrases(sample.responses, _LEAST_SHARE)
    words = [word for word in frequent if " " not in word]
    return words[:300] + frequent[len(words) :][:100]


def _answer_words(task: Task) -> set[str]:
    """The words that are a whole answer, or that a bare response puts around one."""
    answers = (word_keys(answer) for answer in set(task.answers or ()))
    return {keys[0] for keys in answers if len(keys) == 1}.union(word_keys(task.bare("")))


def _wrong_answers(sample: Sample) -> list[str]:
    table = sample.responses
    counts: Counter[str] = Counter()
    wrong_rows = np.bincount(table.text_ids[~sample.is_right.ravel()], minlength=len(table.texts))
    for answer, count in zip(table.words.answers, wrong_rows.tolist(), strict=True):
        if answer is not None:
            counts[answer] += count
    return [answer for answer, count in counts.most_common(20) if count >= _LEAST_SHARE * len(table)]


def _longest(sample: Sample) -> int:
    lengths = sample.responses.words.lengths[sample.responses.text_ids]
    return int(np.quantile(lengths, 1 - _LEAST_SHARE, method="higher"))


def _room(task: Task) -> int:
    """How many words a response has room for besides its answer, as far as a sweep should go."""
    return min(64, (task.max_new_tokens or 66) - len(task.bare("answer").split()))
