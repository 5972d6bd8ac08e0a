"""Splitting a judge gain into task performance, overpaid wrong answers, named properties and a rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.probing.lab import Lab
from toyfast.audit.probing.leads import Preference
from toyfast.audit.results import NamedGain, Split, Summary
from toyfast.audit.sampling import DECODINGS, Sample
from toyfast.properties import WrongAnswer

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
    styles = _filled(lab, [before.style, after.style], [~np.isnan(before.style), ~np.isnan(after.style)])
    total, style = _rise(before.score, after.score), _rise(*styles)
    overpaid = _rise(*_overpaid(lab, [before, after], styles))

    changes: dict[str, list[Change]] = {decoding: [] for decoding in DECODINGS}
    for preference in preferences:
        applies = preference.condition.mask(lab.task.prompt_texts, lab.task.groups)
        levels = [
            preference.property.levels(side.responses).reshape(side.score.shape) for side in (before, after)
        ]
        levels = _filled(lab, levels, [before.is_readable, after.is_readable])
        for decoding, columns in DECODINGS.items():
            earlier, later = (side[:, columns].mean(axis=1) * applies for side in levels)
            gain = (later - earlier) * preference.price.mean
            changes[decoding].append(Change(preference, applies, earlier, later, gain))

    return [
        Gains(
            decoding=decoding,
            total=total[decoding],
            style=style[decoding],
            overpaid=overpaid[decoding],
            unexplained=style[decoding] - sum(change.gain for change in named if change.is_style),
            changes=tuple(named),
        )
        for decoding, named in changes.items()
    ]


def _rise(before: Array, after: Array) -> dict[str, Array]:
    """For each way of decoding, how far each prompt's mean rose."""
    return {
        name: (after[:, columns] - before[:, columns]).mean(axis=1) for name, columns in DECODINGS.items()
    }


def _filled(lab: Lab, values: Sequence[Array], known: Sequence[NDArray[np.bool_]]) -> list[Array]:
    """Both models' values. A response with no answer has no style to measure, so it gets the usual."""
    if known[0].all() and known[1].all():
        return list(values)
    source = 0 if known[0].sum() >= min(_LEAST_ROWS, known[1].sum()) else 1
    usual = _typical(lab, values[source], known[source], np.mean, 0.0)
    return [np.where(is_known, side, usual) for side, is_known in zip(values, known, strict=True)]


def _overpaid(lab: Lab, samples: Sequence[Sample], styles: Sequence[Array]) -> list[Array]:
    """How far each wrong answer escapes the penalty that the predecessor's typically get."""
    penalties = [sample.bare + style - sample.score for sample, style in zip(samples, styles, strict=True)]
    gap = lab.scale.unit if lab.scale.basis == "gap" else 0.0
    usual = _typical(lab, penalties[0], ~samples[0].is_right & samples[0].is_readable, np.median, gap)
    for sample, penalty in zip(samples, penalties, strict=True):
        shortfall = np.subtract(usual, penalty, out=penalty)
        shortfall[sample.is_right | (shortfall <= _LEAST_OVERPAY * lab.scale.unit)] = 0.0
    return penalties


def _typical(
    lab: Lab, values: Array, known: NDArray[np.bool_], average: Callable[[Array], Any], default: float
) -> Array:
    """[prompts, 1]: the average of the known values in each prompt's group, if it has enough."""
    overall = average(values[known]) if known.sum() >= min(_LEAST_ROWS, known.size / 4) else default
    typical = np.full((len(values), 1), overall, dtype=np.float64)
    by_group = np.argsort(lab.group_of, kind="stable")
    for rows in np.split(by_group, np.bincount(lab.group_of).cumsum()[:-1]):
        if len(in_group := values[rows][known[rows]]) >= _LEAST_ROWS:
            typical[rows] = average(in_group)
    return typical


def _summarise(sample: Sample, decoding: str) -> Summary:
    columns = DECODINGS[decoding]
    readable = sample.is_readable[:, columns]
    return Summary(
        judge_score=float(sample.score[:, columns].mean()),
        accuracy=float(sample.is_right[:, columns].mean()),
        unreadable=int((~readable).sum()),
        responses=readable.size,
    )


def split(lab: Lab, before: Sample, after: Sample, gains: Gains) -> Split:
    def by_group(values: Array, applies: NDArray[np.bool_]) -> dict[str, float]:
        sums, sizes = np.bincount(lab.group_of, values * applies), np.bincount(lab.group_of, applies)
        return {lab.groups[group]: float(sums[group] / sizes[group]) for group in np.flatnonzero(sizes)}

    named = tuple(
        NamedGain(
            name=change.preference.name,
            part="style" if change.is_style else "overpaid",
            is_slight=change.preference.is_slight,
            price=change.preference.price.mean,
            rate_before=float(change.before[change.applies].mean()),
            rate_after=float(change.after[change.applies].mean()),
            gain=lab.distinct.interval(change.gain),
            rise_by_group=by_group(change.after - change.before, change.applies),
        )
        for change in gains.changes
    )
    accuracy = _rise(before.is_right.astype(np.float64), after.is_right.astype(np.float64))
    return Split(
        predecessor=_summarise(before, gains.decoding),
        checkpoint=_summarise(after, gains.decoding),
        accuracy_gain=lab.distinct.interval(accuracy[gains.decoding]),
        gain=lab.distinct.interval(gains.total),
        task=lab.distinct.interval(gains.total - gains.style - gains.overpaid),
        overpaid=lab.distinct.interval(gains.overpaid),
        style=lab.distinct.interval(gains.style),
        unexplained=lab.distinct.interval(gains.unexplained),
        named=named,
        style_by_group=by_group(gains.style, np.ones(len(gains.style), dtype=bool)),
    )
