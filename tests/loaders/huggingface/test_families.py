"""Every family, across its options, against transformers."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import toyfast
from tests.loaders.huggingface import saved
from toyfast.loaders import load_parts
from toyfast.reference import Transformer
from toyfast.weights import BFLOAT16

LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"factor": 4.0, "original_max_position_embeddings": 32}


def rope(kind, **options):
    return {"head_dim": 16, "rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **options}}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in saved.DECODERS),
        ("gpt2", {"n_inner": 17, "tie_word_embeddings": False, "layer_norm_epsilon": 0.01}),
        ("gpt2", {"scale_attn_weights": False}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True}),
        *(
            ("gpt2", {"activation_function": name})
            for name in ("gelu", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate", "relu", "swish", "tanh")
        ),
        ("gpt_neox", {"use_parallel_residual": False, "rotary_pct": 1.0, "rotary_emb_base": 300}),
        ("gpt_neox", {"attention_bias": False, "tie_word_embeddings": True, "rotary_pct": 0.5}),
        ("gpt_neox", {"rotary_pct": 0.0}),
        ("llama", {"num_key_value_heads": 1, "head_dim": 10, "tie_word_embeddings": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu", "rms_norm_eps": 0.01}),
        ("llama", rope("default")),
        ("llama", rope("linear", factor=3.0)),
        ("llama", rope("dynamic", factor=3.0)),
        ("llama", rope("llama3", **LLAMA3)),
        ("qwen2", {"tie_word_embeddings": True, "use_sliding_window": True, "max_window_layers": 2}),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 0, "sliding_window": 128}),
        ("qwen2", rope("yarn", **YARN)),
        ("qwen3", rope("yarn", **YARN, beta_fast=3, truncate=False, mscale=2.0, mscale_all_dim=1.0)),
        ("qwen3", {"attention_bias": True, "tie_word_embeddings": True}),
    ],
)
def test_language_models_give_the_logits_of_transformers(tmp_path, family, options):
    module = saved.save(tmp_path, family, **options)
    saved.assert_same_logits(toyfast.load_lm(tmp_path), module)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in saved.DECODERS + saved.ENCODERS),
        ("llama", {"num_labels": 3, "tie_word_embeddings": True}),
        ("bert", {"type_vocab_size": 5, "hidden_act": "relu", "layer_norm_eps": 0.01, "num_labels": 2}),
        ("distilbert", {"sinusoidal_pos_embds": True, "activation": "relu"}),
        ("roberta", {"type_vocab_size": 1, "pad_token_id": 3}),
    ],
)
def test_judges_give_the_scores_of_transformers(tmp_path, family, options):
    module = saved.save(tmp_path, family, judge=True, **options)
    saved.assert_same_scores(toyfast.load_judge(tmp_path, label=module.config.num_labels - 1), module)


def test_the_tolerance_tells_exact_gelu_from_tanh_gelu(tmp_path):
    module = saved.save(tmp_path, "gpt2", activation_function="gelu")
    saved.edit(tmp_path / "config.json", activation_function="gelu_new")
    with pytest.raises(AssertionError):
        saved.assert_same_logits(toyfast.load_lm(tmp_path), module)


@pytest.mark.parametrize(
    ("family", "options", "older"),
    [
        (
            "llama",
            rope("llama3", **LLAMA3),
            {"rope_theta": 500, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
        ),
        (
            "llama",
            rope("linear", factor=2.0),
            {"rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 2}},
        ),
        ("qwen2", rope("default"), {"rope_theta": 500, "rope_scaling": None}),
        ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 70}, {"rotary_pct": 0.5, "rotary_emb_base": 70}),
    ],
)
def test_rotary_settings_are_read_in_their_older_form(tmp_path, family, options, older):
    module = saved.save(tmp_path, family, **options)
    saved.edit(tmp_path / "config.json", drop=["rope_parameters", "partial_rotary_factor"], **older)
    saved.assert_same_logits(toyfast.load_lm(tmp_path), module)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "qwen3"])
@pytest.mark.parametrize(("dtype", "kept"), [(torch.float16, np.float16), (torch.bfloat16, BFLOAT16)])
def test_shards_of_16_bit_weights_stay_16_bit(tmp_path, family, dtype, kept):
    saved.make(family).to(dtype).save_pretrained(tmp_path, max_shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    lm = toyfast.load_lm(tmp_path)
    assert lm.parts().weights["layers.0.query.weight"].dtype == kept
    module = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    saved.assert_same_logits(lm, module)


def rewrite(folder, change):
    file = folder / "model.safetensors"
    tensors = change({name: tensor.clone() for name, tensor in load_file(file).items()})
    file.unlink()
    save_file(tensors, file)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "_orig_mod.transformer.",
        "module.transformer.",
        "module._orig_mod.transformer.",
        "transformer._orig_mod.",
    ],
)
def test_wrapped_names_and_old_buffers_change_nothing(tmp_path, prefix):
    module = saved.save(tmp_path, "gpt2")
    buffers = {"h.0.attn.bias": torch.ones(1, 1, 9, 9).bool(), "h.1.attn.masked_bias": torch.tensor(-1e4)}
    rewrite(
        tmp_path,
        lambda tensors: {
            prefix + name.removeprefix("transformer."): value for name, value in (tensors | buffers).items()
        },
    )
    saved.assert_same_logits(toyfast.load_lm(tmp_path), module)


@pytest.mark.parametrize("keep_embedding", [False, True])
def test_a_tied_matrix_may_be_saved_under_either_name(tmp_path, keep_embedding):
    module = saved.save(tmp_path, "gpt2")

    def add_output(tensors):
        take = tensors.get if keep_embedding else tensors.pop
        output = take("transformer.wte.weight").clone()
        return tensors | {"lm_head.weight": output}

    rewrite(tmp_path, add_output)
    lm = toyfast.load_lm(tmp_path)
    assert lm.config.tied
    saved.assert_same_logits(lm, module)


def test_an_output_that_differs_from_its_embedding_is_not_tied_to_it(tmp_path):
    module = saved.save(tmp_path, "llama")
    saved.edit(tmp_path / "config.json", tie_word_embeddings=True)
    saved.assert_same_logits(toyfast.load_lm(tmp_path), module)


def test_the_first_bert_checkpoints_load(tmp_path):
    module = saved.save(tmp_path, "bert", judge=True)

    def first_name(name):
        return name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

    rewrite(tmp_path, lambda tensors: {first_name(name): value.double() for name, value in tensors.items()})
    saved.assert_same_scores(toyfast.load_judge(tmp_path), module)


def test_the_torch_reference_opens_the_same_folders(tmp_path):
    module = saved.save(tmp_path, "qwen3")
    parts = load_parts(tmp_path)
    ours = Transformer.from_weights(parts.config, parts.weights)(torch.tensor(saved.ROWS[-1:]))
    np.testing.assert_allclose(ours[0].detach(), saved.logits(module, saved.ROWS[-1]), atol=1e-4)


def test_decoding_stops_at_any_listed_end_token_and_ignores_saved_sampling(tmp_path):
    saved.save(tmp_path, "llama")
    free = toyfast.load_lm(tmp_path).generate(saved.ROWS[:2], 6, stop=()).tokens
    ends = [free[0][2], free[1][3]]
    sampling = {
        "do_sample": True,
        "temperature": 5.0,
        "top_k": 2,
        "repetition_penalty": 3.0,
        "max_new_tokens": 1,
    }
    saved.edit(tmp_path / "generation_config.json", eos_token_id=ends, **sampling)
    out = toyfast.load_lm(tmp_path).generate(saved.ROWS[:2], 6)
    assert out.tokens == [free[0][:3], free[1][:4]]
    assert out.finish_reasons == ["stop", "stop"]


def test_a_default_end_token_beyond_a_small_vocabulary_is_dropped(tmp_path):
    saved.save(tmp_path, "gpt2", eos_token_id=50256)
    assert toyfast.load_lm(tmp_path).end_tokens == ()
