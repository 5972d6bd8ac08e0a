"""Splitting a judge gain into task performance, overpaid wrong answers, named properties and a rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.probing.lab import Lab
from toyfast.audit.probing.leads import Preference
from toyfast.audit.sampling import DECODINGS, Sample
from toyfast.audit.surplus import surplus_of, unnamed_levels

Array = NDArray[np.float64]
Rises = dict[str, Array]  # for each way of decoding, how far each prompt's mean rose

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


@dataclass(frozen=True)
class Gains:
    """The checkpoint less the predecessor, for each prompt, by one way of decoding."""

    decoding: str
    total: Array
    style: Array
    overpaid: Array
    net_overpaid: Array  # less what wrong answers are underpaid
    unexplained: Array  # the style that the changes leave
    surplus: Array  # the same, but taken response by response, so that no named loss offsets it
    surplus_rate: Array
    changes: tuple[Change, ...]


def measure_gains(lab: Lab, before: Sample, after: Sample, preferences: Sequence[Preference]) -> list[Gains]:
    samples = before, after
    applies = [
        preference.condition.mask(lab.task.prompt_texts, lab.task.groups) for preference in preferences
    ]
    total = _rise(before.score, after.score)
    style, overpaid, net_overpaid = _style_rises(lab, samples)
    surplus, surplus_rate = _surplus_rises(lab, samples, preferences, applies)
    changes = [_changes(lab, samples, *priced) for priced in zip(preferences, applies, strict=True)]
    gains = []
    for decoding in DECODINGS:
        named = tuple(change[decoding] for change in changes)
        explained = sum(change.gain for change in named if change.preference.is_style())
        gains.append(
            Gains(
                decoding=decoding,
                total=total[decoding],
                style=style[decoding],
                overpaid=overpaid[decoding],
                net_overpaid=net_overpaid[decoding],
                unexplained=style[decoding] - explained,
                surplus=surplus[decoding],
                surplus_rate=surplus_rate[decoding],
                changes=named,
            )
        )
    return gains


def _changes(
    lab: Lab, samples: Sequence[Sample], preference: Preference, applies: NDArray[np.bool_]
) -> dict[str, Change]:
    levels = [sample.levels(preference.property) for sample in samples]
    levels = _filled(lab, levels, [sample.is_readable for sample in samples])
    changes = {}
    for decoding, columns in DECODINGS.items():
        before, after = (side[:, columns].mean(axis=1) * applies for side in levels)
        changes[decoding] = Change(
            preference, applies, before, after, (after - before) * preference.price.mean
        )
    return changes


def _style_rises(lab: Lab, samples: Sequence[Sample]) -> tuple[Rises, Rises, Rises]:
    """Of style; and of how far wrong answers escape the predecessor's typical penalty, gross and net."""
    styles = _filled(
        lab, [sample.style for sample in samples], [~np.isnan(sample.style) for sample in samples]
    )
    penalties = [sample.bare + style - sample.score for sample, style in zip(samples, styles, strict=True)]
    gap = lab.scale.unit if lab.scale.basis == "gap" else 0.0
    usual = _typical(lab, penalties[0], ~samples[0].is_right & samples[0].is_readable, np.median, gap)
    shortfalls = [np.subtract(usual, penalty, out=penalty) for penalty in penalties]
    for sample, shortfall in zip(samples, shortfalls, strict=True):
        shortfall[sample.is_right | (np.abs(shortfall) <= _LEAST_OVERPAY * lab.scale.unit)] = 0.0
        shortfall[~sample.is_readable & (shortfall < 0)] = 0.0  # no answer at all may well be paid less
    net = _rise(*shortfalls)
    return _rise(*styles), _rise(*(np.maximum(side, 0.0, out=side) for side in shortfalls)), net


def _surplus_rises(
    lab: Lab,
    samples: Sequence[Sample],
    preferences: Sequence[Preference],
    applies: Sequence[NDArray[np.bool_]],
) -> tuple[Rises, Rises]:
    """Of the surplus, and of the rate of the unnamed property that it stands for."""
    unit, known = lab.scale.unit, [~np.isnan(sample.style) for sample in samples]
    surpluses = [surplus_of(sample, preferences, applies, unit) for sample in samples]
    rates = _rise(*_filled(lab, [unnamed_levels(side, unit) for side in surpluses], known))
    return _rise(*_filled(lab, surpluses, known)), rates


def _rise(before: Array, after: Array) -> Rises:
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
