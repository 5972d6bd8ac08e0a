"""Text, saving, number types and wrappers; what a conversion leaves alone; and bad arguments."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import toyfast
from tests.loaders.traced import judges
from tests.loaders.traced.language_models import VOCAB, Llama, NanoGpt, shaken
from tests.loaders.traced.oddities import Kit
from toyfast.errors import InputError, UnsupportedError

WORDS = ["<pad>", "<cls>", "<sep>", "<eos>", *(f"w{index}" for index in range(4, VOCAB))]
ROW = [9, 4, 22, 17, 5, 28, 11]


def test_a_saved_conversion_runs_on_text_without_torch(tmp_path):
    module = shaken(judges.Bert()).eval()
    toyfast.judge_from_torch(module, module.call, WORDS, "<eos>").save(tmp_path / "judge")
    script = (
        "import sys, toyfast; sys.modules['torch'] = None; "
        "print(toyfast.load_judge(sys.argv[1]).score(['w5 w9'], ['w7'])[0])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "judge"], capture_output=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(module.call([5, 9], [7, 3]), abs=1e-4)


def test_decoding_stops_at_the_end_word():
    module = shaken(Kit())
    first = int(module(torch.tensor([[5, 9]]))[0, -1].argmax())
    generation = toyfast.lm_from_torch(module, WORDS, WORDS[first]).generate(["w5 w9"])
    assert (generation.tokens, generation.finish_reasons) == ([[first]], ["stop"])


def test_the_module_and_torch_are_left_as_they_were():
    module = shaken(NanoGpt())
    module.h[1].eval()
    before = copy.deepcopy(module)
    state = torch.get_rng_state()
    toyfast.lm_from_torch(module)
    assert [part.training for part in module.modules()] == [part.training for part in before.modules()]
    assert all(map(torch.equal, module.parameters(), before.parameters()))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.is_grad_enabled() and torch.backends.mha.get_fastpath_enabled()


def test_weights_come_back_to_the_bit():
    module = shaken(NanoGpt())
    weights = toyfast.lm_from_torch(module).parts().weights
    assert np.array_equal(weights["layers.1.up.weight"], module.h[1].mlp[0].weight.detach())
    assert np.array_equal(weights["layers.0.key.weight"], module.h[0].c_attn.weight.detach()[16:32])


def test_a_large_matrix_comes_back_to_the_bit():
    module = Kit()
    module.up, module.down = torch.nn.Linear(16, 8200), torch.nn.Linear(8200, 16)
    weights = toyfast.lm_from_torch(module).parts().weights
    assert np.array_equal(weights["layers.0.up.weight"], module.up.weight.detach())
    assert np.array_equal(weights["layers.0.down.weight"], module.down.weight.detach())


def test_an_untrained_module_with_zero_projections_converts():
    module = Kit()
    for layer in (module.proj, module.down):
        torch.nn.init.zeros_(layer.weight)
    ours = toyfast.lm_from_torch(module).logits([ROW])[0]
    np.testing.assert_allclose(ours, module(torch.tensor([ROW]))[0].detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("style", "dtype"), [(NanoGpt, torch.bfloat16), (Llama, torch.float16), (Llama, torch.float64)]
)
def test_other_number_types_give_the_float32_result_of_the_same_weights(style, dtype):
    module = shaken(style()).to(dtype).eval()
    ours = toyfast.lm_from_torch(module).logits([ROW])[0][-1]
    result = module.float()(torch.tensor([ROW]))
    theirs = result.logits if style is Llama else result[0].detach()
    np.testing.assert_allclose(ours, theirs[0, -1], atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_module_converts():
    module = shaken(NanoGpt()).eval()

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, ids):
            return self.inner(ids)[0]

    ours = toyfast.lm_from_torch(torch.jit.trace(Logits(), torch.tensor([ROW]))).logits([ROW])[0][-1]
    np.testing.assert_allclose(ours, module(torch.tensor([ROW]))[0][0, 0].detach(), atol=1e-4)


@pytest.mark.parametrize("family", ["gptj", "opt", "persimmon"])
def test_transformers_own_code_converts(family):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=VOCAB, max_position_embeddings=20, rotary_dim=4, ffn_dim=24, **sizes
    )
    module = shaken(transformers.AutoModelForCausalLM.from_config(config)).eval()
    ours = toyfast.lm_from_torch(module, context=20).logits([ROW])[0]
    np.testing.assert_allclose(ours, module(torch.tensor([ROW])).logits[0].detach(), atol=1e-4)


def test_a_module_without_a_length_limit_gets_the_context_asked_for():
    module = shaken(Kit(embed=lambda kit, ids: kit.tokens(ids)))
    assert toyfast.lm_from_torch(module, context=100).config.context == 100


def test_one_of_several_labels_must_be_chosen():
    module = shaken(Kit(True, finish=lambda kit, x, ids: kit.up(x[:, -1])[:, :3]))
    with pytest.raises(InputError, match="label"):
        toyfast.judge_from_torch(module)
    ours = toyfast.judge_from_torch(module, label=2).score([ROW[:3]], [ROW[3:]])[0]
    assert ours == pytest.approx(module(torch.tensor([ROW]))[0, 2].item(), abs=1e-4)


def test_tokens_that_are_added_only_when_missing_are_never_doubled():
    module = shaken(Kit(True))

    def call(prompt, response):
        start, end = [1] * (prompt[0] != 1), [3] * (response[-1] != 3)
        return module(torch.tensor([start + prompt + response + end])).item()

    examples = [([1, 5, 6], [7, 3]), ([1, 8], [9, 4, 3])]
    with pytest.raises(UnsupportedError, match="pass examples"):
        toyfast.judge_from_torch(module, call, eos=3)
    with pytest.raises(UnsupportedError, match="pass it as eos"):
        toyfast.judge_from_torch(module, call, examples=[([1, 5, 6], [7]), ([1, 8], [9])])
    judge = toyfast.judge_from_torch(module, call, WORDS, "<eos>", examples=examples)
    ours = judge.score(["<cls> w5"] * 2, ["w7", "w7 <eos>"])
    np.testing.assert_allclose(ours, [call([1, 5], [7])] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"module": "model.pt"}, "expected a torch.nn.Module, got str"),
        ({"module": torch.nn.Linear(4, 4)}, "Linear: the module raised RuntimeError"),
        ({"eos": "<eos>"}, "eos: expected"),
        ({"tokenizer": WORDS, "eos": "</s>"}, "eos: expected"),
        ({"eos": VOCAB}, "end token"),
        ({"context": 0}, "context: expected"),
        ({"tokenizer": [*WORDS, "spare"]}, "30 words"),
        ({"call": lambda ids: "logits"}, "got str"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        toyfast.lm_from_torch(**{"module": shaken(Kit()), **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"call": WORDS}, "call: expected a function, got list"),
        ({"examples": [("w5 w6", "w7")]}, "examples: expected pairs"),
        ({"examples": [[5, 6, 7]]}, "examples: expected pairs"),
        ({"examples": None}, "examples: expected pairs"),
    ],
)
def test_bad_arguments_for_a_judge_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        toyfast.judge_from_torch(Kit(True), **arguments)
