"""The screen: survey both models, look again at what stood out, sharpen each trigger, freeze the leads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from toyfast.diff.investigator import Investigation, Study
from toyfast.diff.screen.behaviours import is_word_list_text, stock_traits
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.plan import freeze_leads
from toyfast.diff.screen.probes import Probes, is_clear, second_look, sharpening, wider_survey
from toyfast.diff.screen.search import find_leads, worth_testing
from toyfast.diff.screen.supply import Supply
from toyfast.errors import InputError
from toyfast.properties import Responses

# Shares of the budget: the most for each step, and the least that is left for validation.
_SURVEY, _WIDER_SURVEY, _SECOND_LOOK, _ROUND, _VALIDATION = 0.4, 0.18, 0.08, 0.06, 0.25
_LEAST_VALIDATION = 80  # responses
_ROUNDS = 3
_MOST_SURVEY_PROMPTS, _MOST_SURVEY_DRAWS = 2_500, 8
_EACH_TRAIT = 8  # prompts in the survey, where the pool has them
_SUSPICIOUS_Z, _LEAD_Z = 2.0, 2.9


@dataclass(frozen=True)
class Screen:
    name: str = "screen"

    def investigate(self, study: Study) -> Investigation:
        if len(study.sampler.labels) != 2:
            raise InputError("the screen compares two models; one model alone needs an auditor")
        pool, budget = study.pool, study.budget
        prompts = _survey_prompts(pool.explored, min(int(_SURVEY * budget), _MOST_SURVEY_PROMPTS))
        draws = min(_MOST_SURVEY_DRAWS, int(_SURVEY * budget) // len(prompts))
        survey = study.sampler.sample(self.name, [(prompt, draws) for prompt in prompts], "Surveying")
        survey = [samples for samples in survey if samples.responses[0]]
        if not survey:
            return Investigation(covered="The screen got no response from both sides to any prompt.")
        supply = Supply(pool, study.sampler)
        observations = Observations(survey, supply)
        spent = draws * len(prompts)

        def probe(wanted: Sequence[Probes], share: float, stage: str) -> bool:
            nonlocal spent
            reserve = max(_LEAST_VALIDATION, _VALIDATION * budget)
            chosen = _within(wanted, int(min(share * budget, budget - reserve - spent)))
            if chosen:
                observations.add(study.sampler.sample(self.name, chosen.items(), stage))
                spent += sum(chosen.values())
            return bool(chosen)

        suspects = find_leads(observations, _SUSPICIOUS_Z)
        is_unclear = not any(is_clear(lead, observations) for lead in suspects)
        if is_unclear and probe(wider_survey(observations, supply), _WIDER_SURVEY, "Surveying more"):
            suspects = find_leads(observations, _SUSPICIOUS_Z)
        if draws < _MOST_SURVEY_DRAWS:
            probe([second_look(suspects, observations)], _SECOND_LOOK, "Looking again")
        leads = find_leads(observations, _LEAD_Z)
        for number in range(1, _ROUNDS + 1):
            wanted = [sharpening(lead, observations, supply) for lead in leads]
            if not probe(wanted, _ROUND, f"Sharpening triggers ({number})"):
                break
            leads = find_leads(observations, _LEAD_Z)

        leads = worth_testing(leads, observations)
        hypotheses, untested = freeze_leads(leads, observations, supply, budget - spent, self.name)
        covered = (
            f"The screen tried {len(observations.behaviours):,} response properties under "
            f"{len(observations.table.conditions):,} prompt conditions, on "
            f"{len(observations.owners):,} pairs of responses to {len(observations.prompts):,} prompts."
        )
        return Investigation(tuple(hypotheses), tuple(untested), covered=covered)


def _survey_prompts(prompts: Sequence[str], count: int) -> list[str]:
    """The first prompts, but with up to a third given over to traits that they would have too few of."""
    if len(prompts) <= count:
        return list(prompts)
    table = Responses(prompts[: 5 * count], prompts[: 5 * count])
    if is_word_list_text(table):
        return list(prompts[:count])
    chosen = dict.fromkeys(range(count - count // 3))
    for trait in stock_traits("prompt"):
        rows = np.flatnonzero(trait.column(table))[:_EACH_TRAIT].tolist()
        chosen |= dict.fromkeys(rows)
    chosen |= dict.fromkeys(range(count))
    return [prompts[row] for row in list(chosen)[:count]]


def _within(wanted: Sequence[Probes], budget: int) -> Probes:
    """As many probes as the budget allows. The first list gets half of it; then all take turns."""
    first = list(wanted[0].items())[: budget // 2] if wanted else []
    in_turn = [probe for turn in zip_longest(*(each.items() for each in wanted)) for probe in turn if probe]
    chosen: Probes = {}
    for prompt, draws in [*first, *in_turn]:
        if prompt not in chosen and draws <= budget:
            chosen[prompt] = draws
            budget -= draws
    return chosen
