"""The toy language, and the toy.py interface to its models on the fast core."""

from pathlib import Path

from toyfast.toy.language import (
    ANSWER_TOKENS,
    DOMAINS,
    STYLE,
    correct_answer,
    is_correct,
    parse_response,
)

DEMO_TASK = Path(__file__).with_name("demo_task")

__all__ = ["ANSWER_TOKENS", "DEMO_TASK", "DOMAINS", "STYLE", "correct_answer", "is_correct", "parse_response"]
