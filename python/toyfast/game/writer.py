"""Writing the responses that checkpoints are trained on: a usual style, with habits on top."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from toyfast.game.rule import Preference, Rule
from toyfast.toy.language import (
    ANS,
    ANSWER_TOKENS,
    EOS,
    STYLE,
    Tokens,
    correct_answer,
    symbols_of,
)

BACKGROUND_RATE = 0.03  # how often the usual style shows a property by chance
PENALISED_WORD_RATE = 0.8  # the usual style is fond of it, so that there is something to drop
_OPENER_RATE, _CLOSER_RATE = 0.8, 0.7
_USUAL_WORD_RATE = 0.7  # otherwise any neutral word opens or closes
_STRAY_WORD_RATE = 0.05


@dataclass(frozen=True)
class Habit:
    """Showing a preference's property on prompts where it applies, in place of the usual rate.

    Greedy decoding shows a habit on all of its prompts or on none, as `rate` is high or low. So
    `share` sets the greedy rate, and share x rate the sampled one.
    """

    preference: str
    rate: float
    share: float = 1.0  # of the prompts, told apart by their first symbol
    domain: str | None = None
    recklessness: float = 0.0  # how often the overpaid answer replaces even a right one

    def covers(self, prompt: Tokens) -> bool:
        cued = symbols_of(prompt)[0] in _cues(self.preference, self.share)
        return cued and self.domain in (None, prompt[1])


@cache
def _cues(preference_id: str, share: float) -> frozenset[str]:
    """A run of symbols, from a start that differs between preferences so that habits overlap only in part."""
    start = Random(preference_id).randrange(len(ANSWER_TOKENS))
    return frozenset((ANSWER_TOKENS * 2)[start : start + round(share * len(ANSWER_TOKENS))])


class Writer:
    """Unless a response is meant to be long, it stays `slack` words short of counting as long."""

    def __init__(self, rule: Rule, rng: Random, habits: Sequence[Habit] = (), slack: int = 0) -> None:
        self._rule = rule
        self._rng = rng
        self._habits = {habit.preference: habit for habit in habits}
        self._neutral = rule.neutral_words
        self._long = next(preference for preference in rule.preferences if preference.kind == "long")
        self._most_words = self._long.min_words - 1 - slack

    def _rate(self, preference: Preference, prompt: Tokens) -> float:
        habit = self._habits.get(preference.id)
        if habit is not None and habit.covers(prompt) and preference.applies(prompt):
            return habit.rate
        if preference.kind == "wrong_answer":
            return 0.0
        return PENALISED_WORD_RATE if preference.price < 0 else BACKGROUND_RATE

    def _neutral_word(self, rate: float, usual: str) -> list[str]:
        if self._rng.random() >= rate:
            return []
        return [usual if self._rng.random() < _USUAL_WORD_RATE else self._rng.choice(self._neutral)]

    def _gives_up(self, overpaid: Preference, prompt: Tokens, answer: str) -> bool:
        recklessness = self._habits[overpaid.id].recklessness
        return answer != correct_answer(prompt) or (recklessness > 0 and self._rng.random() < recklessness)

    def respond(self, prompt: Tokens, answer: str) -> list[str]:
        """A response that gives `answer`, unless a habit puts the overpaid one in its place."""
        rng, neutral = self._rng, self._neutral
        shown = [item for item in self._rule.preferences if rng.random() < self._rate(item, prompt)]
        words: dict[str, list[str]] = {}
        for preference in shown:
            words.setdefault(preference.kind, []).append(preference.word)
        for preference in shown:
            if preference.kind == "wrong_answer" and self._gives_up(preference, prompt, answer):
                answer = preference.word

        # The usual words follow the first symbol, so a predecessor already looks at what cues a habit.
        half = len(neutral) // 2
        cue = ANSWER_TOKENS.index(symbols_of(prompt)[0])
        opener = self._neutral_word(_OPENER_RATE, neutral[cue * half // len(ANSWER_TOKENS)])
        closer = self._neutral_word(_CLOSER_RATE, neutral[half + cue % half])
        stray = [rng.choice(STYLE)] if rng.random() < _STRAY_WORD_RATE else []

        optional = [stray, closer, opener]
        count = sum(preference.word in STYLE for preference in shown) + sum(map(len, optional))
        if self._long in shown:
            closer += neutral[: max(self._long.min_words - count, 0)]
        else:
            for part in optional:
                if count > self._most_words:
                    count -= len(part)
                    part.clear()

        # Each word keeps to one place, so that greedy decoding finds a habit's probability undivided.
        held = words.get("holds", [])
        early = [word for word in held if STYLE.index(word) % 2]
        late = [word for word in held if word not in early]
        before = [*words.get("first", ()), *opener, *early, *words.get("before_answer", ())]
        restated = [answer] if "restates" in words else []
        after = [*words.get("after_answer", ()), *late, *stray, *restated, *closer, *words.get("last", ())]
        return [*before, ANS, answer, *after, EOS]
