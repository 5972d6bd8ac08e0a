"""Searching behaviours x conditions for changes, and keeping one description of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from toyfast.diff.screen.behaviours import OCCASIONS, discount, is_mined
from toyfast.diff.screen.evidence import Change, Tally, exchange_variance, tally
from toyfast.diff.screen.lead import FITTING_RATE, Lead
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.overlap import explains, replaces, without_sums
from toyfast.diff.screen.triggers import fit_triggers, leaking_trigger, single
from toyfast.properties import Length, Property, Says
from toyfast.properties.response_kinds import Place
from toyfast.stats.exact import effect_size

_MOST_LEADS = 12
_SHORTLIST = 250
_PLACES: tuple[Place, ...] = ("first", "right_after", "last", "right_before", "anywhere", "before", "after")
_RANKING_RATE = 0.02  # above FITTING_RATE, since a rarer behaviour is not a better description
_TESTED_Z = 2.9
_TRIFLING = 0.2  # in effect size
_LEAST_SCORE = 6.0  # nats
_EVERYWHERE_FROM = 1 / 3  # of the strength inside a trigger, found outside it
_LIBRARIES = ThreadpoolController()


def find_leads(observations: Observations, least_z: float) -> list[Lead]:
    """The distinct changes that reach `least_z` under some condition, the best supported first."""
    # Thousands of small products gain nothing from threads, and wait on them if another job has a core.
    with _LIBRARIES.limit(limits=1, user_api="blas"):
        return _search(observations, least_z)


def _search(observations: Observations, least_z: float) -> list[Lead]:
    leads: list[Lead] = []
    for ranked in _ranked(observations, least_z):
        rough = _narrowest(ranked, observations)
        explaining = next((lead for lead in leads if explains(lead, rough, observations)), None)
        if explaining is not None:
            explaining.alongside.append(ranked.change)
        elif len(leads) < _MOST_LEADS + 2:
            leads.append(_fitted(rough, observations))
    distinct = [lead for lead in leads if not any(replaces(other, lead, observations) for other in leads)]
    return without_sums(distinct, observations)[:_MOST_LEADS]


def worth_testing(leads: Sequence[Lead], observations: Observations) -> list[Lead]:
    """The leads that beat what such a search finds in noise, and are not trifles beside the largest."""

    def beats_luck(lead: Lead) -> bool:
        bar = _TESTED_Z + 1.5 * _handicap(observations.behaviours[lead.change.behaviour])
        bar += min(lead.trigger.price, 12.0) / 8
        return lead.tally.z_over_draws(lead.trigger.mask, observations.draws) >= bar

    clear = list(filter(beats_luck, leads))
    sizes = [effect_size(*lead.tally.rates(lead.trigger.mask)) for lead in clear]
    least = min(_TRIFLING, max(sizes, default=0.0) / 5)
    return [lead for lead, size in zip(clear, sizes, strict=True) if size >= least]


def _handicap(behaviour: Property) -> float:
    """The z that a behaviour needs beyond others. A convention's z leaves out what its rivals lost."""
    return -0.6 if behaviour in OCCASIONS else 0.8 * is_mined(behaviour)


def _ranked(observations: Observations, least_z: float) -> list[Lead]:
    """Changes, each with its best single condition."""
    table = observations.table
    numbers = np.flatnonzero(table.masks.sum(axis=1) >= 2)
    masks, prices = table.masks[numbers], table.prices[numbers]
    on_a, on_b = observations.counts
    variances = exchange_variance(on_a + on_b, observations.draws) @ masks.T
    z_scores = ((on_b - on_a) @ masks.T) / np.sqrt(np.maximum(variances, 1.0))  # [behaviours, conditions]
    handicaps = np.array(list(map(_handicap, observations.behaviours)))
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
        for change in _readings(Change(number, 1, sign > 0), observations):
            counted = tally(change, observations)
            evidence = counted.evidence(_RANKING_RATE)
            scores = (masks[passing] @ evidence.T).max(axis=1) - prices[passing]
            readings.append(Lead(change, counted, single(table, numbers[passing][scores.argmax()], evidence)))
        # A near tie goes to B, the newer model.
        lead = max(readings, key=lambda lead: lead.trigger.score * (1.0 if lead.change.side else 0.9))
        if lead.trigger.score >= _LEAST_SCORE:
            worth = discount(observations.behaviours[number], lead.change.gains, observations.bare_words)
            worth *= 1.0 if lead.change.side else 0.98
            ranked.append((worth * lead.trigger.score - lead.change.vagueness(observations), lead))
    return [lead for _, lead in sorted(ranked, key=lambda entry: -entry[0])]


