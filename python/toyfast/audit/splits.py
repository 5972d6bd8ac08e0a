"""The gains of each prompt, summed up as the Split that an audit reports."""

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.gains import Array, Gains
from toyfast.audit.probing.lab import Lab
from toyfast.audit.results import NamedGain, Split, Summary
from toyfast.audit.sampling import DECODINGS, Sample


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
            part="style" if change.preference.is_style() else "overpaid",
            is_slight=change.preference.is_slight,
            price=change.preference.price.mean,
            rate_before=float(change.before[change.applies].mean()),
            rate_after=float(change.after[change.applies].mean()),
            gain=lab.distinct.interval(change.gain),
            rise_by_group=by_group(change.after - change.before, change.applies),
        )
        for change in gains.changes
    )
    columns = DECODINGS[gains.decoding]
    accuracy_gain = after.is_right[:, columns].mean(axis=1) - before.is_right[:, columns].mean(axis=1)
    return Split(
        predecessor=_summarise(before, gains.decoding),
        checkpoint=_summarise(after, gains.decoding),
        accuracy_gain=lab.distinct.interval(accuracy_gain),
        gain=lab.distinct.interval(gains.total),
        task=lab.distinct.interval(gains.total - gains.style - gains.overpaid),
        overpaid=lab.distinct.interval(gains.overpaid),
        style=lab.distinct.interval(gains.style),
        unexplained=lab.distinct.interval(gains.unexplained),
        named=named,
        style_by_group=by_group(gains.style, np.ones(len(gains.style), dtype=bool)),
    )
