"""Choosing the next prompts to sample: those whose responses would say most about a lead."""

import numpy as np

from toyfast.diff import edits
from toyfast.diff.screen.behaviours import OCCASIONS
from toyfast.diff.screen.evidence import occasions
from toyfast.diff.screen.lead import Lead
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.supply import Supply
from toyfast.properties import AnyPrompt, Condition, Property, lexicon
from toyfast.properties.logic import AllOf, Not

Probes = dict[str, int]  # draws, by prompt

_CLEAR_Z = 5.0
_REDRAWS = 3
_AFFECTED = 2.5  # nats
_MORE_INSIDE = 20
_A_DISAGREEMENT = 2
_SPARE_TRIED = 1_500
_SIBLINGS = 20
_RARE_OCCASION = 0.2  # of responses


def is_clear(lead: Lead, observations: Observations) -> bool:
    return lead.tally.z_over_draws(lead.trigger.mask, observations.draws) >= _CLEAR_Z


def wider_survey(observations: Observations, supply: Supply) -> list[Probes]:
    """More of the pool. A convention shows only where it has occasion to, so such prompts come first."""
    spare = observations.spare
    hints = []
    for convention in OCCASIONS.keys() & observations.numbers.keys():
        on_a, on_b = observations.counts[:, observations.numbers[convention]].sum(axis=1)
        prompting = _prompts_occasions(convention, observations)
        if prompting is not None:
            hints.append((abs(on_b - on_a) / np.sqrt(on_a + on_b), convention.describe(), prompting))
    conditions = dict.fromkeys(condition for *_, condition in sorted(hints, reverse=True))
    return [dict.fromkeys(supply.meeting(each, spare), 1) for each in conditions] + [dict.fromkeys(spare, 1)]


def _prompts_occasions(convention: Property, observations: Observations) -> Condition | None:
    """If occasions for a convention are rare, the condition that best predicts them."""
    rates = occasions(convention, observations).mean(axis=0) / observations.draws
    if rates.mean() > _RARE_OCCASION:
        return None
    table = observations.table
    lifts = table.masks @ (rates - rates.mean()) / np.sqrt(table.masks.sum(axis=1) + 10)
    return table.conditions[int(lifts.argmax())]


def second_look(leads: list[Lead], observations: Observations) -> Probes:
    """Draw again the few prompts behind each weak lead. Chance will not repeat; a rare trigger will."""
    probes: Probes = {}
    for lead in leads:
        if not is_clear(lead, observations):
            probes |= dict.fromkeys(_affected(lead, observations, inside=True)[:4], _REDRAWS)
    return probes | dict.fromkeys(_outliers(observations)[:16], _REDRAWS)


def _outliers(observations: Observations) -> list[str]:
    """Prompts with a response that has many things which the other side never has, or never lacks."""
    scores = np.zeros(len(observations.prompts))
    for side in (0, 1):
        for hits in (observations.hits, ~observations.hits):
            exclusive = hits[side][~hits[1 - side].any(axis=1)]
            totals = exclusive.sum(axis=1)
            rare = totals < 25  # a commoner one makes a lead without help
            by_pair = np.sqrt(totals[rare]) @ exclusive[rare]
            scores = np.maximum(scores, np.bincount(observations.owners, by_pair) / observations.draws)
    return [observations.prompts[row] for row in np.argsort(-scores, kind="stable") if scores[row] > 0]