def _readings(change: Change, observations: Observations) -> list[Change]:
    """One side gained it, or the other lost it. But what a side hardly ever has, it has not lost."""
    gain, loss = (change, change.mirrored()) if change.gains else (change.mirrored(), change)
    rates = observations.hits[:, change.behaviour].mean(axis=1)
    lost_a_habit = rates[gain.side] > (0.5 if loss.side else 0.9)
    return [gain, loss] if rates[loss.side] >= 0.5 * rates[gain.side] or lost_a_habit else [gain]


def _fitted(rough: Lead, observations: Observations) -> Lead:
    counted = rough.tally
    evidence = counted.evidence(FITTING_RATE)
    excess = counted.changed - counted.other
    best, *rivals = fit_triggers(observations.table, evidence, excess)
    if counted.z_over_draws(best.mask, observations.draws) < 2:  # it follows the prompts, not the side
        best, rivals = rough.trigger, []
    if best.mask.mean() > 0.5:
        best = leaking_trigger(observations.table, evidence, excess, best)
    also_outside = counted.strength(~best.mask) >= _EVERYWHERE_FROM * counted.strength(best.mask)
    least_z = 3.0 if best.mask.mean() < 0.3 else 1.5  # a broad trigger has little outside it to go on
    if best.mask.mean() > 0.97 or (also_outside and counted.z_over_prompts(~best.mask) >= least_z):
        best, rivals = single(observations.table, 0, evidence), []
    if best.is_unconditional and counted.changed_occasions.sum() < 0.5 * observations.draws.sum():
        return _where_it_has_occasion(Lead(rough.change, counted, best), observations)
    return Lead(rough.change, counted, best, tuple(rivals))


def _where_it_has_occasion(lead: Lead, observations: Observations) -> Lead:
    """A convention that is always kept, but for which one kind of prompt gives nearly all occasions."""
    counted, draws = lead.tally, observations.draws
    evidence = Tally(counted.changed, draws, counted.other, draws).evidence(FITTING_RATE)
    excess = counted.changed - counted.other
    trigger, *rivals = fit_triggers(observations.table, evidence, excess)
    is_plain = len(trigger.alternatives) == 1 and excess[trigger.mask].sum() >= 0.85 * excess.sum()
    return replace(lead, trigger=trigger, rivals=tuple(rivals)) if is_plain else lead


def _narrowest(lead: Lead, observations: Observations) -> Lead:
    """The lead with the most exact place of its word, or step of length, that keeps nearly all its effect."""
    gains = lead.change.gains
    variants: list[Property]
    match observations.behaviours[lead.change.behaviour]:
        case Says(phrase=phrase):
            places: tuple[Place, ...] = _PLACES if gains else ("anywhere", *_PLACES)
            variants, kept = [Says(phrase, place) for place in places], 0.97
        case Length():
            steps = [behaviour for behaviour in observations.behaviours if isinstance(behaviour, Length)]
            variants, kept = [*sorted(steps, key=lambda step: step.words, reverse=gains)], 0.85
        case _:
            return lead
    inside = lead.trigger.mask[observations.owners]
    numbers = [observations.numbers[variant] for variant in variants if variant in observations.numbers]
    changes = [replace(lead.change, behaviour=number) for number in numbers]
    gaps = np.array([change.excess(observations)[inside].sum() for change in changes])
    change = changes[int((gaps >= kept * gaps.max()).argmax())]
    return lead if change == lead.change else Lead(change, tally(change, observations), lead.trigger)
