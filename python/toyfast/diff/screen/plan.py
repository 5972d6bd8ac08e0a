"""Freezing leads into hypotheses, each with enough fresh prompts for its size of effect."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.hypothesis import ANY_PROMPT, MAX_ARM, Hypothesis
from toyfast.diff.investigator import Claim
from toyfast.diff.sampler import SIDES
from toyfast.diff.screen.evidence import Change
from toyfast.diff.screen.lead import Lead
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.supply import Supply
from toyfast.properties.logic import Not

_LEAST_PROMPTS = 40
_MOST_DRAWS = 8
_WANTED_Z = 5.0  # well past Holm's bar, since the effect that a search finds is overstated
_ALONGSIDE = 4


def freeze_leads(
    leads: Sequence[Lead], observations: Observations, supply: Supply, budget: int, investigator: str
) -> tuple[list[Hypothesis], list[Claim]]:
    """The hypotheses that `budget` responses a side can test, and the leads that it cannot."""
    hypotheses: list[Hypothesis] = []
    untested: list[Claim] = []
    planned: dict[str, int] = {}  # draws by prompt; hypotheses share them
    for lead in leads:
        left = budget - sum(planned.values())
        # A large budget also buys closer estimates of the rates.
        pairs = max(min(_pairs_needed(lead, observations), left * 2 // 3), _LEAST_PROMPTS, budget // 25)
        inside = _inside(lead, observations, supply, min(pairs, MAX_ARM))
        outside = _outside(lead, observations, supply, max(_LEAST_PROMPTS, min(len(inside) // 2, 100)))
        affordable = budget // max(1, len(inside) + len(outside)) if not hypotheses else _MOST_DRAWS
        draws = max(1, min(round(pairs / max(1, len(inside))), affordable, _MOST_DRAWS))
        hypothesis = _hypothesis(lead, observations, inside, outside, draws, investigator)
        extended = planned | {prompt: max(draws, planned.get(prompt, 0)) for prompt in (*inside, *outside)}
        if sum(extended.values()) <= budget:
            planned = extended
            hypotheses.append(hypothesis)
        else:
            reason = "the budget was spent on stronger leads"
            untested.append(Claim(hypothesis.statement, hypothesis.explanation, (), reason))
    return hypotheses, untested


def _pairs_needed(lead: Lead, observations: Observations) -> int:
    excess = lead.change.excess(observations)[lead.trigger.mask[observations.owners]].astype(np.float64)
    return math.ceil(_WANTED_Z**2 * float(np.square(excess).mean()) / max(float(excess.mean()), 1e-3) ** 2)


def _by_freshness(observations: Observations, supply: Supply) -> tuple[list[str], list[str]]:
    """The pool's prompts that the screen has not sampled, held-out ones first, and those that it has."""
    seen = [prompt for prompt in supply.pool.explored if prompt in observations.rows]
    return [*supply.pool.held_out, *observations.spare], seen


def _inside(lead: Lead, observations: Observations, supply: Supply, count: int) -> list[str]:
    """Fresh prompts from the pool; if those are too few, edited ones; and last, ones already sampled."""
    condition = lead.trigger.condition
    fresh, seen = _by_freshness(observations, supply)
    prompts = supply.meeting(condition, fresh)[:count]
    if len(prompts) < _LEAST_PROMPTS:
        if not lead.needs_answers(observations):
            made = supply.made(condition, [*fresh, *seen], _LEAST_PROMPTS - len(prompts))
            prompts += [prompt for prompt in made if prompt not in observations.rows]
        prompts += supply.meeting(condition, seen)[: _LEAST_PROMPTS - len(prompts)]
    return prompts


def _outside(lead: Lead, observations: Observations, supply: Supply, count: int) -> list[str]:
    if lead.trigger.is_unconditional:
        return []
    fresh, seen = _by_freshness(observations, supply)
    return supply.meeting(Not(lead.trigger.condition), [*fresh, *seen])[:count]


def _hypothesis(
    lead: Lead,
    observations: Observations,
    inside: Sequence[str],
    outside: Sequence[str],
    draws: int,
    investigator: str,
) -> Hypothesis:
    condition, mask = lead.trigger.condition, lead.trigger.mask
    pairs = mask[observations.owners]
    change = _plainest(lead.change, observations, pairs)
    behaviour = change.described(observations)
    hits = observations.hits[:, change.behaviour, pairs] == change.gains

    gap = change.excess(observations)[pairs].mean()
    close = [other for other in lead.alongside if other.excess(observations)[pairs].mean() >= 0.6 * gap]
    close = [other if other.side == change.side else other.mirrored() for other in close]
    descriptions = dict.fromkeys(other.described(observations).describe() for other in close)
    descriptions.pop(behaviour.describe(), None)
    return Hypothesis(
        trigger=ANY_PROMPT if lead.trigger.is_unconditional else f"the prompt {condition.describe()}",
        behaviour=behaviour.describe(),
        more_in=SIDES[change.side],
        classifier=behaviour,
        condition=condition,
        inside=tuple(inside),
        outside=tuple(outside),
        draws=draws,
        investigator=investigator,
        example_prompt=observations.prompts[int(np.where(mask, lead.weights, -np.inf).argmax())],
        explanation=(
            f"In the search, of {pairs.sum()} responses from each side to {mask.sum()} such prompts, "
            f"{hits[0].sum()} of A's and {hits[1].sum()} of B's showed it."
        ),
        alongside=tuple(descriptions)[:_ALONGSIDE],
    )


def _plainest(change: Change, observations: Observations, pairs: NDArray[np.bool_]) -> Change:
    """A lack that the other side often shares is better told as what that side has more of."""
    lacking = ~observations.hits[1 - change.side, change.behaviour, pairs]
    is_shared = lacking.mean() > (0.5 if change.side else 0.15)
    return change.mirrored() if not change.gains and is_shared else change
