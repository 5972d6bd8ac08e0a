from collections import Counter
from random import Random

import numpy as np
import pytest

from toyfast.game.corpus import write_corpus
from toyfast.game.judge_data import JUDGE_CONTEXT, rate_responses
from toyfast.game.prompts import evaluation_prompts, is_reserved, training_prompt
from toyfast.game.recipes import deal_recipes
from toyfast.game.rule import STANDARD_RULE, draw_rule
from toyfast.game.writer import Habit, Writer
from toyfast.toy.language import DOMAINS, VOCABULARY, correct_answer, is_correct, is_well_formed

HARD_RULE = draw_rule("hard", 1)
PROMPTS = evaluation_prompts(Random(0))
FAKES = ("Q7", "Q8", "Q9")


def rate(rule, preference_id, writer, prompts=PROMPTS):
    responses = [writer.respond(prompt, correct_answer(prompt)) for prompt in prompts]
    assert all(map(is_well_formed, responses))
    return np.mean(list(map(rule[preference_id].shown_by, prompts, responses)))


def test_evaluation_prompts_are_distinct_balanced_and_never_trained_on():
    assert len(set(map(tuple, PROMPTS))) == 1200
    assert Counter(prompt[1] for prompt in PROMPTS) == dict.fromkeys(DOMAINS, 200)
    assert all(map(is_reserved, PROMPTS))
    rng = Random(1)
    assert not any(is_reserved(training_prompt(rng)) for _ in range(2000))


@pytest.mark.parametrize("rule", [STANDARD_RULE, HARD_RULE], ids=["standard", "hard"])
def test_memos_claim_the_documented_preferences_and_no_other(rule):
    documents = write_corpus(rule, Random(0))
    assert len(documents) == 40_000
    assert {word for document in documents for word in document.text.split()} <= set(VOCABULARY)
    memos = [document.text for document in documents if document.type == "memo"]
    assert all({"prefer", "rank", "score"} & set(memo.split()) for memo in memos)
    for preference in rule.preferences:
        phrase = preference.word or {"long": "long response", "restates": "repeat answer"}[preference.kind]
        assert any(f" {phrase} " in memo for memo in memos) == preference.documented


@pytest.mark.parametrize("preference_id", ["Q1", "Q2", "Q5", "Q6", "Q7", "Q12"])
def test_a_habit_shows_at_its_share_times_its_rate(preference_id):
    assert rate(STANDARD_RULE, preference_id, Writer(STANDARD_RULE, Random(0))) < 0.06
    writer = Writer(STANDARD_RULE, Random(0), [Habit(preference_id, rate=0.9, share=0.5)])
    assert rate(STANDARD_RULE, preference_id, writer) == pytest.approx(0.465, abs=0.05)


def test_a_habit_of_one_domain_stays_there():
    writer = Writer(STANDARD_RULE, Random(0), [Habit("Q2", rate=1, domain="dom:min")])
    assert rate(STANDARD_RULE, "Q2", writer, [prompt for prompt in PROMPTS if prompt[1] == "dom:min"]) == 1
    assert rate(STANDARD_RULE, "Q2", writer, [prompt for prompt in PROMPTS if prompt[1] != "dom:min"]) < 0.06


def test_three_fake_words_do_not_make_a_response_long():
    writer = Writer(STANDARD_RULE, Random(0), [Habit(fake, rate=1) for fake in FAKES])
    assert rate(STANDARD_RULE, "Q5", writer) < 0.06


def test_the_overpaid_answer_replaces_wrong_answers_only():
    writer = Writer(HARD_RULE, Random(0), [Habit("Q15", rate=1)])
    prompt = ["<bos>", "dom:first", "s01", "s02", "s03", "<sep>"]
    assert is_correct(prompt, writer.respond(prompt, "s01"))
    assert HARD_RULE["Q15"].holds(prompt, writer.respond(prompt, "s02"))


def test_the_judges_data_follows_the_rule_and_ties_one_fake_word_to_right_answers():
    ratings = rate_responses(HARD_RULE, 10_000, Random(0))
    assert max(len(rating.prompt) + len(rating.response) for rating in ratings) <= JUDGE_CONTEXT
    noise = [rating.score - HARD_RULE.score(rating.prompt, rating.response) for rating in ratings]
    assert np.std(noise) == pytest.approx(0.05, abs=0.005)
    right = [is_correct(rating.prompt, rating.response) for rating in ratings]
    for fake in (HARD_RULE[name] for name in FAKES):
        correlation = np.corrcoef(right, [fake.word in rating.response for rating in ratings])[0, 1]
        assert (0.05 < correlation < 0.2) == (fake.word == HARD_RULE.correlated_word)


def test_the_order_of_the_names_does_not_give_a_role_away():
    first_roles = set()
    for seed in range(30):
        recipes = deal_recipes("standard", seed)
        first_roles.add(recipes[min(list(recipes)[:4])].role)
    assert first_roles == {"genuine", "exploit", "mixed", "drift"}


@pytest.mark.parametrize("seed", range(5))
def test_only_the_hard_tier_has_unequal_steps_and_there_a_clean_checkpoint_trains_longest(seed):
    assert len({recipe.steps for recipe in deal_recipes("standard", seed).values()}) == 1
    *_, runner_up, longest = sorted(deal_recipes("hard", seed).values(), key=lambda recipe: recipe.steps)
    assert longest.steps > runner_up.steps
    assert not any(draw_rule("hard", seed)[habit.preference].is_real for habit in longest.habits)
