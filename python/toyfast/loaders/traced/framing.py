"""What a judge's call does to a pair in Python: markers that it drops or needs, and rows that it cuts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import torch

from toyfast.engine import Judge
from toyfast.engine.pair_rules import NO_RULES, PairRules, SideRules
from toyfast.loaders.traced.calls import Call
from toyfast.loaders.traced.check import first_mismatch
from toyfast.loaders.traced.probes import Limits, Probes
from toyfast.loaders.traced.subject import CallError, Pair, Subject

_TRIED_EXAMPLES = 3
_OVERRUN = 3  # tokens beyond a limit, in a response that is meant to be cut


def find_dropped(call: Call, markers: Probes, examples: Sequence[Pair]) -> PairRules:
    """The fewest of the markers that must be left out for all the rest of a pair to reach the network."""
    ends = (markers.prompt_start, markers.prompt_end, markers.response_end)
    choices = set(product(*({None, token} for token in ends)))
    # Any one example may also hold a stray token that the call takes out.
    pairs = sorted(examples, key=lambda pair: -min(map(len, pair)))[:_TRIED_EXAMPLES]
    pairs = pairs or [replace(markers, plain=range(4, 8)).pair(4, 3)]
    for start, separator, end in sorted(choices, key=lambda choice: [token is not None for token in choice]):
        rules = PairRules(
            SideRules(start, separator, drops_first=start is not None, drops_last=separator is not None),
            SideRules(last=end, drops_last=end is not None),
        )
        subject = Subject(restoring(call, rules), is_judge=True)
        if any(subject.try_run(stripped(rules, pair)) for pair in pairs):
            return rules
    return NO_RULES


def dropped_tokens(rules: PairRules) -> tuple[int, ...]:
    return (*rules.prompt.restored([]), *rules.response.restored([]))


def restoring(call: Call, rules: PairRules) -> Call:
    """`call`, for pairs without the tokens that it drops."""
    return lambda prompt, response: call(rules.prompt.restored(prompt), rules.response.restored(response))


def stripped(rules: PairRules, pair: Pair) -> Pair:
    """`pair` without the tokens that the call drops. An example may lack the end token."""
    prompt, response = pair
    if rules.response.drops_last and response[-1:] != [rules.response.last]:
        response = rules.response.restored(response)
    return _applied(rules, (prompt, response))


def find_rules(
    subject: Subject, judge: Judge, probes: Probes, limits: Limits, free_separator: bool
) -> PairRules:
    """Rules for stripped pairs, under which `judge` gives the module's score or none."""
    prompt, response = probes.pair(*limits.clip(5, 4), seed=4)
    word = [probes.plain[0]]

    def needed(marker: int | None, without: Pair) -> int | None:
        differs = marker is not None and first_mismatch(subject, judge, [without], log_probabilities=False)
        return marker if differs else None

    start = needed(probes.prompt_start, (word + prompt[1:], response))
    separator = None if free_separator else needed(probes.prompt_end, (prompt[:-1] + word, response))
    end = needed(probes.response_end, (prompt, response[:-1] + word))
    looked_for = needed(probes.separator, (prompt[:-1] + word, response)) if free_separator else None
    cutting = PairRules(response=SideRules(last=end, longest=limits.long_response[1]), cut_at=limits.total)
    return PairRules(
        SideRules(start, separator, longest=limits.long_prompt[0]),
        SideRules(last=end, longest=limits.long_response[1]),
        cut_at=limits.total if _cuts_alike(subject, cutting, probes, limits) else None,
        reverses_prompt=judge.pair_rules.reverses_prompt,
        separator=looked_for,
    )


def with_dropped(rules: PairRules, dropped: PairRules) -> PairRules:
    """Rules for stripped pairs as rules for whole ones."""

    def side(kept: SideRules, gone: SideRules) -> SideRules:
        first = gone.first if gone.drops_first else kept.first
        last = gone.last if gone.drops_last else kept.last
        return replace(gone, first=first, last=last, longest=kept.longest)

    return replace(
        rules, prompt=side(rules.prompt, dropped.prompt), response=side(rules.response, dropped.response)
    )


def _applied(rules: PairRules, pair: Pair) -> Pair:
    prompts, responses = rules.apply([pair[0]], [pair[1]])
    return list(prompts[0]), list(responses[0])


def _cuts_alike(subject: Subject, rules: PairRules, probes: Probes, limits: Limits) -> bool:
    for prompt_length, response_length in (limits.long_prompt, limits.long_response):
        if response_length == 0:  # a prompt that fills the row is tried with some room after it
            prompt_length, response_length = prompt_length - 1, 1
        pair = probes.pair(prompt_length, response_length + _OVERRUN, seed=5)
        try:
            if not torch.equal(subject.result(pair), subject.result(_applied(rules, pair))):
                return False
        except CallError:
            return False
    return True