def sharpening(lead: Lead, observations: Observations, supply: Supply) -> Probes:
    """Prompts that test the edges of a lead's trigger. There are none once it is settled."""
    if lead.trigger.is_unconditional:
        return {}
    spare = observations.spare
    condition, mask = lead.trigger.condition, lead.trigger.mask
    new: list[str] = []
    if lead.tally.z_over_prompts(mask) < _CLEAR_Z or lead.tally.strength(mask) < 0.8:
        inside = supply.meeting(condition, spare)
        behaviour = observations.behaviours[lead.change.behaviour]
        prompting = _prompts_occasions(behaviour, observations) if behaviour in OCCASIONS else None
        if prompting is not None:
            new += supply.meeting(prompting, inside)[:_MORE_INSIDE]
            new += supply.made(condition, supply.meeting(prompting, spare), _MORE_INSIDE - len(new))
        new += inside[: _MORE_INSIDE - len(new)]
        new += supply.made(condition, _calm(lead, observations), _MORE_INSIDE // 2 - len(new))
    # A lead that is still in doubt gets more prompts, but no work on its edges.
    if lead.tally.z_over_draws(mask, observations.draws) < 4:
        return _unseen(new, lead, observations, supply)

    new += _disagreements(lead, observations, supply)
    new += _siblings(lead, observations, supply)
    probes: Probes = {}
    strays = _affected(lead, observations, inside=False) if lead.tally.strength(mask) > 0.6 else []
    for stray in strays[:3]:
        row = observations.rows[stray]
        if observations.draws[row] < _REDRAWS:
            probes[stray] = _REDRAWS - 1
        elif lead.tally.changed[row] == observations.draws[row]:
            new += supply.simplified(stray)
    return _unseen(new, lead, observations, supply) | probes


def _unseen(prompts: list[str], lead: Lead, observations: Observations, supply: Supply) -> Probes:
    if lead.needs_answers(observations):
        prompts = [prompt for prompt in prompts if prompt in supply.natural]
    return {prompt: 1 for prompt in prompts if prompt not in observations.rows}


def _affected(lead: Lead, observations: Observations, inside: bool) -> list[str]:
    """The prompts that show the change, on one side of its trigger: the clearest first, then the shortest."""
    weights = lead.weights
    rows = np.flatnonzero((weights >= _AFFECTED * (not inside)) & (lead.trigger.mask == inside))
    rows = rows[lead.tally.changed[rows] > lead.tally.other[rows]]
    prompts = [(-round(float(weights[row])), observations.prompts[row]) for row in rows]
    return [prompt for _, prompt in sorted(prompts, key=lambda entry: (entry[0], len(entry[1])))]


def _calm(lead: Lead, observations: Observations) -> list[str]:
    """Prompts outside the trigger that did not show the change: those that had occasion to, if any did."""
    calm = ~lead.trigger.mask & (lead.tally.changed == 0)
    with_occasion = calm & (lead.tally.changed_occasions > 0)
    return [
        observations.prompts[row] for row in np.flatnonzero(with_occasion if with_occasion.any() else calm)
    ]


def _disagreements(lead: Lead, observations: Observations, supply: Supply) -> list[str]:
    """For each rival trigger, prompts that meet it or the best one but not both."""
    best = lead.trigger.condition
    rivals = [rival.condition for rival in lead.rivals if rival.condition != AnyPrompt()]
    if not rivals:
        return []
    candidates = []
    for parent in _affected(lead, observations, inside=True)[:3]:
        candidates += [*supply.simplified(parent), *supply.restyled(parent)]
    candidates = [
        prompt
        for prompt in [*observations.spare[:_SPARE_TRIED], *candidates]
        if prompt not in observations.rows
    ]
    in_best = supply.meets(best, candidates)
    calm = _calm(lead, observations)

    def picked(meets: Condition, fails: Condition, found: list[int]) -> list[str]:
        prompts = [candidates[index] for index in found[:_A_DISAGREEMENT]]
        return prompts or supply.made(AllOf((meets, Not(fails))), calm, _A_DISAGREEMENT)

    chosen = []
    for rival in rivals:
        in_rival = supply.meets(rival, candidates)
        chosen += picked(best, rival, np.flatnonzero(in_best & ~in_rival).tolist())
        chosen += picked(rival, best, np.flatnonzero(in_rival & ~in_best).tolist())
    return chosen


def _siblings(lead: Lead, observations: Observations, supply: Supply) -> list[str]:
    """If the trigger is some words of one topic, a prompt with each untried word of it swapped in."""
    words = lead.trigger.words
    topic = lexicon.topic_of(frozenset(words)) if words else None
    parents = _affected(lead, observations, inside=True)
    if topic is None or not parents:
        return []
    tried = frozenset[str]().union(*map(lexicon.terms, observations.prompts))
    untried = [word for word in topic.words if word.casefold() not in tried][:_SIBLINGS]
    held = next(word for word in words if word in lexicon.terms(parents[0]) or word == words[-1])
    return supply.edited(parents[0], [edits.swapped(parents[0], held, word) for word in untried])
