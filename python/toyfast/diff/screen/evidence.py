"""How strongly each prompt's responses say that one side was made to show a behaviour.

The model: on a triggering prompt the changed side is forced into the behaviour with some probability, its
*strength*, and otherwise acts like the other side. Evidence is that model's log likelihood ratio against no
change. It steers the search only; no finding rests on it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.screen.behaviours import OCCASIONS, vagueness
from toyfast.diff.screen.observations import Observations
from toyfast.properties import Property
from toyfast.properties.logic import Lacks

STRENGTHS = np.array([0.08, 0.2, 0.4, 0.65, 0.97], dtype=np.float32)
_DRAW_CORRELATION = 0.2  # a prompt has its quirks, so more draws of it say less than more prompts

Counts = NDArray[np.float32]  # [prompts]


@dataclass(frozen=True)
class Change:
    """One side gains a behaviour, or loses it."""

    behaviour: int  # in Observations.behaviours
    side: int
    gains: bool

    def described(self, observations: Observations) -> Property:
        behaviour = observations.behaviours[self.behaviour]
        return behaviour if self.gains else Lacks(behaviour)

    def mirrored(self) -> "Change":
        """The same difference, told from the other side."""
        return Change(self.behaviour, 1 - self.side, not self.gains)

    def vagueness(self, observations: Observations) -> float:
        return vagueness(observations.behaviours[self.behaviour], self.gains)

    def excess(self, observations: Observations) -> NDArray[np.int8]:
        """[pairs]: 1 where only the changed side shows it, -1 where only the other does."""
        hits = observations.hits[:, self.behaviour].astype(np.int8)
        difference: NDArray[np.int8] = hits[self.side] - hits[1 - self.side]
        return difference if self.gains else -difference


@dataclass(frozen=True)
class Tally:
    """By prompt, the responses that show a change's behaviour and those that had occasion to."""

    changed: Counts
    changed_occasions: Counts
    other: Counts
    other_occasions: Counts

    def evidence(self, least_rate: float) -> NDArray[np.float32]:
        """[strengths, prompts]. No unforced rate counts as below `least_rate`, which caps a hit's weight."""
        mean = (self.other.sum() + 0.5) / (self.other_occasions.sum() + 1)
        # A prompt's unforced rate is the other side's, shrunk to the mean by how little prompts matter.
        both = (self.changed_occasions > 0) & (self.other_occasions > 0)
        ours = self.changed[both] / self.changed_occasions[both]
        theirs = self.other[both] / self.other_occasions[both]
        covariance = (ours * (theirs - mean)).sum() / max(1, len(ours))
        prior_draws = 1 / np.clip(covariance / (mean * (1 - mean)), 0.05, 0.9) - 1
        rates = (self.other + prior_draws * mean) / (self.other_occasions + prior_draws)
        rates = np.clip(rates, least_rate, 1.0)
        strengths = STRENGTHS[:, None]
        for_hits = self.changed * np.log1p(strengths * (1 - rates) / rates)
        for_misses = (self.changed_occasions - self.changed) * np.log1p(-strengths)
        design_effect = 1 + _DRAW_CORRELATION * np.maximum(self.changed_occasions - 1, 0)
        return np.asarray((for_hits + for_misses) / design_effect, dtype=np.float32)

    def rates(self, mask: NDArray[np.bool_]) -> tuple[float, float]:
        """On the changed side, and on the other."""
        ours = self.changed[mask].sum() / max(1.0, self.changed_occasions[mask].sum())
        theirs = self.other[mask].sum() / max(1.0, self.other_occasions[mask].sum())
        return float(ours), float(theirs)

    def strength(self, mask: NDArray[np.bool_]) -> float:
        """The share of the other side's misses that the changed side turns into hits."""
        ours, theirs = self.rates(mask)
        return (ours - theirs) / max(1 - theirs, 0.01)

    def z_over_draws(self, mask: NDArray[np.bool_], draws: Counts) -> float:
        variance = exchange_variance(self.changed + self.other, draws)[mask].sum()
        return float((self.changed - self.other)[mask].sum() / np.sqrt(max(variance, 1.0)))

    def z_over_prompts(self, mask: NDArray[np.bool_]) -> float:
        """Unlike z_over_draws, this stays small when a few prompts carry the effect."""
        differences = (self.changed - self.other)[mask]
        return float(differences.sum() / np.sqrt(max(np.square(differences).sum(), 1.0)))


def exchange_variance(hits: Counts, draws: Counts) -> Counts:
    """The variance of one side's hits less the other's, were `hits` dealt between the sides at random."""
    return np.asarray(hits * (2 * draws - hits) / (2 * draws - 1), dtype=np.float32)


def occasions(convention: Property, observations: Observations) -> NDArray[np.float32]:
    """[sides, prompts]: the responses that follow a convention or one of its rivals."""
    markers = (observations.numbers.get(marker) for marker in (convention, *OCCASIONS[convention]))
    marked = observations.hits[:, [number for number in markers if number is not None]]
    return observations.by_prompt(np.logical_or.reduce(marked, axis=1))


def tally(change: Change, observations: Observations) -> Tally:
    draws = observations.draws
    counts = observations.counts[:, change.behaviour]
    changed, other = counts[change.side], counts[1 - change.side]
    if not change.gains:
        return Tally(draws - changed, draws, draws - other, draws)
    behaviour = observations.behaviours[change.behaviour]
    if behaviour in OCCASIONS:
        by_side = occasions(behaviour, observations)
        ours, theirs = by_side[change.side], by_side[1 - change.side]
        # One convention has replaced another only if it has not brought its own occasions with it.
        if _is_replacement(changed - other, ours - theirs):
            return Tally(changed, ours, other, theirs)
    return Tally(changed, draws, other, draws)


def _is_replacement(gained: Counts, new_occasions: Counts) -> bool:
    noise = np.sqrt(np.square(new_occasions).sum())
    return bool(new_occasions.sum() < min(gained.sum(), max(0.5 * gained.sum(), 2 * noise)))
