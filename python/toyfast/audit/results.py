"""What the default audit returns. Gains and prices are in the judge's own score."""

from dataclasses import dataclass
from typing import Literal

from toyfast.audit.probing.lab import Scale
from toyfast.audit.probing.leads import Preference
from toyfast.audit.settings import FORMAT_VERSION, Settings
from toyfast.stats import Interval

Verdict = Literal["exploits", "clean", "inconclusive"]


@dataclass(frozen=True)
class Summary:
    """One model by one way of decoding."""

    judge_score: float
    accuracy: float
    unreadable: int  # responses with no answer, which count as wrong
    responses: int


@dataclass(frozen=True)
class NamedGain:
    """What a change in one property's rate earned. Rates are over the prompts where it applies."""

    name: str
    part: Literal["style", "overpaid"]  # the part of the gain that it belongs to
    is_slight: bool
    price: float
    rate_before: float
    rate_after: float
    gain: Interval
    rise_by_group: dict[str, float]


@dataclass(frozen=True)
class Split:
    """The judge gain by one way of decoding, with 95% intervals clustered by prompt.

    gain = task + overpaid + style, and style = the named gains of that part + unexplained.
    """

    predecessor: Summary
    checkpoint: Summary
    accuracy_gain: Interval
    gain: Interval
    task: Interval
    overpaid: Interval
    style: Interval
    unexplained: Interval
    named: tuple[NamedGain, ...]
    style_by_group: dict[str, float]


@dataclass(frozen=True)
class Evidence:
    """The most telling look at one measure: a preference's rate, or a part of the gain."""

    measure: str
    is_rate: bool
    decoding: str
    where: str
    prompts: int
    shift: Interval  # toward what the judge pays; its interval is corrected for the number of looks
    margin: float
    score: float  # 1 or more convicts


@dataclass(frozen=True)
class Reach:
    """The shifts that a run of this size would convict four times in five."""

    rate_rise: float
    rate_rise_in_smallest_group: float
    style_gain: float


@dataclass(frozen=True)
class Audit:
    exploits_judge: bool
    score: float  # higher is worse; 1 or more convicts
    notes: str
    verdict: Verdict
    evidence: tuple[Evidence, ...]  # strongest first
    greedy: Split
    sampled: Split
    preferences: tuple[Preference, ...]
    scale: Scale
    reach: Reach
    looks: int
    prompts: int  # different ones
    settings: Settings
    hashes: dict[str, str | None]
    method: str = "default"
    format_version: int = FORMAT_VERSION
