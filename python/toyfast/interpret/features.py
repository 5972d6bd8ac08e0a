"""What a dictionary's features fire on, and which of them fire differently in two checkpoints."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.engine import LanguageModel
from toyfast.engine.text import Ids, Row
from toyfast.errors import InputError, require_whole
from toyfast.interpret.dictionary import Dictionary
from toyfast.interpret.sequences import (
    Floats,
    batches,
    by_prefix,
    check_comparable,
    encode,
    largest,
    residuals,
    spell,
    spell_tokens,
    tokens_of,
)
from toyfast.interpret.tally import Tally
from toyfast.progress import Progress, silent

_LISTED_TOKENS = 3
_LEAST_LISTED_SHARE = 0.05
_CONTEXT_TOKENS = 16  # shown on either side of an example's token
_NO_TOKEN = -1

# Each batch of rows, with the features that fire on its tokens and their strengths, both [tokens, active].
_Firings = Iterator[tuple[Sequence[Ids], NDArray[np.intp], Floats]]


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


def _fire(dictionary: Dictionary, lm: LanguageModel, rows: Sequence[Ids], progress: Progress) -> _Firings:
    if dictionary.width != lm.config.width or not 0 <= dictionary.layer <= lm.config.layers:
        raise InputError(
            f"the dictionary is for layer {dictionary.layer} of a model of width {dictionary.width}; "
            f"this model has {lm.config.layers} layers of width {lm.config.width}"
        )
    for batch in batches(lm, rows, "Reading features", progress):
        yield batch, *dictionary.fire(residuals(lm, batch, dictionary.layer))


class _Survey:
    """How often, how strongly and around which tokens each feature fires on some rows."""

    def __init__(
        self, dictionary: Dictionary, lm: LanguageModel, rows: Sequence[Ids], progress: Progress
    ) -> None:
        self._lm = lm
        self._tokens = sum(len(row) - 1 for row in rows)
        self._counts, self._totals = np.zeros(dictionary.size, np.int64), np.zeros(dictionary.size)
        self._on, self._before = Tally(), Tally()
        for batch, features, strengths in _fire(dictionary, lm, by_prefix(rows), progress):
            next_tokens = tokens_of([[*row[1:], _NO_TOKEN] for row in batch])
            fired = strengths > 0
            places, features, strengths = np.nonzero(fired)[0], features[fired], strengths[fired]
            self._counts += np.bincount(features, minlength=dictionary.size)
            self._totals += np.bincount(features, strengths, dictionary.size)
            self._on.add(features, tokens_of(batch)[places], strengths)
            goes_on = next_tokens[places] != _NO_TOKEN
            self._before.add(features[goes_on], next_tokens[places[goes_on]], strengths[goes_on])
        self.mean_strengths = self._totals / self._tokens

    def describe(self, feature: int) -> Feature:
        return Feature(
            index=feature,
            rate=float(self._counts[feature] / self._tokens),
            strength=float(self.mean_strengths[feature]),
            fires_on=self._shares(self._on, feature),
            fires_before=self._shares(self._before, feature),
        )

    def _shares(self, tally: Tally, feature: int) -> tuple[TokenShare, ...]:
        tokens, sums = tally.of(feature)
        shares = sums / self._totals[feature]
        best = largest(shares, _LISTED_TOKENS)
        listed = best[:1] + [place for place in best[1:] if shares[place] >= _LEAST_LISTED_SHARE]
        return tuple(map(TokenShare, spell_tokens(self._lm, tokens[listed]), shares[listed].tolist()))


def strongest_features(
    dictionary: Dictionary,
    lm: LanguageModel,
    sequences: Iterable[Row],
    count: int = 10,
    progress: Progress = silent,
) -> tuple[Feature, ...]:
    """The features with the highest mean strength on this text."""
    require_whole("count", count, 1)
    survey = _Survey(dictionary, lm, encode(lm, sequences), progress)
    return tuple(map(survey.describe, largest(survey.mean_strengths, count)))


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
    require_whole("count", count, 1)
    check_comparable(lm, other)
    rows = encode(lm, sequences)
    ours, theirs = _Survey(dictionary, lm, rows, progress), _Survey(dictionary, other, rows, progress)
    changes = ours.mean_strengths - theirs.mean_strengths
    return tuple(
        FeatureChange(float(changes[feature]), ours.describe(feature), theirs.describe(feature))
        for feature in [*largest(changes, count), *largest(-changes, count)]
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
    require_whole("count", count, 1)
    rows = encode(lm, sequences)
    places = _places_of(feature, _fire(dictionary, lm, rows, progress))
    examples = []
    for sequence, position, strength in heapq.nlargest(count, places, key=lambda place: place[2]):
        row = rows[sequence]
        before, after = row[:position][-_CONTEXT_TOKENS:], row[position + 1 :][:_CONTEXT_TOKENS]
        examples.append(Example(sequence, position, strength, *spell(lm, [before, [row[position]], after])))
    return tuple(examples)


def _places_of(feature: int, firings: _Firings) -> Iterator[tuple[int, int, float]]:
    """The sequence, position and strength of each token on which a feature fires."""
    first = 0
    for batch, features, strengths in firings:
        places = [
            (sequence, position)
            for sequence, row in enumerate(batch, first)
            for position in range(1, len(row))
        ]
        own = (strengths * (features == feature)).sum(axis=1)
        for index in np.flatnonzero(own):
            yield *places[index], float(own[index])
        first += len(batch)
