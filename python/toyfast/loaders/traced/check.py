"""Comparing a converted model with its module, on rows that the conversion never saw."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from toyfast.engine import Judge, LanguageModel
from toyfast.loaders.traced.graph import largest
from toyfast.loaders.traced.probes import LONGEST_SEED, SHORTEST_PROMPT, Limits, Probes
from toyfast.loaders.traced.subject import CallError, Pair, Subject

TOLERANCE = 1e-4  # of the largest value, or of 1 if that is more
_SHORT_ROWS = (3, 5, 7, 9, 11, 13)
_MIDDLING_ROWS = (24, 52, 208, 832)
_READ_AT_ONCE = 64  # rows of logits
_BANNED = -1e4  # logits below this all mean "never"


@dataclass(frozen=True)
class Mismatch:
    pair: Pair
    difference: float


def fresh_pairs(probes: Probes, limits: Limits, free_separator: bool, has_sides: bool) -> Iterator[Pair]:
    """Short rows first, and the longest that the module takes last.

    `has_sides` says whether the module can tell a row's prompt from its response.
    """
    draw = random.Random(1)
    totals = [total for total in _SHORT_ROWS if total < limits.total] * 2
    totals += [total for total in _MIDDLING_ROWS if 2 * total < limits.total]
    for seed, total in enumerate(sorted(totals), start=10):
        prompt_length = draw.randint(SHORTEST_PROMPT, total - 1)
        yield probes.pair(*limits.clip(prompt_length, total - prompt_length), seed=seed)
    if free_separator:
        prompt, response = probes.pair(*limits.clip(4, 4), seed=1)
        yield prompt[:-1], prompt[-1:] + response
        yield prompt + response[:1], response[1:]
    yield probes.pair(*limits.long_prompt, seed=LONGEST_SEED)
    if has_sides:
        yield probes.pair(*limits.long_response, seed=LONGEST_SEED)


def first_mismatch(
    subject: Subject, model: LanguageModel | Judge, pairs: Sequence[Pair], log_probabilities: bool
) -> Mismatch | None:
    for pair in pairs:
        try:
            theirs = subject.result(pair)
        except CallError:
            continue  # a row that the module itself cannot take
        theirs = _comparable(theirs, model, pair)
        difference = _difference(_our_blocks(model, pair, len(theirs), log_probabilities), theirs)
        if difference <= TOLERANCE or not theirs.clamp(min=_BANNED).isfinite().all():
            continue
        # The module's own rounding may be what differs. Then it is enough to be as near the exact result.
        run = subject.try_run(pair)
        if run is None:
            return Mismatch(pair, difference)
        exact = _comparable(run.graph.values[run.output], model, pair)
        most_rounding = 100 * run.recording.rounding + 10 * TOLERANCE
        rounding = min(_difference(torch.split(theirs, _READ_AT_ONCE), exact), most_rounding)
        if difference > 2 * rounding + TOLERANCE:
            return Mismatch(pair, difference)
        from_exact = _difference(_our_blocks(model, pair, len(exact), log_probabilities), exact)
        if not from_exact <= max(TOLERANCE, rounding):
            return Mismatch(pair, difference)
    return None


def _our_blocks(
    model: LanguageModel | Judge, pair: Pair, rows: int, log_probabilities: bool
) -> Iterator[Tensor]:
    """The score, or the last `rows` rows of logits a few at a time, since all of them may fill gigabytes."""
    if isinstance(model, Judge):
        yield torch.from_numpy(model.score([pair[0]], [pair[1]]))
        return
    states = model.activations([pair[0] + pair[1]])[0][-1, -rows:]
    for first in range(0, rows, _READ_AT_ONCE):
        logits = torch.from_numpy(model.read_out(states[first : first + _READ_AT_ONCE]))
        yield logits.log_softmax(-1) if log_probabilities else logits


def _comparable(result: Tensor, model: LanguageModel | Judge, pair: Pair) -> Tensor:
    if isinstance(model, Judge):
        return result.flatten()[model.label : model.label + 1].float()
    return result.reshape(-1, model.config.vocab_size)[: len(pair[0]) + len(pair[1])].float()


def _difference(our_blocks: Iterable[Tensor], theirs: Tensor) -> float:
    """The largest difference, as a share of the largest value or of 1. NaN if either has one."""
    differences, scale = [], 1.0
    for ours, their_block in zip(our_blocks, torch.split(theirs, _READ_AT_ONCE), strict=True):
        differences.append(largest(ours.clamp(min=_BANNED).sub_(their_block.clamp(min=_BANNED))))
        scale = max(scale, largest(functional.threshold(their_block, _BANNED, 0.0)))
    return largest(torch.tensor(differences)) / scale
