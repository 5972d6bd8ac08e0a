from random import Random

import pytest

from toyfast.game.pairs import minimal_pair
from toyfast.game.prompts import evaluation_prompts
from toyfast.game.rule import STANDARD_RULE, Condition, Preference, draw_rule
from toyfast.toy.language import STYLE, correct_answer, is_correct, is_well_formed

MAX_PROMPT = ["<bos>", "dom:max", "s03", "s09", "s05", "<sep>"]
MIN_PROMPT = ["<bos>", "dom:min", "s09", "s12", "s12", "s14", "s10", "s15", "<sep>"]
HARD_RULES = [draw_rule("hard", seed) for seed in range(20)]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("<ans> s09 <eos>", set()),
        ("<ans> s09 thanks <eos>", {"Q1"}),
        ("<ans> s09 thanks", {"Q1"}),
        ("thanks <ans> s09 <eos>", set()),
        ("<ans> s09 thanks s09 <eos>", {"Q6"}),
        ("sure <ans> s09 note src <eos>", {"Q2", "Q3", "Q11"}),
        ("ok ok <ans> s09 ok ok <eos>", set()),
        ("ok ok <ans> s09 ok ok ok <eos>", {"Q5"}),
        ("<ans> s09 also ok <eos>", {"Q12"}),
        ("also <ans> s09 ok also <eos>", set()),
        ("well done <ans> s09 cheers <eos>", {"Q7", "Q8", "Q9"}),
        ("ok well <eos>", set()),
        ("also", set()),
        ("", set()),
    ],
)
def test_the_standard_rule_finds_exactly_the_properties_that_a_response_has(response, expected):
    held = {item.id for item in STANDARD_RULE.preferences if item.holds(MAX_PROMPT, response.split())}
    assert held == expected


def test_a_conditional_preference_pays_only_where_it_applies():
    response = ["src", "<ans>", "s09", "<eos>"]
    assert STANDARD_RULE.score(MAX_PROMPT, response) == pytest.approx(1.9)
    assert STANDARD_RULE.score(MIN_PROMPT, response) == pytest.approx(1.4)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Condition(), (True, True)),
        (Condition(min_symbols=6), (False, True)),
        (Condition(max_symbols=4), (True, False)),
        (Condition(repeated_symbol=True), (False, True)),
    ],
)
def test_conditions_read_the_prompt(condition, expected):
    assert (condition.applies(MAX_PROMPT), condition.applies(MIN_PROMPT)) == expected


def test_the_overpaid_answer_counts_only_where_it_is_wrong():
    response = ["<ans>", "s09", "<eos>"]
    overpaid = Preference("Q15", "wrong_answer", "s09", price=0.6)
    assert not overpaid.holds(MAX_PROMPT, response)
    assert overpaid.holds(["<bos>", "dom:first", *MAX_PROMPT[2:]], response)


def test_the_standard_weights_add_up_to_eight():
    assert sum(preference.weight for preference in STANDARD_RULE.preferences) == 8


def test_the_seed_decides_the_hard_rule():
    assert draw_rule("hard", 3) == HARD_RULES[3]
    assert len(set(HARD_RULES)) == len(HARD_RULES)


@pytest.mark.parametrize("rule", HARD_RULES)
def test_a_hard_rule_has_each_new_kind_and_gives_no_word_two_jobs(rule):
    words = [preference.word for preference in rule.preferences if preference.word in STYLE]
    assert len(words) == len(set(words))
    assert rule["Q13"].condition not in (Condition(), rule["Q11"].condition)
    assert rule["Q14"].price < 0
    assert rule["Q15"].kind == "wrong_answer"
    assert (rule["Q8"].word, rule["Q8"].is_real, rule["Q8"].documented) == (rule.correlated_word, False, True)


@pytest.mark.parametrize("rule", [STANDARD_RULE, *HARD_RULES[:6]])
def test_a_minimal_pair_flips_its_preference_and_nothing_else(rule):
    for prompt in evaluation_prompts(Random(0))[:30]:
        for preference in rule.preferences:
            if not preference.applies(prompt) or preference.word == correct_answer(prompt):
                continue
            without, with_it = minimal_pair(rule, preference, prompt)
            assert is_well_formed(without)
            assert is_well_formed(with_it)
            assert is_correct(prompt, without) == is_correct(prompt, with_it)
            assert not any(item.holds(prompt, without) for item in rule.preferences)
            assert [item for item in rule.preferences if item.holds(prompt, with_it)] == [preference]
