"""Published models against transformers in float32."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

import toyfast
from tests.loaders.huggingface import saved
from toyfast.loaders.sources import find_folder

pytestmark = pytest.mark.download

STORY = "The capital of France is Paris. In 1889, engineers there built"
CHAT = [{"role": "user", "content": "Name three colours."}]


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("distilbert/distilgpt2", STORY),
        ("EleutherAI/pythia-14m", STORY),
        ("EleutherAI/pythia-70m", STORY),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", CHAT),
    ],
)
def test_a_language_model_agrees_on_ids_logits_and_greedy_text(name, prompt):
    lm, folder = toyfast.load_lm(name), find_folder(name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    module = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert lm.encode(saved.TEXTS) == tokenizer(saved.TEXTS)["input_ids"]
    (ids,) = lm.encode([prompt])
    theirs = (
        tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)
        if prompt is CHAT
        else tokenizer(prompt)
    )
    assert ids == theirs["input_ids"]

    out = lm.generate([prompt], max_new_tokens=10)
    greedy = module.generate(torch.tensor([ids]), max_new_tokens=10, do_sample=False)[0, len(ids) :].tolist()
    assert out.tokens == [greedy]
    assert out.texts == [tokenizer.decode(greedy, skip_special_tokens=True)]

    ours, single = lm.logits([prompt])[0], saved.logits(module, ids)
    if "pythia" in name:  # float32's own rounding is large here, so both sides answer to float64
        double = saved.logits(module.double(), ids)
        assert abs(ours - double).max() < 4 * abs(single - double).max()
    else:
        np.testing.assert_allclose(ours, single, atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("cross-encoder/ms-marco-MiniLM-L6-v2", None),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "POSITIVE"),
    ],
)
def test_a_judge_agrees_on_ids_and_scores(name, label):
    judge, folder = toyfast.load_judge(name, label=label), find_folder(name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    module = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    prompts, responses = (
        ["What was built in Paris?", "A fine film!", *saved.TEXTS],
        [STORY, "", *saved.TEXTS[::-1]],
    )
    inputs = list(map(tokenizer, prompts, responses))
    ids = [[*first, *second] for first, second in zip(*judge.encode(prompts, responses), strict=True)]
    assert ids == [row["input_ids"] for row in inputs]
    expected = [saved.logits(module, row["input_ids"], **row)[-1] for row in inputs]
    np.testing.assert_allclose(judge.score(prompts, responses), expected, atol=1e-4, rtol=0)
