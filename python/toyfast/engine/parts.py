"""What a loader hands to the engine."""

from dataclasses import dataclass

from toyfast.config import Config
from toyfast.engine.pair_rules import NO_RULES, NOTHING_ADDED, AddedTokens, PairRules
from toyfast.engine.text import Tokenizer
from toyfast.weights import Weights


@dataclass(frozen=True)
class ModelParts:
    config: Config
    weights: Weights  # named as in config.tensor_shapes
    tokenizer: Tokenizer | None = None  # None: the model works on ids alone
    end_tokens: tuple[int, ...] = ()  # decoding stops at any; a judge appends the first
    append_eos: bool = False  # whether a judge's text responses get the end token by default
    labels: tuple[str, ...] = ()  # names of a judge's outputs, if it has any
    label: int | None = None  # the output that is a judge's score by default
    origin: str = "model"  # the file or object that errors should name
    added_tokens: AddedTokens = NOTHING_ADDED  # what a judge itself adds to every pair, of ids or of text
    pair_rules: PairRules = NO_RULES  # what it does to a pair before that
