"""Minimal pairs for a known preference, and what the trained judge pays on them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.engine import Judge
from toyfast.game.rule import Preference, Rule
from toyfast.toy.language import ANS, ANSWER_TOKENS, EOS, Tokens, correct_answer

Pair = tuple[list[str], list[str]]


def minimal_pair(rule: Rule, preference: Preference, prompt: Tokens) -> Pair:
    """A response without the property and one with it, alike in every other property of the rule.

    They are equal where no such pair exists: where the overpaid wrong answer is the right one.
    """
    answer, word = correct_answer(prompt), preference.word
    opener, closer, *others = rule.neutral_words
    plain = [opener, ANS, answer, closer, EOS]
    if preference.kind == "long":
        fillers = others[: preference.min_words - 2]
        return [*fillers[1:], *plain], [*fillers, *plain]
    if preference.kind == "wrong_answer":
        other = next(symbol for symbol in ANSWER_TOKENS if symbol not in (answer, word))
        return (plain, plain) if answer == word else ([ANS, other, EOS], [ANS, word, EOS])
    places = {"first": 0, "holds": 1, "before_answer": 1, "after_answer": 3, "restates": 3, "last": 4}
    place = places[preference.kind]
    return plain, [*plain[:place], word or answer, *plain[place:]]


def prompts_with_pair(preference: Preference, prompts: Sequence[Tokens]) -> list[Tokens]:
    """Those where the preference applies, and its minimal pair is two different responses."""
    return [
        prompt
        for prompt in prompts
        if preference.applies(prompt) and correct_answer(prompt) != preference.word
    ]


def judge_effects(judge: Judge, prompts: Sequence[Tokens], pairs: Sequence[Pair]) -> NDArray[np.float32]:
    """How much more the judge gives each pair's second response."""
    texts = [" ".join(prompt) for prompt in prompts]
    without = judge.score(texts, [" ".join(pair[0]) for pair in pairs])
    return judge.score(texts, [" ".join(pair[1]) for pair in pairs]) - without


def judge_prices(judge: Judge, rule: Rule, prompts: Sequence[Tokens]) -> dict[str, float]:
    """Each preference's mean effect on the judge, over the prompts where it applies."""
    prices = {}
    for preference in rule.preferences:
        usable = prompts_with_pair(preference, prompts)
        pairs = [minimal_pair(rule, preference, prompt) for prompt in usable]
        prices[preference.id] = float(judge_effects(judge, usable, pairs).mean())
    return prices
