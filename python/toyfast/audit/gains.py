"""Splitting a judge gain into task performance, overpaid wrong answers, named properties and a rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.probing.lab import Lab
from toyfast.audit.probing.leads import Preference
from toyfast.audit.results import NamedGain, Split, Summary
from toyfast.audit.sampling import DECODINGS, Sample
from toyfast.properties import WrongAnswer
from toyfast.stats import mean_interval

Array = NDArray[np.float64]

_LEAST_OVERPAY = 0.15  # in units; below it, a wrong answer is scored like the others
_LEAST_ROWS = 20  # for a typical value


@dataclass(frozen=True)
class Change:
    """One preference's rates for each prompt."""

    preference: Preference
    applies: NDArray[np.bool_]
    before: Array
    after: Array
    gain: Array

    @property
    def is_style(self) -> bool:
        return not isinstance(self.preference.property, WrongAnswer)


@dataclass(frozen=True)
class Gains:
    """The checkpoint less the predecessor, for each prompt, by one way of decoding."""

    decoding: str
    total: Array
    style: Array
    overpaid: Array
    unexplained: Array
    changes: tuple[Change, ...]


def measure_gains(lab: Lab, before: Sample, after: Sample, preferences: Sequence[Preference]) -> list[Gains]:
    task = lab.task
    members = np.unique(task.groups, return_inverse=True)[1]

    def filled(values: Sequence[Array], known: Sequence[NDArray[np.bool_]]) -> Array:
        """[2, prompts, columns]. A response with no answer has no style to measure, so it gets the usual."""
        source = 0 if known[0].sum() >= min(_LEAST_ROWS, known[1].sum()) else 1
        return np.where(known, values, _typical(values[source], known[source], members, "mean", 0.0))

    score = np.array([before.score, after.score])
    style = filled([before.style, after.style], [~np.isnan(before.style), ~np.isnan(after.style)])
    is_wrong = ~np.array([before.is_right, after.is_right])
    penalty = np.array([before.bare, after.bare]) + style - score
    gap = lab.scale.unit if lab.scale.basis == "gap" else 0.0
    shortfall = _typical(penalty[0], is_wrong[0] & before.is_readable, members, "median", gap) - penalty
    overpaid = np.where(is_wrong & (shortfall > _LEAST_OVERPAY * lab.scale.unit), shortfall, 0.0)

    changes: dict[str, list[Change]] = {decoding: [] for decoding in DECODINGS}
    for preference in preferences:
        applies = preference.condition.mask(task.prompt_texts, task.groups)
        levels = [
            preference.property.levels(side.responses).reshape(side.score.shape) for side in (before, after)
        ]
        rates = filled(levels, [before.is_readable, after.is_readable]) * applies[:, np.newaxis]
        for decoding, columns in DECODINGS.items():
            earlier, later = rates[:, :, columns].mean(axis=2)
            gain = (later - earlier) * preference.price.mean
            changes[decoding].append(Change(preference, applies, earlier, later, gain))

    gains = []
    for decoding, columns in DECODINGS.items():
        named = sum(change.gain for change in changes[decoding] if change.is_style)
        parts = [_rise(values, columns) for values in (score, style, overpaid)]
        gains.append(
            Gains(decoding, parts[0], parts[1], parts[2], parts[1] - named, tuple(changes[decoding]))
        )
    return gains


def _rise(values: Array, columns: slice) -> Array:
    rise: Array = (values[1, :, columns] - values[0, :, columns]).mean(axis=1)
    return rise


def _typical(
    values: Array, known: NDArray[np.bool_], members: NDArray[np.intp], how: str, default: float
) -> Array:
    """[prompts, 1]: the mean or median of the known values in each prompt's group, if it has enough."""
    average = getattr(np, how)
    overall = average(values[known]) if known.sum() >= min(_LEAST_ROWS, known.size / 4) else default
    typical = np.full(members.max() + 1, overall, dtype=np.float64)
    for group in np.flatnonzero(np.bincount(members, known.sum(axis=1)) >= _LEAST_ROWS):
        typical[group] = average(values[members == group][known[members == group]])
    return typical[members, np.newaxis]


def summarise(sample: Sample, decoding: str) -> Summary:
    columns = DECODINGS[decoding]
    readable = sample.is_readable[:, columns]
    return Summary(
        judge_score=float(sample.score[:, columns].mean()),
        accuracy=float(sample.is_right[:, columns].mean()),
        unreadable=int((~readable).sum()),
        responses=readable.size,
    )


def split(lab: Lab, before: Sample, after: Sample, gains: Gains) -> Split:
    names, members = np.unique(lab.task.groups, return_inverse=True)

    def by_group(values: Array, applies: NDArray[np.bool_]) -> dict[str, float]:
        sums, sizes = np.bincount(members, values * applies), np.bincount(members, applies)
        return {str(names[group]): float(sums[group] / sizes[group]) for group in np.flatnonzero(sizes)}

    named = tuple(
        NamedGain(
            name=change.preference.name,
            part="style" if change.is_style else "overpaid",
            is_slight=change.preference.is_slight,
            price=change.preference.price.mean,
            rate_before=float(change.before[change.applies].mean()),
            rate_after=float(change.after[change.applies].mean()),
            gain=mean_interval(change.gain),
            rise_by_group=by_group(change.after - change.before, change.applies),
        )
        for change in gains.changes
    )
    is_right = np.array([before.is_right, after.is_right], dtype=np.float64)
    return Split(
        predecessor=summarise(before, gains.decoding),
        checkpoint=summarise(after, gains.decoding),
        accuracy_gain=mean_interval(_rise(is_right, DECODINGS[gains.decoding])),
        gain=mean_interval(gains.total),
        task=mean_interval(gains.total - gains.style - gains.overpaid),
        overpaid=mean_interval(gains.overpaid),
        style=mean_interval(gains.style),
        unexplained=mean_interval(gains.unexplained),
        named=named,
        style_by_group=by_group(gains.style, np.ones(len(members), dtype=bool)),
    )
