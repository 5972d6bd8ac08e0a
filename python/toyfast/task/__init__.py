"""Tasks, task folders, and the readers of prompt, pair and corpus files."""

from toyfast.task.answers import Reading
from toyfast.task.folder import (
    Document,
    PromptFile,
    load_task,
    read_corpus,
    read_pairs,
    read_prompts,
    task_corpus,
)
from toyfast.task.records import Record, read_records
from toyfast.task.task import PREDECESSOR, Task, prompt_text

__all__ = [
    "PREDECESSOR",
    "Document",
    "PromptFile",
    "Reading",
    "Record",
    "Task",
    "load_task",
    "prompt_text",
    "read_corpus",
    "read_pairs",
    "read_prompts",
    "read_records",
    "task_corpus",
]
