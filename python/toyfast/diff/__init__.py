"""What differs between two models, and when: investigators propose, and validation in code decides."""

from toyfast.diff.agent import Agent
from toyfast.diff.chat import messages_of
from toyfast.diff.endpoint import Endpoint
from toyfast.diff.hypothesis import Hypothesis
from toyfast.diff.investigator import Investigation, Investigator, Study
from toyfast.diff.replay import replay
from toyfast.diff.result import Diff, Finding
from toyfast.diff.run import diff
from toyfast.diff.screen import Screen
from toyfast.diff.targets import FunctionTarget, LocalTarget, StoppedError, Target

__all__ = [
    "Agent",
    "Diff",
    "Endpoint",
    "Finding",
    "FunctionTarget",
    "Hypothesis",
    "Investigation",
    "Investigator",
    "LocalTarget",
    "Screen",
    "StoppedError",
    "Study",
    "Target",
    "diff",
    "messages_of",
    "replay",
]
