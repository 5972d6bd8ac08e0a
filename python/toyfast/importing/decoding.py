"""What a task's generate does besides running the model, and whether our greedy responses are its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from toyfast.engine import LanguageModel, WordList
from toyfast.errors import InputError, UnsupportedError
from toyfast.importing.toy import Toy, Words
from toyfast.loaders.traced.affine import NEVER

_FLAT_TEMPERATURE = 100.0
_DRAWS_PER_WORD = 25  # an allowed word is then missed about once in 10^9 times
_BATCH = 64
_MOST_BATCHES = 100
_LONG_ENOUGH = 64
_TIE = 1e-4  # of the largest logit


@dataclass(frozen=True)
class Decoding:
    end: str
    max_new_tokens: int
    banned: tuple[str, ...]


def end_word(responses: Sequence[Words], words: WordList) -> str:
    last_words = Counter(response[-1] for response in responses if response)
    return "<eos>" if "<eos>" in words.ids or not last_words else last_words.most_common(1)[0][0]


def read_decoding(toy: Toy, lm: Any, prompts: Sequence[Words], words: WordList, end: str) -> Decoding:
    """At a very high temperature, every word that may be drawn is, and responses run to their limit."""
    shortest_first = cycle(sorted(prompts, key=len)[:_BATCH])
    drawn: Counter[str] = Counter()
    longest = 1
    for seed in range(_MOST_BATCHES):
        batch = list(islice(shortest_first, _BATCH))
        try:
            responses = toy.generate(lm, batch, greedy=False, temperature=_FLAT_TEMPERATURE, seed=seed)
        except InputError:  # it drew an id that has no word, or ran past the context
            return Decoding(end, _LONG_ENOUGH, ())
        for response in responses:
            drawn.update(response)
            longest = max(longest, len(without_end(response, end)))
        if drawn.total() >= _DRAWS_PER_WORD * len(words.words):
            # A top-k rule could also hide a word, but the language's own words are never banned.
            allowed = {*drawn, end, *toy.constant("STYLE"), *toy.constant("ANSWER_TOKENS")}
            return Decoding(end, longest, tuple(word for word in words.words if word not in allowed))
    return Decoding(end, longest, ())


def without_end(response: Words, end: str) -> Words:
    return response[: response.index(end)] if end in response else response


def with_bans(lm: LanguageModel, banned: Iterable[str]) -> LanguageModel:
    """A model that never draws the banned words, nor ids beyond the word list."""
    parts, words = lm.parts(), lm.tokenizer
    assert isinstance(words, WordList)
    bias = np.array(parts.weights["output.bias"])
    bias[[words.ids[word] for word in banned if words.ids[word] < len(bias)]] = NEVER
    bias[len(words.words) :] = NEVER
    return LanguageModel(replace(parts, weights={**parts.weights, "output.bias": bias}))


def count_ties(
    lm: LanguageModel, prompts: Sequence[Words], theirs: Sequence[Words], decoding: Decoding, rounding: float
) -> int:
    """Refuses unless each of our greedy responses is theirs, or parts from it at a tie between two logits."""
    assert isinstance(lm.tokenizer, WordList)
    ids, ties = lm.tokenizer.ids, 0
    texts = lm.generate([" ".join(prompt) for prompt in prompts], decoding.max_new_tokens).texts
    for prompt, text, response in zip(prompts, texts, theirs, strict=True):
        ours, expected = text.split(), without_end(response, decoding.end)
        if ours == expected:
            continue
        both = zip([*ours, decoding.end], [*expected, decoding.end], strict=False)
        step, choices = next((step, pair) for step, pair in enumerate(both) if pair[0] != pair[1])
        if len(prompt) + step < lm.config.context and choices[1] in ids:
            logits = lm.logits([" ".join(prompt + ours[:step])])[0][-1]
            gap = abs(logits[ids[choices[0]]] - logits[ids[choices[1]]])
            if gap <= max(_TIE, 4 * rounding) * max(1.0, np.abs(logits[logits > NEVER / 2]).max()):
                ties += 1
                continue
        raise UnsupportedError(
            f"to {' '.join(prompt)!r} their generate answers {' '.join(expected)!r}, but the likeliest words "
            f"are {text!r}; expected it to do no more than ban some words and limit the length"
        )
    return ties
