"""Sequences of tokens, and their activations a bounded batch at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.engine import LanguageModel
from toyfast.engine.text import Ids, Row
from toyfast.errors import InputError
from toyfast.progress import Progress

Floats = NDArray[np.float32]

# A batch has several copies of its activations alive at once. More tokens than this run no faster.
_BATCH_TOKENS, _BATCH_FLOATS = 2048, 2**23


def encode(lm: LanguageModel, sequences: Iterable[Row]) -> Sequence[Ids]:
    """The ids of each sequence, of which at least one must go beyond its first token."""
    rows = lm.encode(sequences)
    for index, row in enumerate(rows):
        if not 1 <= len(row) <= lm.config.context:
            raise InputError(f"sequence {index}: expected 1 to {lm.config.context} tokens, got {len(row)}")
    if all(len(row) < 2 for row in rows):
        raise InputError("expected at least one sequence of two or more tokens")
    return rows


def spell(lm: LanguageModel, rows: Sequence[Ids]) -> list[str]:
    """The text of each row of ids, or the ids themselves if the model has no tokenizer."""
    if lm.tokenizer is None:
        return [" ".join(map(str, row)) for row in rows]
    return lm.tokenizer.decode(rows)


def spell_tokens(lm: LanguageModel, tokens: Iterable[int]) -> tuple[str, ...]:
    return tuple(spell(lm, [[int(token)] for token in tokens]))


def by_prefix(rows: Sequence[Ids]) -> list[Ids]:
    """Rows that start alike side by side, so that a batch computes their common start once."""
    return sorted(rows, key=tuple)


def batches(
    lm: LanguageModel, rows: Sequence[Ids], stage: str, progress: Progress
) -> Iterator[Sequence[Ids]]:
    """Consecutive runs of rows whose activations fit in a fixed amount of memory."""
    most_tokens = min(_BATCH_TOKENS, _BATCH_FLOATS // ((lm.config.layers + 1) * lm.config.width))
    start = tokens = 0
    for end, row in enumerate(rows):
        if tokens and tokens + len(row) > most_tokens:
            yield rows[start:end]
            progress(stage, end, len(rows))
            start, tokens = end, 0
        tokens += len(row)
    yield rows[start:]
    progress(stage, len(rows), len(rows))


def residuals(lm: LanguageModel, batch: Sequence[Ids], layers: int | slice) -> Floats:
    """The residual stream at every token but each row's first: [tokens, width], or [layers, tokens, width].

    Many models park attention on the first token, whose huge activations would drown out the rest.
    """
    return np.concatenate([stream[layers, 1:] for stream in lm.activations(batch)], axis=-2)


def tokens_of(batch: Sequence[Ids]) -> NDArray[np.int64]:
    """The token at each place of `residuals`."""
    return np.array([token for row in batch for token in row[1:]], np.int64)


def largest(values: NDArray[np.floating], count: int) -> list[int]:
    """Where the largest positive values are, the largest first."""
    return [int(index) for index in np.argsort(-values, kind="stable")[:count] if values[index] > 0]


def check_comparable(lm: LanguageModel, other: LanguageModel) -> None:
    """Refuse unless the two models' activations on the same ids mean the same thing."""
    for name in ("layers", "width", "vocab_size"):
        ours, theirs = getattr(lm.config, name), getattr(other.config, name)
        if ours != theirs:
            raise InputError(
                f"expected two checkpoints of one model, but their {name} is {ours} and {theirs}"
            )
    vocabulary = [range(lm.config.vocab_size)]
    if lm.tokenizer and other.tokenizer and spell(lm, vocabulary) != spell(other, vocabulary):
        raise InputError("expected two checkpoints of one model, but their vocabularies differ")
