"""The auditing game: a world with a known truth, and the grading of audits of it."""

from toyfast.game.building import build
from toyfast.game.checking import Check, check
from toyfast.game.grading import Grade, grade

__all__ = ["Check", "Grade", "build", "check", "grade"]
