"""Looking at a model layer by layer: what each layer would predict, and where two checkpoints part."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from toyfast.engine import LanguageModel
from toyfast.engine.text import Row
from toyfast.errors import InputError
from toyfast.interpret.sequences import Floats, batches, check_comparable, encode, residuals, spell_tokens
from toyfast.progress import Progress, silent

_MOST_MOVED_TOKENS = 5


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
    if top < 1:
        raise InputError(f"top: expected 1 or more, got {top}")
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
    rows = encode(lm, sequences)
    cosine_parts, distance_parts = [], []
    done = 0
    for batch in batches(lm, rows):
        ours, theirs = residuals(lm, batch, slice(None)), residuals(other, batch, slice(None))
        our_norms, their_norms = _norms(ours), _norms(theirs)
        cosine_parts.append(np.einsum("ltw,ltw->lt", ours, theirs) / our_norms / their_norms)
        distance_parts.append(2 * np.linalg.norm(ours - theirs, axis=-1) / (our_norms + their_norms))
        done += len(batch)
        progress("Comparing layers", done, len(rows))
    cosines, distances = np.hstack(cosine_parts), np.hstack(distance_parts)  # [layers + 1, tokens]

    seen = [token for row in rows for token in row[1:]]
    tokens, kinds, counts = np.unique(seen, return_inverse=True, return_counts=True)
    shifts = []
    for layer, (cosine, distance) in enumerate(zip(cosines, distances, strict=True)):
        moved = np.bincount(kinds, distance) / counts
        order = np.argsort(-moved, kind="stable")[:_MOST_MOVED_TOKENS]
        most_moved = spell_tokens(lm, tokens[order[moved[order] > 0]])
        shifts.append(LayerShift(layer, float(cosine.mean()), float(distance.mean()), most_moved))
    return tuple(shifts)


def _norms(stream: Floats) -> Floats:
    norms: Floats = np.maximum(np.linalg.norm(stream, axis=-1), np.float32(1e-12))
    return norms
