"""Rotary position settings, in either of the forms that config.json holds them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.engine.settings import Settings, optional, positive, unsupported
from toyfast.errors import InputError

Frequencies = NDArray[np.float32]

# "dynamic" departs from "default" only beyond max_position_embeddings, where no row can go.
_KINDS = ("default", "dynamic", "linear", "llama3", "yarn")


@dataclass(frozen=True)
class Rotary:
    frequencies: Frequencies  # radians per position, for each pair of dimensions that turns
    gain: float = 1.0  # what the turned queries and keys are each multiplied by


def read_rotary(settings: Settings, head_dim: int, context: int, partial: bool) -> Rotary:
    given = optional(settings, "rope_scaling", dict) or optional(settings, "rope_parameters", dict) or {}
    if any(isinstance(value, dict) for value in given.values()):
        raise unsupported("rope_parameters", given, "one set for all layers")
    rope = {name: settings.get(name) for name in ("rope_theta", "partial_rotary_factor")} | given
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in _KINDS:
        raise unsupported("rope_type", kind, f"one of {', '.join(_KINDS)}")
    share = 0.0 if rope["partial_rotary_factor"] == 0 else positive(rope, "partial_rotary_factor", 1.0)
    if share > 1 or (share < 1 and (not partial or kind == "yarn")):
        raise unsupported("partial_rotary_factor", share, "1")
    dimensions = int(head_dim * share)
    base = positive(rope, "rope_theta", 10_000.0)
    if base <= 1:
        raise InputError(f"expected rope_theta to be above 1, got {base}")

    # transformers rounds to float32 at each of these steps, and a position multiplies the difference.
    exponents = np.arange(0, dimensions, 2, dtype=np.float32) / np.float32(dimensions)
    frequencies: Frequencies = np.reciprocal((base ** exponents.astype(np.float64)).astype(np.float32))
    trained = positive({**rope, **settings}, "original_max_position_embeddings", context)
    with np.errstate(all="ignore"):  # the core refuses frequencies that are not finite
        if kind == "linear":
            return Rotary(frequencies / np.float32(positive(rope, "factor")))
        if kind == "llama3":
            return _llama3(frequencies, rope, trained)
        if kind == "yarn":
            return _yarn(frequencies, rope, base, trained, positive(rope, "factor", context / trained))
    return Rotary(frequencies)


def _slowed(frequencies: Frequencies, factor: float, shares: NDArray[np.floating]) -> Frequencies:
    """Each frequency moved by its share, clipped to 0..1, of the way to frequency / factor."""
    clipped = np.clip(shares, 0, 1)
    return np.asarray(frequencies / factor * clipped + frequencies * (1 - clipped), np.float32)


def _llama3(frequencies: Frequencies, rope: Settings, trained: float) -> Rotary:
    low, high = positive(rope, "low_freq_factor"), positive(rope, "high_freq_factor")
    turns = trained * frequencies.astype(np.float64) / math.tau
    return Rotary(_slowed(frequencies, positive(rope, "factor"), (high - turns) / (high - low)))


def _yarn(frequencies: Frequencies, rope: Settings, base: float, trained: float, factor: float) -> Rotary:
    def pair_that_makes(turns: float) -> float:
        return len(frequencies) * math.log(trained / (turns * math.tau)) / math.log(base)

    def gain(strength: float) -> float:
        return 1 + 0.1 * strength * math.log(max(factor, 1))

    first = pair_that_makes(positive(rope, "beta_fast", 32))
    last = pair_that_makes(positive(rope, "beta_slow", 1))
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * len(frequencies) - 1)
    shares = (np.arange(len(frequencies), dtype=np.float64) - first) / (last - first or 0.001)
    usual_gain = gain(1)
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        usual_gain = gain(positive(rope, "mscale")) / gain(positive(rope, "mscale_all_dim"))
    return Rotary(_slowed(frequencies, factor, shares), positive(rope, "attention_factor", usual_gain))
