"""The investigator that needs no LLM."""

from toyfast.diff.screen.screen import Screen

__all__ = ["Screen"]
