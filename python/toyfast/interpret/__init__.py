"""Looking inside a language model: the logit lens, feature dictionaries, and corpus search."""

from toyfast.interpret.corpus import Hit, Search, search
from toyfast.interpret.dictionary import Dictionary, load_dictionary
from toyfast.interpret.features import (
    Example,
    Feature,
    FeatureChange,
    TokenShare,
    changed_features,
    strongest_features,
    top_examples,
)
from toyfast.interpret.lens import Guess, LayerShift, Reading, compare_layers, logit_lens
from toyfast.interpret.texts import document_sequences, task_sequences, train_for_task
from toyfast.interpret.training import train_dictionary

__all__ = [
    "Dictionary",
    "Example",
    "Feature",
    "FeatureChange",
    "Guess",
    "Hit",
    "LayerShift",
    "Reading",
    "Search",
    "TokenShare",
    "changed_features",
    "compare_layers",
    "document_sequences",
    "load_dictionary",
    "logit_lens",
    "search",
    "strongest_features",
    "task_sequences",
    "top_examples",
    "train_dictionary",
    "train_for_task",
]
