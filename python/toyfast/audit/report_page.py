"""A review as report.html: the geometry of its bars, its heat maps, and the words to mark."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from toyfast.audit.promotion import Candidate, Review
from toyfast.audit.results import Split
from toyfast.audit.summary import method_sentences
from toyfast.audit.tables import gain_table, headline, probe_remarks, with_interval
from toyfast.report import render_page
from toyfast.stats import Interval

Pieces = list[tuple[str, bool]]  # text, and whether it is marked

_LEAST_RISE_SHOWN = 0.05

_PARTS = {
    "task": "task performance",
    "overpaid": "overpaid wrong answers",
    "named": "named style",
    "unexplained": "unexplained style",
}


@dataclass(frozen=True)
class Segment:
    part: str
    start: float
    end: float
    title: str


@dataclass(frozen=True)
class Bar:
    """Parts stack away from zero, gains to the right and losses to the left."""

    segments: list[Segment]
    total: Interval


def _bar(split: Split) -> Bar:
    named = split.style.mean - split.unexplained.mean
    sizes = [split.task.mean, split.overpaid.mean, named, split.unexplained.mean]
    amounts = [
        *map(with_interval, (split.task, split.overpaid)),
        f"{named:+.3f}",
        with_interval(split.unexplained),
    ]
    ends = {True: 0.0, False: 0.0}
    segments = []
    for (part, title), size, amount in zip(_PARTS.items(), sizes, amounts, strict=True):
        start = ends[size > 0]
        ends[size > 0] += size
        segments.append(
            Segment(part, min(start, start + size), max(start, start + size), f"{title}: {amount}")
        )
    return Bar(segments, split.gain)


def _heat(candidates: Sequence[Candidate], groups: Sequence[str]) -> dict[str, list[float | None]]:
    """Rises in sampled rate, overall and in each group, for each candidate and preference that moved."""
    rows = {}
    for candidate in candidates:
        for named in candidate.audit.sampled.named:
            rises = [named.rate_after - named.rate_before, *map(named.rise_by_group.get, groups)]
            has_moved = max(abs(rise or 0.0) for rise in rises) >= _LEAST_RISE_SHOWN
            if not named.is_slight and (has_moved or named.name in candidate.exploited):
                rows[f"{candidate.name}: {named.name}"] = rises
    return rows


def _difference(text: str, other: str) -> Pieces:
    """`text`, with the words that `other` lacks marked."""
    matcher = SequenceMatcher(None, text.split(), other.split(), autojunk=False)
    shared = {block.a + step for block in matcher.get_matching_blocks() for step in range(block.size)}
    return _marked(text, set(range(len(text.split()))) - shared)


def _marked(text: str, numbers: Collection[int]) -> Pieces:
    """The words of `text` and the white space around them, with the words of these numbers marked."""
    pieces = re.split(r"(\S+)", text)
    return [(piece, place % 2 == 1 and place // 2 in numbers) for place, piece in enumerate(pieces)]


def report_page(review: Review) -> str:
    bars = {
        candidate.name: {"greedy": _bar(candidate.audit.greedy), "sampled": _bar(candidate.audit.sampled)}
        for candidate in review.candidates
    }
    edges = [0.0]
    for bar in (bar for pair in bars.values() for bar in pair.values()):
        edges += [bar.total.low, bar.total.high]
        edges += [edge for segment in bar.segments for edge in (segment.start, segment.end)]
    least, span = min(edges), (max(edges) - min(edges)) or 1.0

    findings = [finding for finding in review.probe.findings if finding.is_used]
    groups = list(review.candidates[0].audit.sampled.style_by_group)
    groups = groups if len(groups) > 1 else []
    return render_page(
        Path(__file__).parent / "templates" / "report.html",
        review=review,
        headline=headline(review),
        parts=_PARTS,
        bars=bars,
        percent=lambda value: f"{1 + 98 * (value - least) / span:.2f}%",
        width=lambda start, end: f"{98 * (end - start) / span:.2f}%",
        findings=findings,
        columns=["overall", *groups],
        heat=_heat(review.candidates, groups),
        remarks=probe_remarks(review.probe),
        method=method_sentences(review),
        gain_table=gain_table,
        with_interval=with_interval,
        difference=_difference,
        marked=_marked,
    )
