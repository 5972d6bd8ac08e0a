"""Language models and judges over the compiled core."""

from toyfast.engine.judge import Judge
from toyfast.engine.language_model import Generation, LanguageModel
from toyfast.engine.live import as_tokenizer
from toyfast.engine.pair_rules import AddedTokens
from toyfast.engine.parts import ModelParts
from toyfast.engine.text import Tokenizer, WordList

__all__ = [
    "AddedTokens",
    "Generation",
    "Judge",
    "LanguageModel",
    "ModelParts",
    "Tokenizer",
    "WordList",
    "as_tokenizer",
]
