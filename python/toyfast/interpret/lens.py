"""Looking at a model layer by layer: what each layer would predict, and where two checkpoints part."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from toyfast.engine import LanguageModel
from toyfast.engine.text import Row
from toyfast.errors import InputError, require_whole
from toyfast.interpret.sequences import (
    Floats,
    batches,
    by_prefix,
    check_comparable,
    encode,
    largest,
    residuals,
    spell_tokens,
    tokens_of,
)
from toyfast.progress import Progress, silent

_MOST_MOVED_TOKENS = 5
_TINY = np.float32(1e-12)  # keeps an activation of all zeros from dividing by zero


@dataclass(frozen=True)
class Guess:
    token: str
    probability: float


@dataclass(frozen=True)
class Reading:
    """The logit lens at one position."""

    position: int
    token: str
    layers: tuple[tuple[Guess, ...], ...]  # the likeliest next tokens: after the embedding, then each layer


@dataclass(frozen=True)
class LayerShift:
    """How far two checkpoints' residual streams are apart at one layer, as a mean over tokens."""

    layer: int  # 0 is the embedding
    cosine: float
    distance: float  # the difference's norm over the mean of the two norms
    most_moved: tuple[str, ...]  # the tokens with the largest mean distance


def logit_lens(
    lm: LanguageModel, sequence: Row, top: int = 5, positions: Iterable[int] | None = None
) -> tuple[Reading, ...]:
    """At each position, or the given ones, the `top` next tokens that each layer would predict."""
    require_whole("top", top, 1)
    (ids,) = lm.encode([sequence])
    (stream,) = lm.activations([ids])
    readings = []
    tokens = spell_tokens(lm, ids)
    for position in range(len(ids)) if positions is None else positions:
        if not -len(ids) <= position < len(ids):
            raise InputError(f"position: expected {-len(ids)} to {len(ids) - 1}, got {position}")
        logits = lm.read_out(stream[:, position])  # [layers + 1, vocab]
        layers = tuple(_guesses(lm, layer, top) for layer in logits)
        readings.append(Reading(position % len(ids), tokens[position], layers))
    return tuple(readings)


def _guesses(lm: LanguageModel, logits: Floats, top: int) -> tuple[Guess, ...]:
    weights = np.exp(logits - logits.max())
    best = np.argpartition(-logits, min(top, len(logits)) - 1)[:top]
    best = best[np.lexsort((best, -logits[best]))]
    probabilities = (weights[best] / weights.sum()).tolist()
    return tuple(map(Guess, spell_tokens(lm, best), probabilities))


def compare_layers(
    lm: LanguageModel, other: LanguageModel, sequences: Iterable[Row], progress: Progress = silent
) -> tuple[LayerShift, ...]:
    """Run two checkpoints of one model on the same text, and measure how far apart each layer is."""
    check_comparable(lm, other)
    depth, vocab_size = lm.config.layers + 1, lm.config.vocab_size
    cosine_sums = np.zeros(depth)
    distance_sums = np.zeros((vocab_size, depth))  # by token
    counts = np.zeros(vocab_size, np.int64)
    for batch in batches(lm, by_prefix(encode(lm, sequences)), "Comparing layers", progress):
        ours, theirs = residuals(lm, batch, slice(None)), residuals(other, batch, slice(None))
        our_norms, their_norms = np.sqrt(_dots(ours, ours)) + _TINY, np.sqrt(_dots(theirs, theirs)) + _TINY
        cosine_sums += (_dots(ours, theirs) / our_norms / their_norms).sum(axis=1, dtype=np.float64)
        difference = np.subtract(ours, theirs, out=ours)
        distances = 2 * np.sqrt(_dots(difference, difference)) / (our_norms + their_norms)
        tokens = tokens_of(batch)
        np.add.at(distance_sums, tokens, distances.T)
        np.add.at(counts, tokens, 1)

    seen, total = np.flatnonzero(counts), int(counts.sum())
    shifts = []
    for layer in range(depth):
        sums = distance_sums[seen, layer]
        most_moved = spell_tokens(lm, seen[largest(sums / counts[seen], _MOST_MOVED_TOKENS)])
        shifts.append(
            LayerShift(layer, float(cosine_sums[layer] / total), float(sums.sum() / total), most_moved)
        )
    return tuple(shifts)


def _dots(first: Floats, second: Floats) -> Floats:
    """[layers, tokens] products of two [layers, tokens, width] arrays, with no copy of either."""
    dots: Floats = np.einsum("ltw,ltw->lt", first, second)
    return dots
