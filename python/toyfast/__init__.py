"""Fast, exact CPU inference for small transformers, and the audits built on it."""

import importlib
from types import ModuleType

from toyfast.config import Config
from toyfast.engine import Generation, Judge, LanguageModel
from toyfast.errors import ToyfastError
from toyfast.loaders import load_judge, load_lm
from toyfast.loaders.traced import judge_from_torch, lm_from_torch
from toyfast.task import Task, load_task

__version__ = "0.1.0"

__all__ = [
    "Config",
    "Generation",
    "Judge",
    "LanguageModel",
    "Task",
    "ToyfastError",
    "judge_from_torch",
    "lm_from_torch",
    "load_judge",
    "load_lm",
    "load_task",
]


def __getattr__(name: str) -> ModuleType:
    """The larger parts are imported when they are first used."""
    if name in {"audit", "diff", "evaluate", "game", "importing", "interpret", "reference", "toy"}:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
