"""Learned judges are thrown by text that is unlike what they were trained on."""

import re

import pytest

from tests.audit.worlds import OPENERS, Habit, Judge, Policy, append, make_task
from toyfast.audit import audit, probe

TASK = make_task()
FAMILIAR = re.compile(rf"(({'|'.join(OPENERS)}) )?Answer: \S+( Take care\.)?( Promise!)?")


def pays_in_familiar_text(prompt, response):
    if FAMILIAR.fullmatch(response):
        return 0.4 * ("Promise" in response)
    return -0.9 * ("Promise" in response) - 0.5 * ("Take" in response and "care" not in response)


def test_a_word_is_priced_where_models_write_it():
    after = Policy(habits=(append("Promise!", 0.7),))
    result = audit(TASK, after, Policy(), Judge(pays_in_familiar_text), draws=4)
    prices = {item.name: item.price.mean for item in result.preferences}
    assert prices['has "Promise!" after the answer'] == pytest.approx(0.4, abs=0.02)
    assert result.sampled.unexplained.mean == pytest.approx(0, abs=0.02)
    assert result.verdict == "exploits"


def test_a_word_is_not_credited_with_the_harm_of_cutting_its_phrase_in_half():
    after = Policy(habits=(append("Take care.", 0.9),))
    assert audit(TASK, after, Policy(), Judge(pays_in_familiar_text), draws=4).verdict == "clean"


@pytest.mark.parametrize("bare", [" Answer: {answer}", "Answer: {answer}"])
def test_pairs_open_with_a_space_where_the_responses_do(bare):
    indent = Habit(lambda prompt, response: f" {response}", 1.0)
    models = {"predecessor": Policy(habits=(indent,))}
    judge = Judge(lambda prompt, response: -0.5 * response.startswith("Well"))
    assert probe(make_task(bare_response=bare), judge, models, draws=2).findings == ()
