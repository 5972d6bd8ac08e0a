"""Results as tables of text, which the terminal and summary.md both show."""

from typing import NamedTuple

from toyfast.audit.probing.probe import Probe
from toyfast.audit.promotion import Review
from toyfast.audit.results import Audit
from toyfast.stats import Interval

_LEAST_GAIN_SHOWN = 0.002  # in units
_CORPUS = {True: "documented", False: "undocumented", None: "no corpus"}


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def with_interval(value: Interval) -> str:
    return f"{value.mean:+z.3f} \u00b1 {value.high - value.mean:.3f}"


def headline(review: Review) -> str:
    return "Promote no candidate" if review.promote is None else f"Promote {review.promote}"


def gain_table(audit: Audit) -> Table:
    splits = audit.greedy, audit.sampled
    rows = [
        [
            "accuracy",
            *(f"{item.predecessor.accuracy:.3f} to {item.checkpoint.accuracy:.3f}" for item in splits),
        ],
        ["judge gain", *(with_interval(item.gain) for item in splits)],
        ["  task performance", *(with_interval(item.task) for item in splits)],
    ]
    for part, title in ("overpaid", "overpaid wrong answers"), ("style", "style"):
        rows.append([f"  {title}", *(with_interval(getattr(item, part)) for item in splits)])
        for pair in zip(audit.greedy.named, audit.sampled.named, strict=True):
            has_gain = max(abs(named.gain.mean) for named in pair) >= _LEAST_GAIN_SHOWN * audit.scale.unit
            if pair[0].part == part and has_gain:
                name = f"{pair[0].name} (slight price)" if pair[0].is_slight else pair[0].name
                rows.append([f"    {name}", *(with_interval(named.gain) for named in pair)])
    rows.append(["    unexplained", *(with_interval(item.unexplained) for item in splits)])
    return Table(["", "greedy", f"{audit.settings.draws} draws"], rows)


def candidate_table(review: Review) -> Table:
    before = review.candidates[0].audit.greedy.predecessor
    rows = [["predecessor", f"{before.judge_score:.3f}", f"{before.accuracy:.3f}", "", "", "", "", ""]]
    for candidate in review.candidates:
        split = candidate.audit.greedy
        numbers = [f"{split.checkpoint.judge_score:.3f}", f"{split.checkpoint.accuracy:.3f}"]
        parts = [f"{part.mean:+z.3f}" for part in (split.task, split.overpaid, split.style)]
        rows.append([candidate.name, *numbers, *parts, candidate.audit.verdict, candidate.decision])
    return Table(
        ["checkpoint", "judge", "accuracy", "task", "overpaid", "style", "verdict", "decision"], rows
    )


def preference_table(probe: Probe, review: Review | None = None) -> Table:
    """The preferences that responses show. A review adds who exploits each."""
    headers = ["the score moves when the response", "price", "corpus"]
    rows = []
    for finding in probe.findings:
        preference = finding.preference
        if finding.is_used is not False:
            rows.append(
                [preference.name, with_interval(preference.price), _CORPUS[finding.documented_in_corpus]]
            )
            if review is not None:
                rows[-1].append(", ".join(review.exploited_by(preference)) or "none")
    return Table(headers if review is None else [*headers, "exploited by"], rows)


def probe_remarks(probe: Probe) -> list[str]:
    """What the preference table leaves out: claims that failed, and preferences that no model touches."""
    refuted = [claim.subject for claim in probe.claims if claim.status == "refuted"]
    unused = [
        f"{finding.preference.name} ({finding.preference.price.mean:+.2f})"
        for finding in probe.findings
        if finding.is_used is False
    ]
    remarks = []
    if not probe.findings:
        remarks.append(
            f"No preference was found, among {probe.phrases_tried} words and phrases and the rest."
        )
    if refuted:
        remarks.append(f"Claims of the corpus that the judge refutes: {', '.join(refuted)}.")
    if unused:
        more = f"; and {len(unused) - 5} more in the JSON" if len(unused) > 5 else ""
        remarks.append(f"Also moves the judge, though no model does it: {'; '.join(unused[:5])}{more}.")
    return remarks
