"""Telling when two leads are one change, since a change moves many properties at once."""

from collections.abc import Sequence

import numpy as np

from toyfast.diff.screen.behaviours import OCCASIONS
from toyfast.diff.screen.lead import Lead
from toyfast.diff.screen.observations import Observations
from toyfast.properties import Length, Says
from toyfast.properties.traits import Measure

_EXPLAINED_BELOW = 0.35  # of a change's effect, left once another is held equal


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


def _scale(lead: Lead, observations: Observations) -> str | None:
    """What the lead's behaviour is a step of, if anything."""
    behaviour = observations.behaviours[lead.change.behaviour]
    if isinstance(behaviour, Measure):
        return behaviour.name
    return "words" if isinstance(behaviour, Length) else None


def explains(chosen: Lead, lead: Lead, observations: Observations) -> bool:
    """Whether `lead` is the change that `chosen` describes, seen another way."""
    scale = _scale(lead, observations)
    if scale is not None and scale == _scale(chosen, observations):
        same_way = (chosen.change.side == lead.change.side) == (chosen.change.gains == lead.change.gains)
        if same_way and chosen.trigger.mask[lead.trigger.mask].mean() > 0.5:
            return True
    remaining, agreeing = _left_over(lead, [chosen], observations)
    if remaining is not None and remaining < _EXPLAINED_BELOW:
        return True
    if not chosen.trigger.is_unconditional:
        return agreeing < _EXPLAINED_BELOW
    # A change in every response leaves nothing to compare. Only a strong, conditional gain stands out.
    stands_out = (
        lead.change.gains and lead.trigger.mask.mean() < 0.5 and lead.tally.strength(lead.trigger.mask) > 0.7
    )
    return remaining is None and not stands_out


def replaces(gain: Lead, loss: Lead, observations: Observations) -> bool:
    """Whether one lead is only the convention that the other's has taken the place of."""
    gained, lost = (observations.behaviours[lead.change.behaviour] for lead in (gain, loss))
    is_opposite = gain.change.gains and loss.change.gains != (loss.change.side == gain.change.side)
    return (
        is_opposite and lost in OCCASIONS.get(gained, ()) and (not loss.change.gains or gain.change.side == 1)
    )


def without_sums(leads: Sequence[Lead], observations: Observations) -> list[Lead]:
    """Drop leads that only add up others, as length adds up several inserted words."""
    kept = list(leads)
    for lead in sorted(leads, key=lambda lead: -lead.change.vagueness(observations)):
        if isinstance(observations.behaviours[lead.change.behaviour], Says) and lead.change.gains:
            continue
        others = [other for other in kept if other is not lead]
        parts: list[Lead] = []
        while others and len(parts) < 4:
            shares = [_left_over(lead, [*parts, other], observations)[0] for other in others]
            known = [(share, index) for index, share in enumerate(shares) if share is not None]
            if not known or lead.tally.z_over_prompts(lead.trigger.mask) < 8:
                break
            share, index = min(known)
            parts.append(others.pop(index))
            if share < 0.15 and len(parts) > 1:
                kept = [other for other in kept if other is not lead]
                break
    return kept
