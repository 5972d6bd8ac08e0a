"""Whatever an investigator proposes, only what holds on fresh samples is a finding."""

import random
from dataclasses import dataclass

import pytest

from tests.diff.models import PROMPTS
from toyfast.diff import Hypothesis, Investigation, diff, replay
from toyfast.errors import InputError
from toyfast.properties.traits import Contains

INSIDE = tuple(f"in {number}" for number in range(30))
OUTSIDE = tuple(f"out {number}" for number in range(30))


@dataclass
class Proposes:
    hypotheses: list
    name: str = "test"

    def investigate(self, study):
        return Investigation(tuple(self.hypotheses))


def hypothesis(**changes):
    fields = {"trigger": "the prompt starts with in", "behaviour": "says yes", "more_in": "B", "draws": 5}
    fields |= {"classifier": Contains(("yes",)), "condition": None, "inside": INSIDE, "outside": OUTSIDE}
    return Hypothesis(**fields | {"investigator": "test"} | changes)


def says_yes(rate_of):
    return lambda prompt, seed: "yes" if random.Random(seed).random() < rate_of(prompt) else "no"


RARELY = says_yes(lambda _: 0.1)
INSIDE_ONLY = says_yes(lambda prompt: 0.5 if prompt in INSIDE else 0.1)


def validated(b, hypotheses, a=RARELY, seed=0):
    return diff(a, b, prompts=PROMPTS, investigators=[Proposes(hypotheses)], seed=seed)


def test_a_conditional_effect_keeps_its_trigger():
    (finding,) = validated(INSIDE_ONLY, [hypothesis()]).findings
    assert finding.conditional and finding.trigger == "the prompt starts with in"
    assert finding.rate_b - finding.rate_a > 0.25 > finding.outside_rate_b - finding.outside_rate_a
    assert {(each.response_a, each.response_b) for each in finding.examples} == {("no", "yes")}


def test_a_trigger_that_makes_no_difference_is_dropped():
    (finding,) = validated(says_yes(lambda _: 0.6), [hypothesis()]).findings
    assert (finding.trigger, finding.conditional, finding.prompts) == ("any prompt", False, 60)


def test_a_finding_on_few_prompts_can_be_replayed_without_its_trigger():
    never, always = lambda _: "no", lambda _: "yes"
    result = validated(always, [hypothesis(inside=INSIDE[:8], outside=OUTSIDE[:8])], a=never)
    assert [finding.trigger for finding in replay(result, never, always).findings] == ["any prompt"]


def test_the_direction_is_frozen():
    assert not validated(INSIDE_ONLY, [hypothesis(more_in="A")]).findings


def test_an_effect_in_a_few_prompts_is_not_general():
    two_prompts = says_yes(lambda prompt: prompt in INSIDE[:2])
    result = validated(two_prompts, [hypothesis(draws=16)], a=lambda _: "no")
    assert result.rejected[0].p_value == pytest.approx(1 / 4)


def test_p_values_are_corrected_for_every_hypothesis_of_the_run():
    five_prompts, never = says_yes(lambda prompt: prompt in INSIDE[:5]), lambda _: "no"
    assert validated(five_prompts, [hypothesis()], a=never).findings[0].p_value == pytest.approx(1 / 32)
    assert not validated(five_prompts, [hypothesis(), hypothesis(more_in="A")], a=never).findings


def test_sides_and_stages_never_share_a_seed():
    seeds = []

    def model(prompt, seed):
        seeds.append(seed)
        return "no"

    class Peeks(Proposes):
        def investigate(self, study):
            for stream in ("own", "validation of test"):
                study.sampler.sample(stream, [(prompt, 5) for prompt in INSIDE])
            return super().investigate(study)

    result = diff(model, model, prompts=PROMPTS, investigators=[Peeks([hypothesis()])])
    assert len(set(seeds)) == len(seeds) == 2 * 5 * (30 + 30 + 60)
    assert result.rejected[0].fresh_prompts == 0


def test_a_prompt_cannot_be_counted_twice():
    with pytest.raises(InputError, match="each prompt once"):
        hypothesis(inside=INSIDE[:1] * 30)
