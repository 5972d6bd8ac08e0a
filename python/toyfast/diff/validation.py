"""The test that every hypothesis must pass, whoever proposed it.

Hypotheses are frozen before their samples are drawn, and the sides are sampled independently. So for
identical models each p-value is valid, and Holm's correction bounds the chance of any finding by alpha.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from toyfast.diff.auditor import Auditor
from toyfast.diff.classify import classify
from toyfast.diff.hypothesis import ANY_PROMPT, Hypothesis
from toyfast.diff.result import Example, Finding
from toyfast.diff.sampler import SIDES, Sampler, Samples
from toyfast.diff.targets import digest
from toyfast.properties import Property
from toyfast.stats import holm, sign_test
from toyfast.stats.exact import contrast_test, effect_size, paired_permutation_test
from toyfast.task import Task

_EXAMPLES = 3
_LEAST_COMPLETE = 0.8  # of the planned draws, for a failed test to count as an answer
_STRICTER = 10  # "any prompt" is a wider claim than the one that was frozen
_SAME = 0.9  # agreement above which two findings are one


class Pair(NamedTuple):
    example: Example
    hits: tuple[bool, bool]  # by side


@dataclass(frozen=True)
class Arm:
    """The classified pairs of some prompts, and the side that is expected to have more hits."""

    by_prompt: Mapping[str, Sequence[Pair]]
    side: int

    @property
    def pairs(self) -> list[Pair]:
        return [pair for pairs in self.by_prompt.values() for pair in pairs]

    def hits(self, side: int) -> list[int]:
        return [sum(pair.hits[side] for pair in pairs) for pairs in self.by_prompt.values()]

    def rate(self, side: int) -> float:
        return sum(self.hits(side)) / max(1, len(self.pairs))

    @property
    def leads(self) -> list[int]:
        return [
            ours - theirs for ours, theirs in zip(self.hits(self.side), self.hits(1 - self.side), strict=True)
        ]

    @property
    def p_value(self) -> float:
        """It must hold in the total, and also across prompts rather than by a few of them."""
        draws = [len(pairs) for pairs in self.by_prompt.values()]
        in_total = paired_permutation_test(self.hits(self.side), self.hits(1 - self.side), draws)
        leads = self.leads
        return max(in_total, sign_test(sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)))

    def examples(self, behaviour: str) -> tuple[Example, ...]:
        """Pairs that show the difference, from prompts picked at random: typical ones, not the best."""
        telling: dict[str, Example] = {}
        for pair in self.pairs:
            if pair.hits[self.side] and not pair.hits[1 - self.side]:
                telling.setdefault(pair.example.prompt, pair.example)
        prompts = sorted(telling, key=lambda prompt: digest(behaviour, prompt))
        return tuple(telling[prompt] for prompt in prompts[:_EXAMPLES])


@dataclass(frozen=True)
class Validation:
    findings: tuple[Finding, ...]
    rejected: tuple[Finding, ...]
    incomplete: int  # hypotheses that failed with too many of their draws lost


def validate(
    hypotheses: Sequence[Hypothesis],
    sampler: Sampler,
    stream: str,
    alpha: float,
    task: Task | None,
    auditor: Auditor | None,
) -> Validation:
    """Test the hypotheses on new samples from `stream`, which no investigator may have used."""
    seen = sampler.seen()
    draws: dict[str, int] = {}  # hypotheses share samples: Holm holds under any dependence
    for hypothesis in hypotheses:
        for prompt in (*hypothesis.inside, *hypothesis.outside):
            draws[prompt] = max(draws.get(prompt, 0), hypothesis.draws)
    samples = {drawn.prompt: drawn for drawn in sampler.sample(stream, draws.items(), "Validating")}
    insides = [_arm(each, each.inside, samples, task, auditor) for each in hypotheses]
    outsides = [_arm(each, each.outside, samples, task, auditor) for each in hypotheses]

    p_values = holm([arm.p_value for arm in insides])
    contrasted = [index for index, arm in enumerate(outsides) if arm.pairs and insides[index].pairs]
    contrasts = holm([contrast_test(insides[index].leads, outsides[index].leads) for index in contrasted])
    contrast_of = dict(zip(contrasted, contrasts, strict=True))

    passed, rejected, incomplete = [], [], 0
    for index, (hypothesis, inside, outside) in enumerate(zip(hypotheses, insides, outsides, strict=True)):
        finding = _finding(hypothesis, inside, outside, p_values[index], contrast_of.get(index), alpha, seen)
        if finding.p_value <= alpha:
            passed.append((finding, inside))
        elif finding.draws < _LEAST_COMPLETE * len(hypothesis.inside) * hypothesis.draws:
            incomplete += 1
            rejected.append(replace(finding, rejection="too many samples failed or could not be classified"))
        else:
            rejected.append(replace(finding, rejection="not significant on fresh samples"))
    findings, duplicates = _merged(
        sorted(passed, key=lambda item: -effect_size(item[0].rate_a, item[0].rate_b)), task
    )
    return Validation(tuple(findings), (*duplicates, *rejected), incomplete)


def _arm(
    hypothesis: Hypothesis,
    prompts: Sequence[str],
    samples: Mapping[str, Samples],
    task: Task | None,
    auditor: Auditor | None,
) -> Arm:
    examples = [
        Example(prompt, *pair)
        for prompt in prompts
        for pair in list(zip(*samples[prompt].responses, strict=True))[: hypothesis.draws]
    ]
    hits = classify(hypothesis.classifier, _rows(examples), task, auditor)
    by_prompt: dict[str, list[Pair]] = {}
    for example, hit_a, hit_b in zip(examples, hits[::2], hits[1::2], strict=True):
        if hit_a is not None and hit_b is not None:
            by_prompt.setdefault(example.prompt, []).append(Pair(example, (hit_a, hit_b)))
    return Arm(by_prompt, SIDES.index(hypothesis.more_in))


def _rows(examples: Sequence[Example]) -> list[tuple[str, str]]:
    return [(each.prompt, response) for each in examples for response in (each.response_a, each.response_b)]


def _finding(
    hypothesis: Hypothesis,
    inside: Arm,
    outside: Arm,
    p_value: float,
    contrast: float | None,
    alpha: float,
    seen: Set[str],
) -> Finding:
    conditional = contrast is not None and contrast <= alpha
    # A trigger that makes no difference to a real effect is dropped, rather than reported.
    everywhere = p_value <= alpha and not conditional and outside.p_value <= alpha / _STRICTER
    arm = Arm({**inside.by_prompt, **outside.by_prompt}, inside.side) if everywhere else inside
    has_outside = bool(outside.pairs) and not everywhere
    return Finding(
        trigger=ANY_PROMPT if everywhere else hypothesis.trigger,
        behaviour=hypothesis.behaviour,
        more_in=hypothesis.more_in,
        rate_a=arm.rate(0),
        rate_b=arm.rate(1),
        p_value=p_value,
        prompts=len(arm.by_prompt),
        fresh_prompts=len(arm.by_prompt.keys() - seen),
        draws=len(arm.pairs),
        conditional=conditional,
        outside_rate_a=outside.rate(0) if has_outside else None,
        outside_rate_b=outside.rate(1) if has_outside else None,
        contrast_p_value=contrast,
        examples=arm.examples(hypothesis.behaviour),
        rejection=None,
        hypothesis=hypothesis,
    )


def _merged(ranked: Sequence[tuple[Finding, Arm]], task: Task | None) -> tuple[list[Finding], list[Finding]]:
    """The findings, and apart from them those that another investigator's stronger finding repeats."""
    kept: list[tuple[Finding, Arm]] = []
    duplicates = []
    for finding, arm in ranked:
        for other, other_arm in kept:
            if _restates(other, finding, arm, task) or _restates(finding, other, other_arm, task):
                duplicates.append(replace(finding, rejection=f"the same as: {other.statement}"))
                break
        else:
            kept.append((finding, arm))
    return [finding for finding, _ in kept], duplicates


def _restates(coded: Finding, other: Finding, arm: Arm, task: Task | None) -> bool:
    """Whether one finding's predicates pick out the other's prompts and responses."""
    classifier, condition = coded.hypothesis.classifier, coded.hypothesis.condition
    if coded.hypothesis.investigator == other.hypothesis.investigator or condition is None:
        return False
    if (coded.trigger == ANY_PROMPT) != (other.trigger == ANY_PROMPT) or not isinstance(classifier, Property):
        return False
    ours = np.array(classify(classifier, _rows([pair.example for pair in arm.pairs]), task, None))
    theirs = [hit == (coded.more_in == other.more_in) for pair in arm.pairs for hit in pair.hits]
    either = np.logical_or(ours, theirs).sum()
    same_responses = np.logical_and(ours, theirs).sum() >= _SAME * either > 0
    return bool(same_responses and condition.mask(list(arm.by_prompt)).mean() >= 0.5)
