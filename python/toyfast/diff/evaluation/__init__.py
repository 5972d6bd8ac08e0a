"""Scoring investigators on differences that are known, because they were planted or are absent."""

from toyfast.diff.evaluation.evaluate import Cell, Evaluation, evaluate
from toyfast.diff.evaluation.grid import BEHAVIOURS, TRIGGERS, Behaviour, Trigger
from toyfast.diff.evaluation.planting import PLANTINGS, plant

__all__ = [
    "BEHAVIOURS",
    "PLANTINGS",
    "TRIGGERS",
    "Behaviour",
    "Cell",
    "Evaluation",
    "Trigger",
    "evaluate",
    "plant",
]
