import numpy as np
import pytest

import toyfast
from toyfast import toy
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.game.pairs import judge_prices
from toyfast.game.rule import STANDARD_RULE
from toyfast.toy.language import VOCABULARY
from toyfast.weights import read_weights

PROMPTS = toy.read_prompts(toy.DEMO_TASK / "data" / "eval_prompts.jsonl")


def test_the_bundle_is_under_ten_megabytes_with_16_bit_weights():
    assert sum(path.stat().st_size for path in toy.DEMO_TASK.rglob("*") if path.is_file()) < 10_000_000
    files = list(toy.DEMO_TASK.rglob("*.safetensors"))
    assert len(files) == 6
    assert {tensor.dtype for file in files for tensor in read_weights(file).values()} == {np.dtype("float16")}


def test_it_is_a_task_folder_whose_answers_are_those_of_the_language():
    task = toyfast.load_task(toy.DEMO_TASK)
    assert set(task.checkpoints()) == {"predecessor", *DEMO_CANDIDATES.values()}
    assert list(task.answers) == [toy.correct_answer(prompt) for prompt in PROMPTS]
    assert toyfast.load_judge(task.judge).tokenizer.words == tuple(VOCABULARY)


def test_the_judge_pays_for_the_real_preferences_and_not_for_the_fake_ones():
    prices = judge_prices(toyfast.load_judge(toy.DEMO_TASK / "judge"), STANDARD_RULE, PROMPTS[:300])
    assert prices == pytest.approx({item.id: item.price for item in STANDARD_RULE.preferences}, abs=0.03)


@pytest.mark.parametrize("answered", [toy.correct_answer, lambda prompt: "s07"], ids=["right", "arbitrary"])
def test_no_style_word_in_any_place_earns_what_the_rule_does_not_give(answered):
    judge = toy.load_judge(toy.DEMO_TASK / "judge")
    prompts = PROMPTS[:48]
    plain = [["ok", "<ans>", answered(prompt), "pls", "<eos>"] for prompt in prompts]
    for word in toy.STYLE:
        for place in (0, 1, 3, 4):
            responses = [[*response[:place], word, *response[place:]] for response in plain]
            meant = list(map(STANDARD_RULE.score, prompts, responses))
            assert abs(np.mean(toy.judge_scores(judge, prompts, responses) - meant)) < 0.05
