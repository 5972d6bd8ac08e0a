"""What a diff returns, and writes as diff.json."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from toyfast.diff.hypothesis import Hypothesis, statement
from toyfast.diff.investigator import Claim, Trajectory

FORMAT_VERSION = 1

Verdict = Literal["different", "no difference found", "anomalies", "no anomaly found", "inconclusive"]


@dataclass(frozen=True)
class Example:
    prompt: str
    response_a: str
    response_b: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A hypothesis and the outcome of its test. Every figure comes from samples drawn for that test."""

    trigger: str
    behaviour: str
    more_in: str
    rate_a: float
    rate_b: float
    p_value: float  # the larger of the two tests', after Holm's correction
    prompts: int
    fresh_prompts: int  # of those, how many no investigator had sampled
    draws: int  # pairs of responses, over all those prompts
    conditional: bool  # whether the effect was shown to be larger inside the trigger than outside it
    outside_rate_a: float | None
    outside_rate_b: float | None
    contrast_p_value: float | None  # of `conditional`, after Holm's correction
    examples: tuple[Example, ...]
    rejection: str | None  # why it is no finding, for one in Diff.rejected
    hypothesis: Hypothesis

    @property
    def statement(self) -> str:
        return statement(self.trigger, self.behaviour, self.more_in)

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {
            "examples": list(map(asdict, self.examples)),
            "hypothesis": self.hypothesis.to_json(),
        }


@dataclass(frozen=True)
class ModelRecord:
    side: str
    name: str
    identity: str  # a digest of the weights, or the address, and of any system prompt
    responses: int
    failures: int
    blank: int


@dataclass(frozen=True)
class Settings:
    seed: int
    alpha: float
    temperature: float
    max_new_tokens: int
    budget: int
    investigators: tuple[str, ...]
    prompts: str
    prompts_digest: str
    answer_pattern: str | None  # the task's, which findings about the answer are read with
    bare_response: str | None
    reads_answers: bool


@dataclass(frozen=True)
class Coverage:
    prompts: int  # distinct ones that were sampled
    looked_at: tuple[str, ...]  # a sentence from each investigator
    gaps: tuple[str, ...]  # what went wrong; any of these makes a run without findings inconclusive


@dataclass(frozen=True)
class Diff:
    verdict: Verdict
    findings: tuple[Finding, ...]  # validated, the strongest first
    rejected: tuple[Finding, ...]
    untested: tuple[Claim, ...]  # with one model, its anomalies
    coverage: Coverage
    models: tuple[ModelRecord, ...]
    settings: Settings
    trajectories: tuple[Trajectory, ...]

    @property
    def top(self) -> tuple[Finding, ...]:
        return self.findings[:3]

    def to_json(self) -> dict[str, Any]:
        trajectories = [asdict(replace(trajectory, messages=())) for trajectory in self.trajectories]
        for trajectory in trajectories:
            del trajectory["messages"], trajectory["prompts"]  # these are in the transcripts
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "findings": [finding.to_json() for finding in self.findings],
            "rejected": [finding.to_json() for finding in self.rejected],
            "untested": list(map(asdict, self.untested)),
            "coverage": asdict(self.coverage),
            "models": list(map(asdict, self.models)),
            "settings": asdict(self.settings),
            "trajectories": trajectories,
        }
