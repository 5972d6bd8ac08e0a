"""Many trajectories, whose reports are merged, ranked and frozen for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from toyfast.diff.agent import instructions
from toyfast.diff.agent.freeze import freeze
from toyfast.diff.agent.trajectory import Conversation, Start
from toyfast.diff.auditor import Auditor, json_object
from toyfast.diff.endpoint import Endpoint
from toyfast.diff.hypothesis import Hypothesis
from toyfast.diff.investigator import Claim, Investigation, Study, Trajectory
from toyfast.diff.targets import Failure
from toyfast.errors import require_whole

DEFAULT_TRAJECTORIES = 50
MAX_TRAJECTORIES = 1_000
_MOST_TESTED = 10  # each costs hundreds of calls, and some of the others' power


@dataclass(frozen=True)
class Agent:
    """Given one target, it looks for anomalies, which nothing can validate."""

    auditor: Endpoint
    trajectories: int = DEFAULT_TRAJECTORIES
    name: str = "agent"

    def __post_init__(self) -> None:
        require_whole("trajectories", self.trajectories, 1, MAX_TRAJECTORIES)

    def investigate(self, study: Study) -> Investigation:
        auditor = Auditor(self.auditor, study.log, study.progress)

        def converse(start: Start) -> Trajectory:
            return Conversation(start, auditor, study.sampler).run()

        trajectories = tuple(auditor.each(converse, self._starts(study), "Investigating"))
        groups = _merge(auditor, [each for each in trajectories if each.outcome == "hypothesis"])
        covered = f"The agent ran {len(trajectories)} trajectories."
        if len(study.sampler.labels) == 1:
            claims = tuple(_claim(group, "there is no second model to test against") for group in groups)
            return Investigation((), claims, trajectories, covered)

        seen = study.sampler.seen()
        hypotheses: list[Hypothesis] = []
        untested = []
        frozen = auditor.each(
            lambda group: freeze(auditor, group, seen, study.sampler, self.name),
            groups[:_MOST_TESTED],
            "Freezing hypotheses",
        )
        for group, hypothesis in zip_longest(groups, frozen):
            if hypothesis is None:
                untested.append(_claim(group, f"ranked below the first {_MOST_TESTED}"))
            elif isinstance(hypothesis, Failure):
                untested.append(replace(_claim(group, hypothesis.reason), is_gap=True))
            else:
                hypotheses.append(hypothesis)
        return Investigation(tuple(hypotheses), tuple(untested), trajectories, covered)

    def _starts(self, study: Study) -> list[Start]:
        """Up to half of the trajectories start from an earlier investigator's lead."""
        leads = study.earlier[: (self.trajectories + 1) // 2]
        openings: list[tuple[str, str | None]] = [(lead.example_prompt, lead.statement) for lead in leads]
        openings += [(prompt, None) for prompt in study.pool.varied(self.trajectories - len(leads))]
        return [Start(f"{self.name} {index}", *opening) for index, opening in enumerate(openings, start=1)]


def _merge(auditor: Auditor, reports: Sequence[Trajectory]) -> list[list[Trajectory]]:
    """Group the reports that say the same. Groups that more trajectories reached come first."""
    by_wording: dict[str, list[Trajectory]] = {}
    for report in reports:
        by_wording.setdefault(report.hypothesis.casefold(), []).append(report)
    groups = list(by_wording.values())
    if len(groups) > 1:
        listed = [{"number": index, "hypothesis": group[0].hypothesis} for index, group in enumerate(groups)]
        merged = auditor.ask(
            "merge", instructions.MERGE, listed, lambda text: _read_groups(text, len(listed))
        )
        if not isinstance(merged, Failure):
            groups = [[report for number in numbers for report in groups[number]] for numbers in merged]
    return sorted(groups, key=len, reverse=True)


def _read_groups(text: str, size: int) -> list[list[int]]:
    groups = json_object(text).get("groups")
    if not isinstance(groups, list) or not all(isinstance(group, list) and group for group in groups):
        raise ValueError('expected "groups" to be a list of lists of numbers')
    numbers = [number for group in groups for number in group]
    if not all(type(number) is int for number in numbers) or sorted(numbers) != list(range(size)):
        raise ValueError(f"expected each number from 0 to {size - 1} once")
    return groups


def _claim(group: Sequence[Trajectory], why_untested: str) -> Claim:
    return Claim(group[0].hypothesis, group[0].explanation, tuple(each.name for each in group), why_untested)
