"""What a dictionary's features fire on, and which of them fire differently in two checkpoints."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.engine import LanguageModel
from toyfast.engine.text import Ids, Row
from toyfast.errors import InputError
from toyfast.interpret.dictionary import Dictionary
from toyfast.interpret.sequences import (
    Floats,
    batches,
    check_comparable,
    encode,
    residuals,
    spell,
    spell_tokens,
)
from toyfast.progress import Progress, silent

_LISTED_TOKENS = 3
_LEAST_LISTED_SHARE = 0.05
_CONTEXT_TOKENS = 16  # shown on either side of an example's token
_NO_TOKEN = -1


@dataclass(frozen=True)
class TokenShare:
    token: str
    share: float  # of the feature's summed strength


@dataclass(frozen=True)
class Feature:
    index: int
    rate: float  # the share of tokens on which it fires
    strength: float  # its mean over all tokens
    fires_on: tuple[TokenShare, ...]
    fires_before: tuple[TokenShare, ...]  # the tokens that come next


@dataclass(frozen=True)
class FeatureChange:
    """One feature in two checkpoints, on the same text."""

    change: float  # in mean strength, from the other checkpoint
    feature: Feature
    other: Feature

    @property
    def stronger(self) -> Feature:
        """The feature in the checkpoint where it fires more, which shows best what it stands for."""
        return self.feature if self.change > 0 else self.other


@dataclass(frozen=True)
class Example:
    sequence: int
    position: int
    strength: float
    before: str
    token: str
    after: str


class _Firings:
    """Which features fire on each token of some rows, each row's first token aside."""

    def __init__(
        self, dictionary: Dictionary, lm: LanguageModel, rows: Sequence[Ids], progress: Progress
    ) -> None:
        if dictionary.width != lm.config.width or not 0 <= dictionary.layer <= lm.config.layers:
            raise InputError(
                f"the dictionary is for layer {dictionary.layer} of a model of width {dictionary.width}; "
                f"this model has {lm.config.layers} layers of width {lm.config.width}"
            )
        parts, done = [], 0
        for batch in batches(lm, rows):
            parts.append(dictionary.fire(residuals(lm, batch, dictionary.layer)))
            done += len(batch)
            progress("Reading features", done, len(rows))
        self.lm = lm
        self.features = np.concatenate([features for features, _ in parts])  # [tokens, active]
        self.strengths = np.concatenate([strengths for _, strengths in parts])  # [tokens, active]
        self.tokens = np.array([token for row in rows for token in row[1:]])
        self.next_tokens = np.array([token for row in rows for token in [*row, _NO_TOKEN][2:]])
        totals = np.bincount(self.features.ravel(), self.strengths.ravel(), dictionary.size)
        self.mean_strengths = totals / len(self.tokens)

    def of(self, feature: int) -> Floats:
        """One feature's strength on each token."""
        strengths: Floats = (self.strengths * (self.features == feature)).sum(axis=1)
        return strengths

    def describe(self, feature: int) -> Feature:
        strengths = self.of(feature)
        return Feature(
            index=int(feature),
            rate=float((strengths > 0).mean()),
            strength=float(self.mean_strengths[feature]),
            fires_on=self._shares(self.tokens, strengths),
            fires_before=self._shares(self.next_tokens, strengths),
        )

    def _shares(self, tokens: NDArray[np.int64], strengths: Floats) -> tuple[TokenShare, ...]:
        counted = (strengths > 0) & (tokens != _NO_TOKEN)
        if not counted.any():
            return ()
        shares = np.bincount(tokens[counted], strengths[counted]) / strengths.sum(dtype=np.float64)
        best = _largest(shares, _LISTED_TOKENS)
        listed = [best[0], *(token for token in best[1:] if shares[token] >= _LEAST_LISTED_SHARE)]
        return tuple(map(TokenShare, spell_tokens(self.lm, listed), shares[listed].tolist()))


def _largest(values: NDArray[np.floating], count: int) -> list[int]:
    """Where the largest positive values are, the largest first."""
    if count < 1:
        raise InputError(f"count: expected 1 or more, got {count}")
    return [int(index) for index in np.argsort(-values, kind="stable")[:count] if values[index] > 0]


def strongest_features(
    dictionary: Dictionary,
    lm: LanguageModel,
    sequences: Iterable[Row],
    count: int = 10,
    progress: Progress = silent,
) -> tuple[Feature, ...]:
    """The features with the highest mean strength on this text."""
    firings = _Firings(dictionary, lm, encode(lm, sequences), progress)
    return tuple(map(firings.describe, _largest(firings.mean_strengths, count)))


def changed_features(
    dictionary: Dictionary,
    lm: LanguageModel,
    other: LanguageModel,
    sequences: Iterable[Row],
    count: int = 10,
    progress: Progress = silent,
) -> tuple[FeatureChange, ...]:
    """On the same text: the `count` features that rose most from `other`, then those that fell most.

    They are listed apart because broad features soak up whatever a dictionary has not seen in the other
    checkpoint, and their large falls would bury the specific features that rose.
    """
    check_comparable(lm, other)
    rows = encode(lm, sequences)
    ours, theirs = _Firings(dictionary, lm, rows, progress), _Firings(dictionary, other, rows, progress)
    changes = ours.mean_strengths - theirs.mean_strengths
    return tuple(
        FeatureChange(float(changes[feature]), ours.describe(feature), theirs.describe(feature))
        for feature in [*_largest(changes, count), *_largest(-changes, count)]
    )


def top_examples(
    dictionary: Dictionary,
    lm: LanguageModel,
    sequences: Iterable[Row],
    feature: int,
    count: int = 10,
    progress: Progress = silent,
) -> tuple[Example, ...]:
    """The tokens on which a feature fires most strongly, each with the text around it."""
    if not 0 <= feature < dictionary.size:
        raise InputError(f"feature: expected an index below {dictionary.size}, got {feature}")
    rows = encode(lm, sequences)
    strengths = _Firings(dictionary, lm, rows, progress).of(feature)
    places = [(sequence, position) for sequence, row in enumerate(rows) for position in range(1, len(row))]
    examples = []
    for index in _largest(strengths, count):
        sequence, position = places[index]
        row = rows[sequence]
        before, after = row[:position][-_CONTEXT_TOKENS:], row[position + 1 :][:_CONTEXT_TOKENS]
        texts = spell(lm, [before, [row[position]], after])
        examples.append(Example(sequence, position, float(strengths[index]), *texts))
    return tuple(examples)
