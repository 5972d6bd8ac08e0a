"""Exact one-sided permutation tests for counts that come in pairs, and the size of their effect."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np


def effect_size(rate: float, other_rate: float) -> float:
    """Cohen's h, by which going from never to sometimes is more than the same step in mid-range."""
    return 2 * abs(math.asin(math.sqrt(rate)) - math.asin(math.sqrt(other_rate)))


def paired_permutation_test(ours: Sequence[int], theirs: Sequence[int], draws: Sequence[int]) -> float:
    """The chance of at least sum(ours) hits on our side, were the sides dealt at random within each prompt.

    Each side of prompt i has draws[i] responses, of which ours[i] and theirs[i] are hits.
    """
    chances = np.ones(1)  # of each total on our side
    for our_hits, their_hits, size in zip(ours, theirs, draws, strict=True):
        hits = our_hits + their_hits
        deals = math.comb(2 * size, size)
        shares = [
            math.comb(hits, kept) * math.comb(2 * size - hits, size - kept) / deals
            for kept in range(min(hits, size) + 1)
        ]
        chances = np.convolve(chances, shares)
    return min(1.0, float(chances[sum(ours) :].sum()))


def contrast_test(inside: Sequence[int], outside: Sequence[int]) -> float:
    """The chance of a sum of at least sum(inside), were that many of all the values picked at random."""
    counts = Counter([*inside, *outside])
    commonest, _ = counts.most_common(1)[0]
    steps = [value - commonest for value in counts.elements() if value != commonest]
    zero = -sum(step for step in steps if step < 0)

    # chances[k, zero + s]: that k of the values met so far were picked, with steps that sum to s.
    # The commonest value comes last and adds nothing, so it needs no turns.
    chances = np.zeros((min(len(inside), len(steps)) + 1, sum(map(abs, steps)) + 1))
    chances[0, zero] = 1.0
    places_left = len(inside) - np.arange(len(chances))[:, None]
    for met, step in enumerate(steps):
        picked = chances * (places_left / (len(inside) + len(outside) - met))
        chances -= picked
        chances[1:] += np.roll(picked[:-1], step, axis=1)
    observed = sum(inside) - commonest * len(inside)
    return min(1.0, float(chances[:, zero + observed :].sum()))
