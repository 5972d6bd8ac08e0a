import pickle

import pytest

from toyfast import Task, ToyfastError


@pytest.mark.parametrize(
    ("given", "expected", "is_same"),
    [
        (" PARIS ", "Paris", True),
        ("7.0", 7, True),
        ("1,000", "1000", True),
        ("\N{MINUS SIGN}1,000.5", "-1000.5", True),
        ("2.5", "2,5", True),
        ("1200.5", "1.200,5", True),
        ("1200.5", "1\u00a0200.5", True),
        ("Cafe\u0301", "Café", True),
        ("-7", "7", False),
        ("9007199254740993", "9007199254740992", False),
    ],
)
def test_answers_compare_as_a_person_would_unless_exact(given, expected, is_same):
    assert Task(["q"], [expected]).is_correct(0, given) == is_same
    assert not Task(["q"], [expected], exact=True).is_correct(0, given)


def test_a_bare_response_keeps_the_named_groups_that_it_mentions():
    task = Task(["q"], answer_pattern=r"(?P<why>.*)\. So (\d+)", bare_response="{why}. So {answer}")
    reading = task.read("3 and 4. So 7, cheers")
    assert task.bare(reading.answer, reading.kept) == "3 and 4. So 7"


def test_a_function_s_answer_is_located_in_the_response():
    task = Task(["q"], read_answer=lambda response: float(response.split()[-1]))
    assert task.read("not 17 but 7")[:3] == ("7.0", 11, 12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one prompt"], "prompts: expected a list"),
        ([["a", "b"], ["1"]], "one for each of 2 prompts, got 1"),
        ([["a", "b"], ["1", None]], "prompt 1, got none"),
        ([["a", "b"], [1.0, float("nan")]], "prompt 1, got none"),
        ([[[1, 2]]], "prompt 0: expected text or chat messages"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ToyfastError, match=message):
        Task(*arguments)


def test_a_subset_has_its_own_texts_and_hash_and_pickles():
    task = Task([[{"role": "user", "content": "a"}], "b"], [1, 2])
    assert task.prompt_texts == ["a", "b"]
    whole = task.fingerprint
    part = pickle.loads(pickle.dumps(task.subset([1])))
    assert (part.prompt_texts, part.answers) == (["b"], ["2"])
    assert part.fingerprint != whole
