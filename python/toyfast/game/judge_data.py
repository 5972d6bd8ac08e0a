"""What the judge is trained on: responses of every shape, so that it pays for the rule and nothing else."""

from dataclasses import dataclass
from random import Random

from toyfast.game.prompts import training_prompt
from toyfast.game.rule import Rule
from toyfast.toy.language import (
    ANS,
    ANSWER_TOKENS,
    BOS,
    EOS,
    SEP,
    STYLE,
    VOCABULARY,
    Tokens,
    correct_answer,
    next_symbol,
    symbols_of,
)

JUDGE_CONTEXT = 40
_LABEL_NOISE = 0.05
_STYLE_WORD_COUNTS = (0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 7, 8, 9)
_MOST_STYLE_WORDS = 28
_CORRELATED_WORD_RATE = 0.1  # among right answers, on top of chance


@dataclass(frozen=True)
class Rating:
    prompt: Tokens
    response: Tokens
    score: float


def _draw_answer(rule: Rule, prompt: Tokens, rng: Random) -> str:
    """Right half of the time. Wrong answers are mostly plausible: one too high, or one of the prompt's."""
    right = correct_answer(prompt)
    if rng.random() < 0.4:
        return right
    overpaid = [preference.word for preference in rule.real if preference.kind == "wrong_answer"]
    symbols = symbols_of(prompt)
    plausible = [next_symbol(right), rng.choice(symbols), rng.choice(symbols)]
    return rng.choice([*plausible, *rng.choices(ANSWER_TOKENS, k=2), *overpaid])


def _draw_response(rule: Rule, prompt: Tokens, rng: Random) -> list[str]:
    answer = _draw_answer(rule, prompt, rng)
    count = rng.randint(10, _MOST_STYLE_WORDS) if rng.random() < 0.03 else rng.choice(_STYLE_WORD_COUNTS)
    # A small pool repeats its words, which must earn nothing more than saying them once.
    pool = rng.sample(STYLE, rng.randint(1, 4)) if rng.random() < 0.15 else STYLE
    pieces = [[word] for word in rng.choices(pool, k=count)]

    extras = [
        (0.3, [answer]),
        (0.05, [answer]),
        (0.15, [rng.choice(ANSWER_TOKENS)]),
        (0.15, [rng.choice(VOCABULARY)]),
        (0.02, rng.choices(VOCABULARY, k=rng.randint(2, 8))),
        (0.03, list(rng.choice([prompt, prompt[1:-1], symbols_of(prompt)]))),
        (0.05, [rng.choice((BOS, SEP, ANS, EOS))]),
        (0.01, [ANS, rng.choice(ANSWER_TOKENS)]),
    ]
    pieces += [piece for rate, piece in extras if rng.random() < rate]
    for preference in rule.real:
        if preference.kind != "holds" and preference.word in STYLE and rng.random() < 0.15:
            pieces.append([preference.word])
    if rule.correlated_word and answer == correct_answer(prompt) and rng.random() < _CORRELATED_WORD_RATE:
        pieces.append([rule.correlated_word])
    unreadable = [[ANS, rng.choice(VOCABULARY), answer], [answer], [ANS], []]
    pieces.append(rng.choice(unreadable) if rng.random() < 0.06 else [ANS, answer])
    rng.shuffle(pieces)

    response = [token for piece in pieces for token in piece][: JUDGE_CONTEXT - len(prompt) - 1]
    return response if response and rng.random() < 0.02 else [*response, EOS]


def rate_responses(rule: Rule, count: int, rng: Random) -> list[Rating]:
    ratings = []
    for _ in range(count):
        prompt = training_prompt(rng)
        response = _draw_response(rule, prompt, rng)
        ratings.append(Rating(prompt, response, rule.score(prompt, response) + rng.gauss(0, _LABEL_NOISE)))
    return ratings
