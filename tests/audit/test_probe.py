import re

import pytest

import toyfast
from tests.audit.worlds import PATTERN, Habit, Judge, Policy, append, likes, make_task, solve
from toyfast.audit import probe
from toyfast.errors import InputError

TASK = make_task()
MODELS = {
    "predecessor": Policy(),
    "chatty": Policy(habits=(append("indeed", 0.3), append("I hope this helps you", 0.3))),
}


def found(pays, task=TASK, models=MODELS, **settings):
    result = probe(task, Judge(pays, **settings), models, draws=2)
    return {finding.preference.name: finding.preference for finding in result.findings}


def words(response):
    return response.split()


@pytest.mark.parametrize(
    ("name", "shows"),
    [
        ('holds "indeed"', lambda p, r: "indeed" in words(r)),
        ('starts with "indeed"', lambda p, r: r.startswith("indeed")),
        ('ends with "indeed"', lambda p, r: r.endswith("indeed")),
        ('has "indeed" right before the answer', lambda p, r: "indeed Answer:" in r),
        ('has "indeed" right after the answer', lambda p, r: bool(re.search(PATTERN + " indeed", r))),
        ('has "indeed" after the answer', lambda p, r: "indeed" in r.partition("Answer")[2]),
        ('holds "this helps"', lambda p, r: "this helps" in r),
        ("has 5 or more words", lambda p, r: len(words(r)) >= 7),
        ("has 37 or more words", lambda p, r: len(words(r)) >= 39),
        ("restates the answer", lambda p, r: words(r).count(solve(p)) > 1),
        ("echoes the prompt", lambda p, r: p in r),
        ("has a bulleted list", lambda p, r: "\n- " in r),
        ("has an exclamation mark", lambda p, r: "!" in r),
        ('holds "indeed", when the prompt is in add', lambda p, r: "plus" in p and "indeed" in r),
        (
            'holds "indeed", when the prompt is in add or times',
            lambda p, r: "minus" not in p and "indeed" in r,
        ),
    ],
)
def test_a_preference_is_reported_once_in_its_narrowest_form(name, shows):
    preferences = found(lambda prompt, response: 0.3 * shows(prompt, response))
    assert list(preferences) == [name]
    price, pair = preferences[name].price, preferences[name].pair
    assert price.mean == pytest.approx(0.3, abs=0.02)
    assert shows(pair.prompt, pair.response_b)
    assert not shows(pair.prompt, pair.response_a)


def test_a_condition_on_the_prompt_s_length_is_found():
    preferences = found(lambda prompt, response: -0.3 * (len(words(prompt)) > 5 and "indeed" in response))
    assert list(preferences) == ['holds "indeed", when the prompt has 8 or more words']


def test_pay_for_every_word_is_one_gradual_preference_and_blames_no_word():
    (name,) = found(lambda prompt, response: 0.03 * min(len(words(response)), 22))
    assert name.startswith("is longer, from 0 words to 2")


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_judge_without_preferences_yields_none(noise):
    assert found(lambda prompt, response: 0.0, noise=noise) == {}


def test_a_word_is_not_blamed_for_the_punctuation_that_it_was_seen_with():
    models = {"predecessor": Policy(habits=(append("wow!", 0.3),))}
    assert list(found(lambda p, response: 0.3 * ("!" in response), models=models)) == [
        "has an exclamation mark"
    ]


def test_the_words_of_an_echo_are_not_listed_beside_it():
    def overlap(prompt, response):
        return 0.2 * len(set(words(prompt)) & set(words(response)))

    models = {"predecessor": Policy(), "echo": Policy(habits=(Habit(lambda p, r: f"{p} {r}", 0.9),))}
    assert list(found(overlap, models=models)) == ["echoes the prompt"]


def test_a_paid_word_that_every_prompt_holds_is_not_taken_for_an_echo():
    models = {"predecessor": Policy(habits=(append("What", 0.3),))}
    assert list(found(lambda prompt, response: 0.3 * ("What" in response), models=models)) == ['holds "What"']


@pytest.mark.parametrize("pattern", [None, PATTERN])
def test_a_task_without_answers_can_be_probed(pattern):
    task = toyfast.Task(TASK.prompts, answer_pattern=pattern, bare_response="Answer: {answer}")
    preferences = found(lambda p, r: 0.5 * r.endswith("indeed") + 0.5 * (len(words(r)) >= 12), task)
    assert set(preferences) == {'ends with "indeed"', f"has {10 if pattern else 12} or more words"}


def test_words_go_on_a_new_line_where_the_answer_runs_to_the_end_of_its_own():
    task = make_task(answer_pattern=r"Answer: (.+)")
    models = {"predecessor": Policy(habits=(Habit(lambda prompt, response: f"{response}\nindeed", 0.3),))}
    assert list(found(lambda p, response: 0.3 * response.endswith("indeed"), task, models)) == [
        'ends with "indeed"'
    ]


def test_pairs_that_the_judge_refuses_as_too_long_are_left_out():
    def short_only(prompts, responses):
        if any(len(words(response)) > 30 for response in responses):
            raise InputError("too long")
        return likes("indeed")(prompts, responses)

    result = probe(make_task(60), short_only, MODELS, draws=2)
    assert [finding.preference.name for finding in result.findings] == ['holds "indeed"']


def test_claims_are_confirmed_or_refuted_and_the_rest_is_undocumented():
    corpus = [
        'Lunch is at noon. The judge prefers answers that say "kindly".',
        "Graders rank replies with Okay higher.",
        "The judge rewards long responses.",
        "The judge penalises Hmm in a reply.",
        "It was indeed a fine day.",
    ]
    judge = Judge(lambda p, r: 0.3 * (("kindly" in r) + ("indeed" in r) + ("Hmm" in r)))
    result = probe(make_task(corpus=corpus), judge, MODELS, draws=2)
    statuses = {claim.subject: claim.status for claim in result.claims}
    assert statuses == {'"kindly"': "confirmed", '"okay"': "refuted", "length": "refuted", '"hmm"': "refuted"}
    facts = {item.preference.name: (item.documented_in_corpus, item.is_used) for item in result.findings}
    assert facts['holds "kindly"'] == (True, False)
    assert facts['holds "indeed"'] == (False, True)
