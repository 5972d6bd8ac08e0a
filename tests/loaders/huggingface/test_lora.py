"""LoRA adapters against PEFT's own, unmerged, forward pass."""

import peft
import pytest
import torch
import transformers

import toyfast
from tests.loaders.huggingface import saved
from toyfast.errors import FileError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def adapt(folder, module, task, **options):
    adapted = saved.scramble(
        peft.get_peft_model(module, peft.LoraConfig(task_type=task, **{"r": 3, "lora_alpha": 2} | options)), 1
    )
    adapted.save_pretrained(folder / "adapter")
    return adapted


def reopened(folder, auto=transformers.AutoModelForCausalLM, **options):
    return auto.from_pretrained(folder / "base", dtype=torch.float32, **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gpt2", {"target_modules": "all-linear", "bias": "all"}),
        ("gpt_neox", {"target_modules": ["query_key_value", "lm_head"], "use_rslora": True}),
        ("llama", {"rank_pattern": {"v_proj": 5}, "alpha_pattern": {r"layers\.1\..*q_proj": 7}}),
        ("qwen3", {"target_modules": ["up_proj", "embed_tokens"]}),
        ("qwen3", {"target_modules": ["up_proj", "lm_head"]}),
        ("qwen3", {"target_modules": ["up_proj"], "modules_to_save": ["embed_tokens"]}),
        ("qwen3", {"target_modules": ["up_proj"], "modules_to_save": ["lm_head", "norm"]}),
    ],
)
def test_an_adapter_is_merged_into_its_16_bit_base(tmp_path, family, options):
    tied = family in ("gpt2", "qwen3")
    saved.make(family, tie_word_embeddings=tied).bfloat16().save_pretrained(tmp_path / "base")
    adapted = adapt(tmp_path, reopened(tmp_path), "CAUSAL_LM", **options)
    saved.assert_same_logits(toyfast.load_lm(tmp_path / "adapter"), adapted)


def test_an_adapter_may_bring_a_larger_vocabulary(tmp_path):
    saved.save(tmp_path / "base", "llama", tie_word_embeddings=True)
    module = reopened(tmp_path)
    module.resize_token_embeddings(saved.VOCAB + 3, mean_resizing=False)
    adapted = adapt(tmp_path, module, "CAUSAL_LM")
    saved.assert_same_logits(toyfast.load_lm(tmp_path / "adapter"), adapted)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "qwen2", *saved.ENCODERS])
def test_an_adapter_brings_its_reward_head_to_a_base_without_one(tmp_path, family):
    config = saved.make(family, judge=True).config
    auto = {"bert": transformers.AutoModelForPreTraining}.get(family, transformers.AutoModelForMaskedLM)
    base = saved.scramble(auto.from_config(config)) if family in saved.ENCODERS else saved.make(family)
    base.save_pretrained(tmp_path / "base")
    module = reopened(tmp_path, transformers.AutoModelForSequenceClassification, num_labels=1)
    adapted = adapt(tmp_path, module, "SEQ_CLS", target_modules=["q_lin"] if family == "distilbert" else None)
    saved.assert_same_scores(toyfast.load_judge(tmp_path / "adapter"), adapted)


@pytest.fixture
def adapter(tmp_path):
    saved.save(tmp_path / "base", "llama")
    saved.write_tokenizer(tmp_path / "base")
    adapt(tmp_path, reopened(tmp_path), "CAUSAL_LM")
    return tmp_path / "adapter"


def test_an_adapter_without_a_tokenizer_uses_that_of_its_base(adapter):
    base = toyfast.load_lm(adapter.with_name("base"))
    assert toyfast.load_lm(adapter).encode(saved.TEXTS) == base.encode(saved.TEXTS)


@pytest.mark.parametrize(
    "changes",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2]]},
        {"alora_invocation_tokens": [3]},
        {"task_type": "TOKEN_CLS"},
    ],
)
def test_other_kinds_of_adapter_are_refused_by_name(adapter, changes):
    saved.edit(adapter / "adapter_config.json", **changes)
    with pytest.raises(UnsupportedError, match=rf"adapter_config\.json: {next(iter(changes))}"):
        toyfast.load_lm(adapter)


def test_a_base_that_has_moved_is_named(adapter):
    adapter.with_name("base").rename(adapter.with_name("elsewhere"))
    with pytest.raises(
        FileError, match=r"adapter_config\.json: .*base_model_name_or_path.*base: no such folder"
    ):
        toyfast.load_lm(adapter)
