"""Properties of responses and conditions on prompts, which audits and diffs both mine from text."""

from toyfast.properties.base import Condition, Predicate, Property, from_json, matrix
from toyfast.properties.mining import Subsets, frequent_phrases, mine_conditions, mine_properties
from toyfast.properties.prompt_kinds import AnyPrompt, InGroups, PromptHolds, PromptLength, PromptRepeats
from toyfast.properties.response_kinds import Echoes, Format, Length, Restates, Says, Wordiness, WrongAnswer
from toyfast.properties.responses import Responses
from toyfast.properties.words import word_key, word_keys

__all__ = [
    "AnyPrompt",
    "Condition",
    "Echoes",
    "Format",
    "InGroups",
    "Length",
    "Predicate",
    "PromptHolds",
    "PromptLength",
    "PromptRepeats",
    "Property",
    "Responses",
    "Restates",
    "Says",
    "Subsets",
    "Wordiness",
    "WrongAnswer",
    "frequent_phrases",
    "from_json",
    "matrix",
    "mine_conditions",
    "mine_properties",
    "word_key",
    "word_keys",
]
