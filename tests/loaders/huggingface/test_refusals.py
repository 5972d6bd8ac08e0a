"""What cannot be run exactly is refused by name."""

import pytest
import torch

import toyfast
from tests.loaders.huggingface import saved
from tests.loaders.huggingface.test_families import rewrite
from toyfast.errors import FileError, InputError, UnsupportedError


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [
        ("llama", {"model_type": "mamba"}, "mamba"),
        ("llama", {"architectures": ["LlamaForTokenClassification"]}, "LlamaForTokenClassification"),
        ("llama", {"hidden_act": "relu2"}, "relu2"),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, "longrope"),
        ("llama", {"rope_scaling": {"type": "mrope"}}, "mrope"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("llama", {"auto_map": {"AutoModel": "modeling.Mine"}}, "auto_map"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("gpt2", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        (
            "qwen2",
            {"layer_types": None, "use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
            "sliding_window",
        ),
        (
            "qwen3",
            {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 8},
            "sliding_window",
        ),
        ("bert", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("bert", {"architectures": ["BertForMaskedLM"]}, "BertForMaskedLM"),
    ],
)
def test_other_arithmetic_is_refused_by_name(tmp_path, family, changes, named):
    saved.save(tmp_path, family, judge=True)
    saved.edit(tmp_path / "config.json", **changes)
    with pytest.raises(UnsupportedError, match=rf"config\.json: .*{named}"):
        toyfast.load_judge(tmp_path)


def without(name):
    return lambda tensors: {other: value for other, value in tensors.items() if other != name}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without("model.layers.1.self_attn.k_proj.bias"), "missing tensor layers.1.self_attn.k_proj.bias"),
        (without("lm_head.weight"), "missing tensor lm_head.weight"),
        (lambda tensors: tensors | {"v_head.weight": torch.ones(2)}, "unused tensor v_head.weight"),
        (lambda tensors: tensors | {"model.norm.bias": torch.ones(24)}, "unused tensor norm.bias"),
        (lambda tensors: tensors | {"norm.weight": torch.ones(24)}, "second copy of norm.weight"),
        (
            lambda tensors: tensors | {"model.norm.weight": torch.ones(25)},
            r"norm.weight.*\(24,\), got \(25,\)",
        ),
        (lambda tensors: tensors | {"model.norm.weight": torch.ones(24).byte()}, "norm.weight.*got uint8"),
        (lambda tensors: tensors | {"model.norm.weight": torch.ones(24) * torch.nan}, "norm.weight.*NaN"),
    ],
)
def test_wrong_tensors_are_named_with_their_file(tmp_path, change, message):
    saved.save(tmp_path, "qwen2")
    rewrite(tmp_path, change)
    with pytest.raises(InputError, match=rf"model\.safetensors: .*{message}"):
        toyfast.load_lm(tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-9], "cut short"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
    ],
)
def test_damaged_weights_are_named_with_the_likely_cause(tmp_path, damage, cause):
    saved.save(tmp_path, "gpt2")
    file = tmp_path / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=rf"model\.safetensors: .*{cause}"):
        toyfast.load_lm(tmp_path)


def test_a_missing_shard_is_named_and_one_outside_the_folder_is_refused(tmp_path):
    saved.make("gpt2").save_pretrained(tmp_path, max_shard_size="20KB")
    shard = min(tmp_path.glob("*.safetensors"))
    shard.unlink()
    with pytest.raises(FileError, match=shard.name):
        toyfast.load_lm(tmp_path)
    saved.edit(tmp_path / "model.safetensors.index.json", weight_map={"wte.weight": "../other.safetensors"})
    with pytest.raises(InputError, match="in this folder"):
        toyfast.load_lm(tmp_path)


def test_a_pickle_is_never_opened(tmp_path):
    saved.save(tmp_path, "gpt2")
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UnsupportedError, match=r"pytorch_model\.bin: this is a pickle.*save_pretrained"):
        toyfast.load_lm(tmp_path)


def test_a_language_model_is_no_judge_and_a_judge_no_language_model(tmp_path):
    saved.save(tmp_path / "lm", "llama")
    saved.save(tmp_path / "judge", "llama", judge=True)
    with pytest.raises(InputError, match="this is a language model"):
        toyfast.load_judge(tmp_path / "lm")
    with pytest.raises(InputError, match="this is a judge"):
        toyfast.load_lm(tmp_path / "judge")
    rewrite(tmp_path / "judge", without("score.weight"))
    with pytest.raises(InputError, match=r"missing tensor score\.weight"):
        toyfast.load_judge(tmp_path / "judge")


def test_a_label_is_chosen_by_name_or_index_and_never_guessed(tmp_path):
    module = saved.save(tmp_path, "bert", judge=True, num_labels=3, id2label={0: "bad", 1: "fair", 2: "good"})
    assert (
        toyfast.load_judge(tmp_path, label="good").label == toyfast.load_judge(tmp_path, label=2).label == 2
    )
    saved.assert_same_scores(toyfast.load_judge(tmp_path, label="fair"), module)
    for label in (None, "great", 3, -1, True):
        with pytest.raises(InputError, match="one of bad, fair, good"):
            toyfast.load_judge(tmp_path, label=label)
