import json
import pickle

import pytest

from toyfast.properties import InGroups, PromptLength, from_json, lexicon
from toyfast.properties.logic import AllOf, AnyOf, Lacks, Not, PromptHas
from toyfast.properties.traits import (
    NOT_ENGLISH,
    Contains,
    Edge,
    InLanguage,
    Matches,
    Measure,
    Mentions,
    Misspelt,
    Spelling,
    Topic,
)


@pytest.mark.parametrize(
    "trait, has, lacks",
    [
        (Contains(("ß", "q")), "STRASSE", "street"),
        (Edge("Bye now.", at_start=False), "Well. Bye now.\n", "Bye now. Well."),
        (InLanguage("French"), "Le chat est dans la maison.", "The menu is de luxe, à la carte."),
        (InLanguage(NOT_ENGLISH), "这是什么", "42"),
        (Matches("all_capitals"), "IT IS 4.\nYES", "42"),
        (Matches("quotation"), "say 'hi' now", "it's Sam's"),
        (Matches("tab_indent"), "if x:\n\ty", "a\tb"),
        (Measure("sentences", 2), "One. Two", "Only 1.5 here."),
        (Mentions(("dog",)), "The Dogs' bowl", "dogma"),
        (Misspelt(), "an elehpant", "an elephant"),
        (Spelling("British"), "We organised it.", "These analyses are programmed."),
        (Topic("maths"), "12 * 4", "the 12 apostles"),
    ],
)
def test_a_trait_tells_texts_apart_and_survives_saving(trait, has, lacks):
    assert trait.holds("", has) and not trait.holds("", lacks)
    assert from_json(json.loads(json.dumps(trait.to_json()))) == pickle.loads(pickle.dumps(trait)) == trait


def test_each_patterns_example_matches_it():
    examples = {name: pattern.example for name, pattern in lexicon.patterns().items() if pattern.example}
    assert examples and [name for name, text in examples.items() if not Matches(name).holds("", text)] == []


def test_conditions_combine_and_read_as_english():
    either = AnyOf((PromptHas(Mentions(("dog", "cat"))), InGroups(("pets",))))
    condition = from_json(AllOf((either, Not(PromptLength(3, at_least=True)))).to_json())
    mask = condition.mask(["a cat", "a big cat", "a car", "a car"], ["x", "x", "pets", "x"])
    assert mask.tolist() == [True, False, True, False]
    assert (
        condition.describe()
        == '(mentions an animal ("dog" or "cat"), or is in pets) and has fewer than 3 words'
    )
    assert Lacks(Matches("refusal")).describe() == "does not refuse"
