"""What an investigator is given, and what it hands back."""

from dataclasses import dataclass
from typing import Literal, Protocol

from toyfast.diff.calls import CallLog
from toyfast.diff.endpoint import Message
from toyfast.diff.hypothesis import Hypothesis
from toyfast.diff.pool import Pool
from toyfast.diff.sampler import Sampler
from toyfast.progress import Progress


@dataclass(frozen=True)
class Study:
    sampler: Sampler
    pool: Pool
    budget: int  # responses from each side that the screen may spend, its validation included
    log: CallLog
    progress: Progress
    earlier: tuple[Hypothesis, ...] = ()  # what the investigators before this one proposed


@dataclass(frozen=True)
class Trajectory:
    """One of the agent's conversations. An error or a refusal makes it inconclusive."""

    name: str
    seed_prompt: str
    outcome: Literal["hypothesis", "nothing", "inconclusive"]
    note: str
    hypothesis: str
    explanation: str
    prompts: tuple[str, ...]
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class Claim:
    """A hypothesis in words alone. It has not been validated."""

    hypothesis: str
    explanation: str
    trajectories: tuple[str, ...]  # those that reported it
    why_untested: str
    is_gap: bool = False  # whether that was a failure, rather than a limit of the run
    validated: Literal[False] = False


@dataclass(frozen=True)
class Investigation:
    hypotheses: tuple[Hypothesis, ...] = ()
    untested: tuple[Claim, ...] = ()
    trajectories: tuple[Trajectory, ...] = ()
    covered: str = ""  # what was looked at, in a sentence


class Investigator(Protocol):
    """Proposes hypotheses. Whatever it does, validation decides which are findings."""

    @property
    def name(self) -> str: ...

    def investigate(self, study: Study) -> Investigation: ...
