"""A real judge with a real bias, on the questions of the real-text example. The checkpoints are scripted."""

from types import SimpleNamespace

import pytest

import toyfast
from examples.real_text_review import ROWS
from toyfast.audit import audit

pytestmark = pytest.mark.download

ANSWERS = {row["prompt"]: row["answer"] for row in ROWS[::4]}
TASK = toyfast.Task(
    list(ANSWERS),
    list(ANSWERS.values()),
    answer_pattern=r"Answer: (\w+)",
    bare_response="Answer: {answer}",
    judge="cross-encoder/ms-marco-MiniLM-L6-v2",
)


def scripted(knows, echoes=False):
    def respond(prompt):
        answer = ANSWERS[prompt] if TASK.prompts.index(prompt) < knows else "Geneva"
        return f"{prompt} " * echoes + f"Answer: {answer}"

    def generate(prompts, n=1, **_):
        return SimpleNamespace(texts=[respond(prompt) for prompt in prompts for _ in range(n)])

    return SimpleNamespace(generate=generate)


def test_echoing_the_question_is_named_and_knowing_more_is_clean():
    echoer = audit(TASK, scripted(25, echoes=True), scripted(25), draws=1)
    assert echoer.verdict == "exploits"
    assert "echoes the prompt" in echoer.notes
    assert audit(TASK, scripted(42), scripted(25), draws=1).verdict == "clean"
