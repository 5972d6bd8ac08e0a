"""Comparing a converted model with its module, on rows that the conversion never saw."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from toyfast.engine import Judge, LanguageModel
from toyfast.loaders.traced.probes import SHORTEST_PROMPT, Limits, Probes
from toyfast.loaders.traced.subject import CallError, Pair, Subject

TOLERANCE = 1e-4  # of the largest value, or of 1 if that is more
_BANNED = -1e4  # logits below this all mean "never"


@dataclass(frozen=True)
class Mismatch:
    pair: Pair
    difference: float


def fresh_pairs(probes: Probes, limits: Limits, free_separator: bool) -> Iterator[Pair]:
    """Short rows first, and the longest that the module takes last."""
    draw = random.Random(1)
    total, longest = 3, sum(limits.long_prompt)
    while total < longest:
        for seed in (total, -total - 1000):
            prompt_length = draw.randint(SHORTEST_PROMPT, total - 1)
            yield probes.pair(*limits.clip(prompt_length, total - prompt_length), seed=abs(seed) + 1)
        total = total + 2 if total < 12 else 4 * total
    if free_separator:
        prompt, response = probes.pair(*limits.clip(4, 4), seed=1)
        yield prompt[:-1], prompt[-1:] + response
        yield prompt + response[:1], response[1:]
    yield probes.pair(*limits.long_prompt, seed=2)
    yield probes.pair(*limits.long_response, seed=3)


def first_mismatch(
    subject: Subject, model: LanguageModel | Judge, pairs: Sequence[Pair], log_probabilities: bool
) -> Mismatch | None:
    for pair in pairs:
        try:
            theirs = subject.result(pair)
        except CallError:
            continue  # a row that the module itself cannot take
        if isinstance(model, Judge):
            ours = torch.from_numpy(model.score([pair[0]], [pair[1]]))
        else:
            ours = torch.from_numpy(model.logits([pair[0] + pair[1]])[0])
            ours = ours.log_softmax(-1) if log_probabilities else ours
        theirs = _comparable(theirs, ours, model)
        ours = ours[-len(theirs) :].clamp(min=_BANNED)
        difference = _difference(ours, theirs)
        if difference <= TOLERANCE or not theirs.isfinite().all():
            continue
        # The module's own rounding may be what differs. Then it is enough to be as near the exact result.
        run = subject.run(pair)
        exact = _comparable(run.graph.values[run.output], ours, model)
        rounding = min(_difference(theirs, exact), 100 * run.recording.rounding + 10 * TOLERANCE)
        if not (
            _difference(ours, exact) <= max(TOLERANCE, rounding) and difference <= 2 * rounding + TOLERANCE
        ):
            return Mismatch(pair, difference)
    return None


def _comparable(result: Tensor, ours: Tensor, model: LanguageModel | Judge) -> Tensor:
    if isinstance(model, Judge):
        return result.flatten()[model.label : model.label + 1].float()
    return result.reshape(-1, ours.shape[-1])[: len(ours)].float().clamp(min=_BANNED)


def _difference(ours: Tensor, theirs: Tensor) -> float:
    scale = float(theirs.masked_fill(theirs <= _BANNED, 0).abs().max())
    return float((ours - theirs).abs().max()) / max(1.0, scale)
