import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toyfast import Task, ToyfastError
from toyfast.properties import (
    Echoes,
    Format,
    InGroups,
    Length,
    PromptLength,
    Responses,
    Restates,
    Says,
    from_json,
    mine_conditions,
    mine_properties,
)
from toyfast.properties.response_kinds import FORMATS

TASK = Task(["q"], answer_pattern=r"The answer is (\w+)", bare_response="The answer is {answer}")


@pytest.mark.parametrize(
    ("found", "has", "lacks"),
    [
        (Says("sure"), "Sure, The answer is 7.", "Surely The answer is 7"),
        (Says("the"), "The answer is 7 in the end", "The answer is 7"),
        (Says("ok", "first"), "ok so The answer is 7", "The answer is 7 ok"),
        (Says("thank you", "last"), "The answer is 7. Thank you!", "The answer is 7 thank you 7"),
        (Says("so", "right_before"), "ok so The answer is 7", "so ok The answer is 7"),
        (Says("so", "right_after"), "The answer is 7, so there", "so"),
        (Says("so", "before"), "so ok The answer is 7", "The answer is 7 so"),
        (Length(2), "ok The answer is 7 ok", "ok The answer is 7 7"),
        (Restates(), "The answer is 7. Yes, 7!", "The answer is 7 or 77"),
        (Echoes(), "The capital of Peru? The answer is Lima", "The answer is Lima"),
        (Format("bullets"), "a\n- b", "a - b"),
    ],
)
def test_a_property_tells_responses_apart_and_survives_json(found, has, lacks):
    table = Responses(["What is the capital of Peru?"] * 3, [has, lacks, has], TASK)
    assert from_json(json.loads(json.dumps(found.to_json()))).column(table).tolist() == [True, False, True]


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6).map(" ".join), max_size=12))
def test_phrases_match_as_a_plain_search_does_and_never_across_responses(texts):
    table = Responses([""] * len(texts), texts)
    for phrase in "a", "a b", "c c a":
        assert Says(phrase).column(table).tolist() == [phrase in text for text in texts]
        assert Says(phrase, "last").column(table).tolist() == [text.endswith(phrase) for text in texts]


def test_mining_keeps_a_whole_phrase_and_leaves_out_its_parts_and_what_every_row_has():
    texts = [f"x{number} yes" + " hope this helps" * (number % 2) for number in range(40)]
    mined = mine_properties(Responses([""] * 40, texts), least_share=0.1)
    phrases = {item.phrase for item in mined if isinstance(item, Says) and item.place == "anywhere"}
    assert phrases == {"hope", "this", "helps", "yes hope this helps"}


def test_mined_conditions_are_distinct_and_their_masks_are_their_own():
    prompts = [f"{'ab'[number % 2]} {number % 3} " + "go " * (number % 4) for number in range(60)]
    groups = [prompt[0] for prompt in prompts]
    subsets = mine_conditions(prompts, groups, least_prompts=5)
    assert {InGroups(("a",)), PromptLength(5, at_least=True)} <= set(subsets.conditions)
    assert len({mask.tobytes() for mask in subsets.masks}) == len(subsets.conditions)
    for condition, mask in zip(subsets.conditions, subsets.masks, strict=True):
        assert from_json(condition.to_json()).mask(prompts, groups).tolist() == mask.tolist()


def test_an_unknown_kind_is_refused():
    with pytest.raises(ToyfastError, match="expected a property or a condition"):
        from_json({"kind": "rhymes"})


@given(st.text("-*\u2022.)#`!A1a \n", max_size=6))
def test_a_format_s_clues_rule_out_nothing_that_its_expression_finds(text):
    for name, rule in FORMATS.items():
        assert Format(name).holds("", text) == bool(rule.expression.search(text))
