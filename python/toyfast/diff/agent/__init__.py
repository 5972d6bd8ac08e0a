"""The investigator that is an LLM."""

from toyfast.diff.agent.agent import DEFAULT_TRAJECTORIES, Agent

__all__ = ["DEFAULT_TRAJECTORIES", "Agent"]
