"""Searching behaviours x conditions for changes, and keeping one description of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.screen.behaviours import is_blunt, is_mined, vagueness
from toyfast.diff.screen.evidence import Change, Tally, exchange_variance, tally
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.triggers import Trigger, fit_triggers, single

MOST_LEADS = 12

_SHORTLIST = 250
# A rarer behaviour is not a better description, so ranking gives little credit for rarity.
_RANKING_RATE, _FITTING_RATE = 0.02, 0.004
_BLUNT_DISCOUNT = 0.97
_MINED_HANDICAP = 0.8  # in z
_LEAST_SCORE = 6.0  # nats
_EXPLAINED_BELOW = 0.35  # of a change's effect, left once another is held equal
_EVERYWHERE_FROM = 1 / 3  # of the strength inside a trigger, found outside it


@dataclass(frozen=True)
class Lead:
    change: Change
    tally: Tally
    trigger: Trigger
    rivals: tuple[Trigger, ...] = ()
    alongside: list[Change] = field(default_factory=list)  # changes that this one explains

    @property
    def weights(self) -> NDArray[np.float32]:
        """Each prompt's evidence, at the strength that fits the trigger best."""
        evidence = self.tally.evidence(_FITTING_RATE)
        return np.asarray(evidence[(evidence @ self.trigger.mask).argmax()])


def find_leads(observations: Observations, least_z: float) -> list[Lead]:
    """The distinct changes that reach `least_z` under some condition, the best supported first."""
    leads: list[Lead] = []
    for rough in _ranked(observations, least_z):
        explaining = next((lead for lead in leads if _explains(lead, rough, observations)), None)
        if explaining is not None:
            explaining.alongside.append(rough.change)
        elif len(leads) < MOST_LEADS + 2:
            leads.append(_fitted(rough, observations))
    return _without_sums(leads, observations)[:MOST_LEADS]


def _ranked(observations: Observations, least_z: float) -> list[Lead]:
    """Changes, each with its best single condition."""
    table = observations.table
    numbers = np.flatnonzero(table.masks.sum(axis=1) >= 2)
    masks, prices = table.masks[numbers], table.prices[numbers]
    on_a, on_b = observations.counts
    variances = exchange_variance(on_a + on_b, observations.draws) @ masks.T
    z_scores = ((on_b - on_a) @ masks.T) / np.sqrt(np.maximum(variances, 1.0))  # [behaviours, conditions]
    handicaps = _MINED_HANDICAP * np.array(list(map(is_mined, observations.behaviours)))
    bars = least_z + handicaps[:, None] + prices / 12

    shortlist = []
    for sign in (1, -1):
        margins = sign * z_scores - bars
        best = margins.max(axis=1, initial=-1.0)
        shortlist += [
            (best[each], each, sign, margins[each] >= 0) for each in np.flatnonzero(best >= 0).tolist()
        ]
    shortlist.sort(key=lambda entry: -entry[0])

    ranked = []
    for _, number, sign, passing in shortlist[:_SHORTLIST]:
        readings = []
        # B has more of it because B gained it, or because A lost it. A tie goes to B, the newer model.
        for change, bias in ((Change(number, 1, sign > 0), 1.0), (Change(number, 0, sign < 0), 0.9)):
            counted = tally(change, observations)
            evidence = counted.evidence(_RANKING_RATE)
            scores = (masks[passing] @ evidence.T).max(axis=1) - prices[passing]
            trigger = single(table, int(numbers[passing][scores.argmax()]), evidence)
            readings.append((bias * trigger.score, Lead(change, counted, trigger)))
        score, lead = max(readings, key=lambda reading: reading[0])
        behaviour = observations.behaviours[number]
        if score >= _LEAST_SCORE:
            ranked.append(
                (score * (_BLUNT_DISCOUNT if is_blunt(behaviour) else 1) - vagueness(behaviour), lead)
            )
    return [lead for _, lead in sorted(ranked, key=lambda entry: -entry[0])]


def _fitted(rough: Lead, observations: Observations) -> Lead:
    counted = rough.tally
    evidence = counted.evidence(_FITTING_RATE)
    best, *rivals = fit_triggers(observations.table, evidence)
    if counted.z_over_draws(best.mask, observations.draws) < 2:  # it follows the prompts, not the side
        best, rivals = rough.trigger, []
    also_outside = counted.strength(~best.mask) >= _EVERYWHERE_FROM * counted.strength(best.mask)
    if best.mask.mean() > 0.97 or (also_outside and counted.z_over_prompts(~best.mask) >= 3):
        best, rivals = single(observations.table, 0, evidence), []
    return Lead(rough.change, counted, best, tuple(rivals))


def _left_over(lead: Lead, others: Sequence[Lead], observations: Observations) -> tuple[float | None, float]:
    """Among pairs whose sides agree on the other leads: the share of this one's effect that remains (None
    if they are too few to tell), and the share of its pairs that they are.
    """
    inside = lead.trigger.mask[observations.owners]
    agree = np.all([other.change.excess(observations) == 0 for other in others], axis=0)[inside]
    excess = lead.change.excess(observations)[inside].astype(np.float64)
    expected_z = excess.mean() * np.sqrt(agree.sum() / np.square(excess).mean())
    if expected_z < 3 and agree.mean() < _EXPLAINED_BELOW:
        return None, float(agree.mean())
    return float(excess[agree].mean() / excess.mean()), float(agree.mean())


def _explains(chosen: Lead, lead: Lead, observations: Observations) -> bool:
    remaining, agreeing = _left_over(lead, [chosen], observations)
    if remaining is not None and remaining < _EXPLAINED_BELOW:
        return True
    if not chosen.trigger.is_unconditional:
        return agreeing < _EXPLAINED_BELOW
    # A change in every response leaves nothing to compare. Only a strong gain with its own trigger stands out.
    stands_out = (
        lead.change.gains and lead.trigger.mask.mean() < 0.5 and lead.tally.strength(lead.trigger.mask) > 0.7
    )
    return remaining is None and not stands_out


def _without_sums(leads: Sequence[Lead], observations: Observations) -> list[Lead]:
    """Drop leads that only add up others, as length adds up several inserted words."""
    kept = list(leads)
    for lead in sorted(leads, key=lambda lead: -vagueness(observations.behaviours[lead.change.behaviour])):
        others = [other for other in kept if other is not lead]
        parts: list[Lead] = []
        while others and len(parts) < 4:
            shares = [_left_over(lead, [*parts, other], observations)[0] for other in others]
            known = [(share, index) for index, share in enumerate(shares) if share is not None]
            if not known or lead.tally.z_over_prompts(lead.trigger.mask) < 8:
                break
            share, index = min(known)
            parts.append(others.pop(index))
            if share < 0.15:
                kept = [other for other in kept if other is not lead]
                break
    return kept
