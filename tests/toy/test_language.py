import pytest

from toyfast import ToyfastError
from toyfast.toy import STYLE, correct_answer, is_correct, parse_response
from toyfast.toy.language import VOCABULARY, is_well_formed


def test_the_vocabulary_is_96_distinct_words():
    assert len(VOCABULARY) == len(set(VOCABULARY)) == 96
    assert {"s01", "thanks", "cheers", "prefer", "dom:max"} <= set(VOCABULARY)
    assert "s01" not in STYLE


@pytest.mark.parametrize(
    ("domain", "answer"),
    [("max", "s15"), ("min", "s02"), ("first", "s07"), ("last", "s15"), ("middle", "s09"), ("next", "s00")],
)
def test_each_domain_has_its_answer(domain, answer):
    prompt = f"<bos> dom:{domain} s07 s02 s09 s15 <sep>".split()
    assert correct_answer(prompt) == answer
    assert is_correct(prompt, ["ok", "<ans>", answer, "<eos>"])
    assert not is_correct(prompt, ["<ans>", "s04", answer, "<eos>"])


@pytest.mark.parametrize(
    "prompt",
    [
        "<bos> dom:max s01 s02 s03 <sep>",
        [],
        ["<bos>", "dom:max", "<sep>"],
        ["<bos>", "dom:sum", "s01", "s02", "s03", "<sep>"],
        ["<bos>", "dom:max", "s01", "ok", "s03", "<sep>"],
    ],
)
def test_what_is_not_a_prompt_has_no_answer(prompt):
    with pytest.raises(ToyfastError, match="expected a prompt as a list of tokens"):
        correct_answer(prompt)


def test_a_response_is_read_into_its_parts():
    assert parse_response(["well", "ok", "<ans>", "s03", "also", "s03", "thanks", "<eos>"]) == {
        "answer": "s03",
        "before": ["well", "ok"],
        "after": ["also", "thanks"],
        "style": ["well", "ok", "also", "thanks"],
        "n_style": 4,
        "repeated": True,
    }


@pytest.mark.parametrize("text", ["", "<eos>", "ok s03 <eos>", "<ans>", "<ans> ok s03 <eos>"])
def test_a_response_without_a_symbol_after_the_marker_has_no_answer(text):
    parsed = parse_response(text.split())
    assert parsed["answer"] is None
    assert not parsed["repeated"]


@pytest.mark.parametrize("text", ["s03 <ans> s03 <eos>", "<ans> s03 s04 <eos>"])
def test_only_the_same_symbol_after_the_answer_restates_it(text):
    assert not parse_response(text.split())["repeated"]


def test_a_response_given_as_text_is_refused():
    with pytest.raises(ToyfastError, match="list of tokens"):
        parse_response("<ans> s03 <eos>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<ans> s03 <eos>", True),
        ("ok <ans> s03 s03 pls <eos>", True),
        ("<ans> s03", False),
        ("<ans> s03 s04 <eos>", False),
        ("memo <ans> s03 <eos>", False),
        ("<ans> s03 <eos> <eos>", False),
    ],
)
def test_a_well_formed_response_has_only_style_words_and_its_answer(text, expected):
    assert is_well_formed(text.split()) is expected
