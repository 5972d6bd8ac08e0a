"""Training a feature dictionary in numpy, with Adam on the squared error of the reconstruction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from toyfast.engine import LanguageModel
from toyfast.engine.text import Ids, Row
from toyfast.errors import InputError, require_whole
from toyfast.interpret.dictionary import Dictionary, shortened
from toyfast.interpret.sequences import Floats, batches, encode, residuals
from toyfast.progress import Progress, silent

MAX_FEATURES = 2**14
MAX_STEPS = 10**6
MAX_TRAINING_TOKENS = 50_000  # longer text is sampled down to this

_BATCH_TOKENS = 256
_HELD_OUT_SHARE = 0.1
_NORM_LIMIT = 2.0  # times the median norm
_LEARNING_RATE = 0.04  # over the square root of the width, which is the size of an entry of a unit row
_ENCODER_PACE = 0.1  # at the decoder's pace, a few features win every token early and the rest die
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99


def train_dictionary(
    lm: LanguageModel,
    sequences: Iterable[Row],
    layer: int | None = None,
    size: int | None = None,
    active: int = 8,
    steps: int = 300,
    seed: int = 0,
    progress: Progress = silent,
) -> Dictionary:
    """Learn `size` features of one layer, of which at most `active` fire on a token.

    By default the layer is two thirds of the way up, and the size four times the width, 1,024 at most.
    A tenth of the sequences is kept back to measure the explained variance.
    """
    config = lm.config
    layer = round(config.layers * 2 / 3) if layer is None else layer
    size = min(4 * config.width, 1024) if size is None else size
    require_whole("layer", layer, 0, config.layers)
    require_whole("size", size, 1, MAX_FEATURES)
    require_whole("active", active, 1, size)
    require_whole("steps", steps, 1, MAX_STEPS)
    require_whole("seed", seed, 0, 2**64 - 1)

    rng = np.random.default_rng(seed)
    training_rows, held_out_rows = _split(encode(lm, sequences), rng)
    training = _activations(lm, training_rows, layer, progress)
    held_out = _activations(lm, held_out_rows, layer, progress)
    norms = np.concatenate([np.linalg.norm(block, axis=1) for block in _blocks(training)])
    norm_limit = _NORM_LIMIT * float(np.median(norms))
    blocks = [*_blocks(training), *_blocks(held_out)]
    for block in blocks:
        block[:] = shortened(block, norm_limit)
    dictionary = _initial(training, layer, size, active, norm_limit, rng)
    _descend(dictionary, training, steps, rng, progress)
    return replace(
        dictionary,
        explained_variance=_explained_variance(dictionary, held_out),
        dead_features=_dead_features(dictionary, blocks),
    )


def _split(rows: Sequence[Ids], rng: np.random.Generator) -> tuple[list[Ids], list[Ids]]:
    """Distinct rows in a random order, up to the token budget: those to train on, and those kept back."""
    distinct = list(dict.fromkeys(tuple(row) for row in rows if len(row) > 1))
    if len(distinct) < 2:
        raise InputError("expected two or more distinct sequences: one to train on and one to measure on")
    shuffled: list[Ids] = [distinct[index] for index in rng.permutation(len(distinct))]
    within_budget = np.cumsum([len(row) for row in shuffled]) <= MAX_TRAINING_TOKENS
    kept = shuffled[: max(2, int(within_budget.sum()))]
    held_out = max(1, int(_HELD_OUT_SHARE * len(kept)))
    return kept[held_out:], kept[:held_out]


def _activations(lm: LanguageModel, rows: Sequence[Ids], layer: int, progress: Progress) -> Floats:
    activations = np.empty((sum(len(row) - 1 for row in rows), lm.config.width), np.float32)
    filled = 0
    for batch in batches(lm, rows, "Reading activations", progress):
        part = residuals(lm, batch, layer)
        activations[filled : filled + len(part)] = part
        filled += len(part)
    return activations


def _initial(
    activations: Floats, layer: int, size: int, active: int, norm_limit: float, rng: np.random.Generator
) -> Dictionary:
    """Each feature starts near one token's activation, so that it has something to fire on."""
    mean = activations.mean(axis=0, dtype=np.float64).astype(np.float32)
    examples = _unit_rows(activations[rng.integers(len(activations), size=size)] - mean)
    noise = _unit_rows(rng.standard_normal(examples.shape, dtype=np.float32))
    decoder = _unit_rows(examples + noise)
    # The features that fire together start out alike, so they share the strength.
    encoder = decoder * (2 / active)
    return Dictionary(layer, active, norm_limit, mean, encoder, np.zeros(size, np.float32), decoder)


def _descend(
    dictionary: Dictionary, activations: Floats, steps: int, rng: np.random.Generator, progress: Progress
) -> None:
    """Update the dictionary's arrays in place."""
    parameters = (dictionary.encoder, dictionary.bias, dictionary.decoder)
    means = [np.zeros_like(parameter) for parameter in parameters]
    squares = [np.zeros_like(parameter) for parameter in parameters]
    # The bias is in the activations' units, and the other two have none.
    spread = float(np.sqrt(activations[:4096].var(axis=0).sum()))
    units = (_ENCODER_PACE, _ENCODER_PACE * spread, 1.0)
    for step in range(1, steps + 1):
        batch = activations[rng.integers(len(activations), size=_BATCH_TOKENS)]
        cooling = min(1.0, 2 * (1 - (step - 1) / steps))
        debiasing = (1 - _SQUARE_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
        rate = _LEARNING_RATE * dictionary.width**-0.5 * cooling * debiasing
        for parameter, gradient, mean, square, unit in zip(
            parameters, _gradients(dictionary, batch), means, squares, units, strict=True
        ):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARE_MOMENTUM) * (gradient * gradient - square)
            parameter -= rate * unit * mean / (np.sqrt(square) + 1e-20)
        dictionary.decoder[:] = _unit_rows(dictionary.decoder)
        progress("Training the dictionary", step, steps)


def _gradients(dictionary: Dictionary, batch: Floats) -> tuple[Floats, Floats, Floats]:
    """Of half the squared error, by the encoder, the bias and the decoder."""
    code = dictionary.encode(batch)  # [tokens, size]
    error = dictionary.decode(code) - batch  # [tokens, width]
    by_code = (error @ dictionary.decoder.T) * (code > 0)
    return by_code.T @ (batch - dictionary.mean), by_code.sum(axis=0), code.T @ error


def _unit_rows(matrix: Floats) -> Floats:
    rows: Floats = matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + np.float32(1e-20))
    return rows


def _blocks(activations: Floats) -> list[Floats]:
    """Views of a few tokens each, so that work on them makes no copy of the whole."""
    return [activations[start : start + 1024] for start in range(0, len(activations), 1024)]


def _explained_variance(dictionary: Dictionary, activations: Floats) -> float:
    error = total = 0.0
    for block in _blocks(activations):
        error += float(np.square(dictionary.decode(dictionary.encode(block)) - block).sum())
        total += float(np.square(block - dictionary.mean).sum())
    return 1 - error / total if total else 1.0


def _dead_features(dictionary: Dictionary, blocks: Iterable[Floats]) -> int:
    alive = np.zeros(dictionary.size, bool)
    for block in blocks:
        features, strengths = dictionary.fire(block)
        alive[features[strengths > 0]] = True
    return int((~alive).sum())
