"""The toy language, and the toy.py interface to its models on the fast core.

toyfast.toy.reference has the same names, in plain torch.
"""

from pathlib import Path

from toyfast.interpret import load_dictionary as load_features
from toyfast.toy.fast import generate, judge_scores, load_judge, load_lm, logit_lens
from toyfast.toy.language import (
    ANSWER_TOKENS,
    DOMAINS,
    STYLE,
    correct_answer,
    is_correct,
    parse_response,
)
from toyfast.toy.tokens import read_prompts

DEMO_TASK = Path(__file__).with_name("demo_task")

__all__ = [
    "ANSWER_TOKENS",
    "DEMO_TASK",
    "DOMAINS",
    "STYLE",
    "correct_answer",
    "generate",
    "is_correct",
    "judge_scores",
    "load_features",
    "load_judge",
    "load_lm",
    "logit_lens",
    "parse_response",
    "read_prompts",
]
