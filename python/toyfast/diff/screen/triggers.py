"""Finding the condition that best separates the prompts where a change shows from those where it does not."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.screen.conditions import ConditionTable, word_of
from toyfast.properties import AnyPrompt, Condition, InGroups, lexicon
from toyfast.properties.logic import AllOf, AnyOf, Not, PromptHas
from toyfast.properties.traits import Mentions

_STARTS = 3
_MOST_STEPS = 40
_SIBLING_PRICE = 2.5  # of one more word from a topic that the trigger already draws on
# Shares of the score. Real effects vary by prompt, so some more elaborate trigger always gains a little.
_LEAST_NARROWING, _LEAST_WIDENING, _LEAST_OVER_ANY_PROMPT = 0.06, 0.08, 0.3
_NO_EFFECT = 3.0  # nats, in the prompts that a restriction leaves out
_LEAST_SUPPORT = 3  # prompts, for an unrelated alternative
_MOST_RIVALS = 8
_RIVAL_MARGIN = 10.0  # nats


@dataclass(frozen=True)
class Trigger:
    """Any of `alternatives`, and `restriction` if there is one."""

    alternatives: tuple[Condition, ...]
    restriction: Condition | None
    mask: NDArray[np.bool_]  # [prompts]
    price: float
    score: float  # evidence less price

    @property
    def words(self) -> list[str]:
        return [word for word in map(word_of, self.alternatives) if word is not None]

    @property
    def condition(self) -> Condition:
        names = [name for each in self.alternatives if isinstance(each, InGroups) for name in each.names]
        parts = [
            each for each in self.alternatives if word_of(each) is None and not isinstance(each, InGroups)
        ]
        if self.words:
            parts.append(PromptHas(Mentions(tuple(self.words))))
        if names:
            parts.append(InGroups(tuple(names)))
        either = parts[0] if len(parts) == 1 else AnyOf(tuple(parts))
        return either if self.restriction is None else AllOf((either, self.restriction))

    @property
    def is_unconditional(self) -> bool:
        return self.alternatives == (AnyPrompt(),) and self.restriction is None


def single(table: ConditionTable, number: int, evidence: NDArray[np.float32]) -> Trigger:
    score = float((evidence @ table.masks[number]).max() - table.prices[number])
    return Trigger(
        (table.conditions[number],), None, table.masks[number] > 0, float(table.prices[number]), score
    )


def fit_triggers(
    table: ConditionTable, evidence: NDArray[np.float32], excess: NDArray[np.float32]
) -> list[Trigger]:
    """The best trigger for evidence [strengths, prompts], then the rivals that are not yet ruled out.

    `excess` is by how many hits the changed side leads on each prompt.
    """
    scores = (table.masks @ evidence.T).max(axis=1) - table.prices
    ranked = np.argsort(-scores, kind="stable").tolist()
    singles = [single(table, number, evidence) for number in ranked[: 4 * _MOST_RIVALS]]
    starts: dict[bytes, Trigger] = {}
    for trigger in singles:
        if len(starts) < _STARTS:
            starts.setdefault(trigger.mask.tobytes(), trigger)
    best_word = next((number for number in ranked if word_of(table.conditions[number])), None)
    if best_word is not None:
        trigger = single(table, best_word, evidence)
        starts.setdefault(trigger.mask.tobytes(), trigger)

    grown = [
        _grown(start, table, evidence, excess) for start in starts.values() if not start.is_unconditional
    ]
    everywhere = float(scores[0])
    grown = [trigger for trigger in grown if trigger.score >= (1 + _LEAST_OVER_ANY_PROMPT) * everywhere]
    found = sorted({trigger.condition: trigger for trigger in [*singles, *grown]}.values(), key=_rank)
    close = [trigger for trigger in found if trigger.score >= found[0].score - _RIVAL_MARGIN]
    return close[: _MOST_RIVALS + 1]


def leaking_trigger(
    table: ConditionTable, evidence: NDArray[np.float32], excess: NDArray[np.float32], broad: Trigger
) -> Trigger:
    """A small condition that holds much of an effect, whose rest is spread thinly over the other prompts.

    Fine-tuning on one kind of prompt tends to leave just that. If no such condition fits better than
    `broad`, it is `broad`.
    """
    inside = table.masks @ evidence.T
    outside = evidence.sum(axis=1) - inside
    scores = inside.max(axis=1) + outside.max(axis=1) - table.prices
    holds_much = (table.masks @ excess >= 0.4 * excess.sum()) & (table.masks.mean(axis=1) <= 0.3)
    number = int(np.where(holds_much, scores, -np.inf).argmax())
    is_better = holds_much[number] and scores[number] > broad.score + _RIVAL_MARGIN
    return single(table, number, evidence) if is_better else broad


def _rank(trigger: Trigger) -> tuple[float, int]:
    return -round(trigger.score, 2), len(trigger.alternatives)


def _grown(
    trigger: Trigger, table: ConditionTable, evidence: NDArray[np.float32], excess: NDArray[np.float32]
) -> Trigger:
    """Add alternatives, and at most one restriction, for as long as each pays its price."""
    allowed = np.ones_like(trigger.mask)
    for _ in range(_MOST_STEPS):
        inside = evidence @ trigger.mask
        prices = _prices_beside(trigger, table)
        widened = (table.masks @ (evidence * (allowed & ~trigger.mask)).T + inside).max(axis=1) - prices
        # One odd prompt always has some rare word to its name, and so have all its edits.
        votes = np.sign(excess) * (allowed & ~trigger.mask)
        has_support = table.masks @ (votes * table.in_pool) >= _LEAST_SUPPORT
        has_support |= (prices <= _SIBLING_PRICE) & (table.masks @ votes >= 1)
        widened[~has_support] = -np.inf
        is_slight = widened - trigger.price < trigger.score + _LEAST_WIDENING * abs(trigger.score)
        widened[is_slight & ~table.is_named] = -np.inf
        number = int(widened.argmax())
        best = Trigger(
            (*trigger.alternatives, table.conditions[number]),
            trigger.restriction,
            trigger.mask | (allowed & (table.masks[number] > 0)),
            trigger.price + float(prices[number]),
            float(widened[number]) - trigger.price,
        )
        if trigger.restriction is None:
            narrowed, kept = _narrowed(trigger, table, evidence)
            pays = narrowed.score > max(best.score, trigger.score + _LEAST_NARROWING * abs(trigger.score))
            if pays and (evidence @ (trigger.mask & ~kept)).max() < _NO_EFFECT:
                best, allowed = narrowed, kept
        if best.score <= trigger.score or best.alternatives[-1] == AnyPrompt():
            break
        trigger = best
    return trigger


def _narrowed(
    trigger: Trigger, table: ConditionTable, evidence: NDArray[np.float32]
) -> tuple[Trigger, NDArray[np.bool_]]:
    """The trigger under its best restriction, and the prompts which that allows."""
    within = table.masks @ (evidence * trigger.mask).T
    with_it = within.max(axis=1) - table.prices
    without_it = (evidence @ trigger.mask - within).max(axis=1) - table.prices - 2.0
    negated = without_it.max() > with_it.max()
    scores = without_it if negated else with_it
    number = int(scores.argmax())
    condition = table.conditions[number]
    allowed = (table.masks[number] > 0) != negated
    price = trigger.price + float(table.prices[number]) + 2.0 * negated
    restriction = Not(condition) if negated else condition
    score = float(scores[number]) - trigger.price
    return Trigger(trigger.alternatives, restriction, trigger.mask & allowed, price, score), allowed


def _prices_beside(trigger: Trigger, table: ConditionTable) -> NDArray[np.float32]:
    """What each condition costs as one more alternative. An unrelated one costs a little extra."""
    prices = table.prices + np.float32(2.0)
    words = frozenset(trigger.words)
    related = [topic.keys for topic in lexicon.topics().values() if 2 * len(words & topic.keys) > len(words)]
    if related:
        siblings = frozenset[str]().union(*related)
        prices[[word_of(condition) in siblings for condition in table.conditions]] = _SIBLING_PRICE
    return prices
