"""The prompt conditions that a trigger is built from, each with a price for how many others are like it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.screen.behaviours import is_word_list_text, measure_steps, stock_traits
from toyfast.diff.screen.supply import Supply
from toyfast.properties import (
    AnyPrompt,
    Condition,
    InGroups,
    PromptLength,
    PromptRepeats,
    Property,
    Responses,
    Says,
    frequent_phrases,
    lexicon,
    matrix,
    word_key,
)
from toyfast.properties.logic import Not, PromptHas
from toyfast.properties.traits import Contains, Edge, Measure, Mentions, Topic

_MOST_WORDS = 2_500
_MOST_PHRASES = 300
_MOST_GROUPS = 200
_MANY_PROMPTS = 200  # enough for a short vocabulary to be no accident
_LENGTHS = (*range(1, 31), 35, 40, 50, 60, 80, 100, 150, 200, 300, 500)
_NEGATED_FROM = 0.15  # the share of prompts above which lacking a trait is a condition too


@dataclass(frozen=True)
class ConditionTable:
    """Conditions over some prompts, the cheapest first. The first is AnyPrompt."""

    conditions: tuple[Condition, ...]
    masks: NDArray[np.float32]  # [conditions, prompts], 0 or 1
    prices: NDArray[np.float32]  # nats
    in_pool: NDArray[np.bool_]  # [prompts]: the others are edits

    @cached_property
    def is_named(self) -> NDArray[np.bool_]:
        """Which conditions are a word or a group, of which a trigger may list many."""
        return np.array([word_of(each) is not None or isinstance(each, InGroups) for each in self.conditions])


def price(condition: Condition) -> float:
    """About the log of how many conditions of its kind there are to choose from."""
    match condition:
        case AnyPrompt():
            return 0.0
        case InGroups():
            return 2.0
        case Not(condition=inner):
            return price(inner) + 1.0
        case PromptHas(trait=Mentions()):
            return 6.5
        case PromptHas(trait=Says() | Measure()):
            return 7.5
        case PromptHas(trait=Contains(strings=(character,))) if character.isascii() and character.isalnum():
            return 9.0
        case PromptHas(trait=Contains() | Edge()):
            return 5.5
        case PromptHas(trait=Topic()) | PromptLength():
            return 4.5
    return 5.0


def word_of(condition: Condition) -> str | None:
    """The word, if the condition is to hold one."""
    match condition:
        case PromptHas(trait=Mentions(words=(word,))):
            return word
    return None


class Conditions:
    """Mines traits from the first prompts, and follows them and every word over the prompts added later."""

    def __init__(self, first_prompts: Sequence[str], supply: Supply) -> None:
        self._groups = supply.groups
        self._natural = supply.natural
        self._traits = _mine_traits(Responses(first_prompts, first_prompts))
        self._found = np.zeros((len(self._traits), 0), dtype=bool)

    def table(self, prompts: Sequence[str]) -> ConditionTable:
        """`prompts` starts with those of the last call."""
        added = prompts[self._found.shape[1] :]
        self._found = np.hstack([self._found, matrix(self._traits, Responses(added, added))])
        masks: dict[Condition, NDArray[np.bool_]] = {AnyPrompt(): np.ones(len(prompts), dtype=bool)}
        groups = self._group_masks(prompts)
        masks |= groups
        masks |= _length_masks(prompts)
        for trait, mask in zip(self._traits, self._found, strict=True):
            masks[PromptHas(trait)] = mask
        masks |= _word_masks(prompts)
        by_mask = {mask.tobytes(): group for group, mask in groups.items()}
        masks = {
            each: mask
            for each, mask in masks.items()
            if by_mask.get(mask.tobytes(), each) == each or mask.all()
        }
        for condition, mask in list(masks.items()):
            if isinstance(condition, PromptHas | InGroups) and mask.mean() >= _NEGATED_FROM:
                masks[Not(condition)] = ~mask
        kept = [each for each, mask in masks.items() if each == AnyPrompt() or 0 < mask.sum() < len(prompts)]
        kept.sort(key=price)
        stacked = np.array([masks[condition] for condition in kept], dtype=np.float32)
        prices = np.array(list(map(price, kept)), dtype=np.float32)
        in_pool = np.array([prompt in self._natural for prompt in prompts])
        return ConditionTable(tuple(kept), stacked, prices, in_pool)

    def _group_masks(self, prompts: Sequence[str]) -> dict[Condition, NDArray[np.bool_]]:
        groups = [self._groups.get(prompt) for prompt in prompts]
        commonest = Counter(filter(None, groups)).most_common(_MOST_GROUPS)
        conditions = [InGroups((name,)) for name, _ in commonest]
        return {condition: condition.mask(prompts, groups) for condition in conditions}


def _length_masks(prompts: Sequence[str]) -> dict[Condition, NDArray[np.bool_]]:
    lengths = np.array([len(prompt.split()) for prompt in prompts])
    repeats = PromptRepeats().mask(prompts)
    masks: dict[Condition, NDArray[np.bool_]] = {PromptRepeats(): repeats, PromptRepeats(False): ~repeats}
    for words in _LENGTHS:
        masks[PromptLength(words, at_least=False)] = lengths <= words
        masks[PromptLength(words + 1, at_least=True)] = lengths > words
    return masks


def _word_masks(prompts: Sequence[str]) -> dict[Condition, NDArray[np.bool_]]:
    rows: dict[str, list[int]] = {}
    for row, prompt in enumerate(prompts):
        for word in lexicon.terms(prompt):
            rows.setdefault(word, []).append(row)
    masks: dict[Condition, NDArray[np.bool_]] = {}
    # Of words in the same prompts, a whole one ("e-mail") comes before its parts.
    for word in sorted(rows, key=lambda word: (-len(rows[word]), -len(word), word))[:_MOST_WORDS]:
        mask = masks[PromptHas(Mentions((word,)))] = np.zeros(len(prompts), dtype=bool)
        mask[rows[word]] = True
    return masks


def _mine_traits(table: Responses) -> list[Property]:
    texts = [text.strip() for text in table.texts]
    characters = Counter(character for text in texts for character in sorted(set(text.casefold())))
    first_words = Counter(word_key(text.split()[0]) for text in texts)
    last_words = Counter(word_key(text.split()[-1]) for text in texts)
    phrases = [phrase for phrase in frequent_phrases(table, 0.004, longest=3) if " " in phrase]
    of_words: list[Property] = [
        *(Says(word, "first") for word, _ in first_words.most_common(40)),
        *(Says(word, "last") for word, _ in last_words.most_common(10)),
    ]
    if len(texts) >= _MANY_PROMPTS and is_word_list_text(table):
        return of_words
    return [
        *stock_traits("prompt"),
        *(Contains((character,)) for character, _ in characters.most_common(100)),
        *(Edge(mark, at_start=False) for mark in "?!.:"),
        *of_words,
        *map(Says, phrases[:_MOST_PHRASES]),
        *measure_steps(table, ["lines", "sentences", "numbers", "commas", "longest_word", "capitals"]),
        *(Measure("characters", least) for least in (15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 200, 400)),
    ]
