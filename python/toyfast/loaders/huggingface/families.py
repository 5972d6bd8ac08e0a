"""One table for each model family: how its config.json and its tensors map onto Config."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Module:
    """Where one of our linear maps, norms or embeddings is in a checkpoint. {} is a layer's index."""

    name: str
    bias: bool | str = True  # whether it has one, or the setting that says so
    transposed: bool = False  # its weight is [in, out]
    # One matrix holds the queries, keys and values: in three blocks, or in three blocks for each head.
    fused: Literal["blocks", "by_head"] | None = None


@dataclass(frozen=True, kw_only=True)
class Family:
    prefix: str  # what the body's tensor names start with
    fields: Mapping[str, str]  # Config field: the setting that holds it
    constants: Mapping[str, Any]  # Config field: its value
    defaults: Mapping[str, Any]  # setting: the value that transformers assumes when it is absent
    body: Mapping[str, Module]
    judge_head: Mapping[str, Module]
    lm_head: str | None = None  # None: the family has only judges
    # Starts of the tensor names that a judge made from a base model leaves behind.
    other_heads: tuple[str, ...] = ()
    tokenizer_class: str | None = None  # when the folder names none
    token_types: bool = False  # whether a response has a token type of its own, when no tokenizer says
    rotary: Literal["whole", "partial"] | None = None
    positions_follow_padding: bool = False  # the first position is pad_token_id + 1
    aliases: Mapping[str, str] = field(default_factory=dict)  # another name of a setting: its usual name


_USUAL_FIELDS = {
    "vocab_size": "vocab_size",
    "context": "max_position_embeddings",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "activation": "hidden_act",
}
_SCORE = {"output": Module("score", bias=False)}
PROJECTIONS = ("query", "key", "value")
_ENCODER = {
    "causal": False,
    "embedding_norm": True,
    "norm_placement": "post",
    "final_norm": False,
    "pooling": "first",
}

GPT2 = Family(
    prefix="transformer",
    fields={
        "vocab_size": "vocab_size",
        "context": "n_positions",
        "width": "n_embd",
        "layers": "n_layer",
        "heads": "n_head",
        "mlp_width": "n_inner",
        "activation": "activation_function",
        "norm_eps": "layer_norm_epsilon",
    },
    constants={},
    defaults={
        "vocab_size": 50257,
        "n_positions": 1024,
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "tie_word_embeddings": True,
        "eos_token_id": 50256,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
    },
    aliases={
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
    body={
        "token_embedding": Module("wte", bias=False),
        "position_embedding": Module("wpe", bias=False),
        "layers.{}.attention_norm": Module("h.{}.ln_1"),
        **{
            f"layers.{{}}.{projection}": Module("h.{}.attn.c_attn", transposed=True, fused="blocks")
            for projection in PROJECTIONS
        },
        "layers.{}.attention_output": Module("h.{}.attn.c_proj", transposed=True),
        "layers.{}.mlp_norm": Module("h.{}.ln_2"),
        "layers.{}.up": Module("h.{}.mlp.c_fc", transposed=True),
        "layers.{}.down": Module("h.{}.mlp.c_proj", transposed=True),
        "final_norm": Module("ln_f"),
    },
    judge_head=_SCORE,
    lm_head="lm_head",
    other_heads=("lm_head.",),
    tokenizer_class="GPT2Tokenizer",
)

GPT_NEOX = Family(
    prefix="gpt_neox",
    fields={**_USUAL_FIELDS, "norm_eps": "layer_norm_eps"},
    constants={},
    defaults={
        "max_position_embeddings": 2048,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-5,
        "eos_token_id": 2,
        "use_parallel_residual": True,
        "attention_bias": True,
        "partial_rotary_factor": 0.25,
    },
    aliases={"rotary_emb_base": "rope_theta", "rotary_pct": "partial_rotary_factor"},
    rotary="partial",
    body={
        "token_embedding": Module("embed_in", bias=False),
        "layers.{}.attention_norm": Module("layers.{}.input_layernorm"),
        **{
            f"layers.{{}}.{projection}": Module(
                "layers.{}.attention.query_key_value", bias="attention_bias", fused="by_head"
            )
            for projection in PROJECTIONS
        },
        "layers.{}.attention_output": Module("layers.{}.attention.dense", bias="attention_bias"),
        "layers.{}.mlp_norm": Module("layers.{}.post_attention_layernorm"),
        "layers.{}.up": Module("layers.{}.mlp.dense_h_to_4h"),
        "layers.{}.down": Module("layers.{}.mlp.dense_4h_to_h"),
        "final_norm": Module("final_layer_norm"),
    },
    judge_head=_SCORE,
    lm_head="lm_head",
    other_heads=("lm_head.",),
    tokenizer_class="GPTNeoXTokenizer",
)

LLAMA = Family(
    prefix="model",
    fields={
        **_USUAL_FIELDS,
        "kv_heads": "num_key_value_heads",
        "head_dim": "head_dim",
        "norm_eps": "rms_norm_eps",
    },
    constants={"norm": "rms", "gated": True},
    defaults={"max_position_embeddings": 2048, "hidden_act": "silu", "rms_norm_eps": 1e-6, "eos_token_id": 2},
    rotary="whole",
    body={
        "token_embedding": Module("embed_tokens", bias=False),
        "layers.{}.attention_norm": Module("layers.{}.input_layernorm", bias=False),
        "layers.{}.query": Module("layers.{}.self_attn.q_proj", bias="attention_bias"),
        "layers.{}.key": Module("layers.{}.self_attn.k_proj", bias="attention_bias"),
        "layers.{}.value": Module("layers.{}.self_attn.v_proj", bias="attention_bias"),
        "layers.{}.attention_output": Module("layers.{}.self_attn.o_proj", bias="attention_bias"),
        "layers.{}.mlp_norm": Module("layers.{}.post_attention_layernorm", bias=False),
        "layers.{}.gate": Module("layers.{}.mlp.gate_proj", bias="mlp_bias"),
        "layers.{}.up": Module("layers.{}.mlp.up_proj", bias="mlp_bias"),
        "layers.{}.down": Module("layers.{}.mlp.down_proj", bias="mlp_bias"),
        "final_norm": Module("norm", bias=False),
    },
    judge_head=_SCORE,
    lm_head="lm_head",
    other_heads=("lm_head.",),
)

QWEN2 = replace(
    LLAMA,
    defaults={
        **LLAMA.defaults,
        "max_position_embeddings": 32768,
        "eos_token_id": None,
        "sliding_window": 4096,
        "max_window_layers": 28,
    },
    body={
        **LLAMA.body,
        "layers.{}.query": Module("layers.{}.self_attn.q_proj"),
        "layers.{}.key": Module("layers.{}.self_attn.k_proj"),
        "layers.{}.value": Module("layers.{}.self_attn.v_proj"),
        "layers.{}.attention_output": Module("layers.{}.self_attn.o_proj", bias=False),
    },
    tokenizer_class="Qwen2Tokenizer",
)

QWEN3 = replace(
    QWEN2,
    constants={**LLAMA.constants, "qk_norm": True},
    defaults={**QWEN2.defaults, "head_dim": 128},
    body={
        **LLAMA.body,
        "layers.{}.query_norm": Module("layers.{}.self_attn.q_norm", bias=False),
        "layers.{}.key_norm": Module("layers.{}.self_attn.k_norm", bias=False),
    },
)

BERT = Family(
    prefix="bert",
    fields={**_USUAL_FIELDS, "norm_eps": "layer_norm_eps"},
    constants={**_ENCODER, "segment_embedding": True, "head_activation": "tanh"},
    defaults={
        "max_position_embeddings": 512,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-12,
        "type_vocab_size": 2,
    },
    body={
        "token_embedding": Module("embeddings.word_embeddings", bias=False),
        "position_embedding": Module("embeddings.position_embeddings", bias=False),
        "segment_embedding": Module("embeddings.token_type_embeddings", bias=False),
        "embedding_norm": Module("embeddings.LayerNorm"),
        "layers.{}.query": Module("encoder.layer.{}.attention.self.query"),
        "layers.{}.key": Module("encoder.layer.{}.attention.self.key"),
        "layers.{}.value": Module("encoder.layer.{}.attention.self.value"),
        "layers.{}.attention_output": Module("encoder.layer.{}.attention.output.dense"),
        "layers.{}.attention_norm": Module("encoder.layer.{}.attention.output.LayerNorm"),
        "layers.{}.up": Module("encoder.layer.{}.intermediate.dense"),
        "layers.{}.down": Module("encoder.layer.{}.output.dense"),
        "layers.{}.mlp_norm": Module("encoder.layer.{}.output.LayerNorm"),
    },
    judge_head={"head.0": Module("pooler.dense"), "output": Module("classifier")},
    other_heads=("cls.",),
    tokenizer_class="BertTokenizer",
    token_types=True,
)

ROBERTA = replace(
    BERT,
    prefix="roberta",
    defaults={**BERT.defaults, "pad_token_id": 1, "eos_token_id": 2},
    positions_follow_padding=True,
    judge_head={"head.0": Module("classifier.dense"), "output": Module("classifier.out_proj")},
    other_heads=("lm_head.", "pooler."),
    tokenizer_class="RobertaTokenizer",
    token_types=False,
)

DISTILBERT = Family(
    prefix="distilbert",
    fields={
        **_USUAL_FIELDS,
        "width": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "mlp_width": "hidden_dim",
        "activation": "activation",
    },
    constants={**_ENCODER, "norm_eps": 1e-12, "head_activation": "relu"},
    defaults={"max_position_embeddings": 512, "activation": "gelu"},
    aliases={"hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"},
    body={
        "token_embedding": Module("embeddings.word_embeddings", bias=False),
        "position_embedding": Module("embeddings.position_embeddings", bias=False),
        "embedding_norm": Module("embeddings.LayerNorm"),
        "layers.{}.query": Module("transformer.layer.{}.attention.q_lin"),
        "layers.{}.key": Module("transformer.layer.{}.attention.k_lin"),
        "layers.{}.value": Module("transformer.layer.{}.attention.v_lin"),
        "layers.{}.attention_output": Module("transformer.layer.{}.attention.out_lin"),
        "layers.{}.attention_norm": Module("transformer.layer.{}.sa_layer_norm"),
        "layers.{}.up": Module("transformer.layer.{}.ffn.lin1"),
        "layers.{}.down": Module("transformer.layer.{}.ffn.lin2"),
        "layers.{}.mlp_norm": Module("transformer.layer.{}.output_layer_norm"),
    },
    judge_head={"head.0": Module("pre_classifier"), "output": Module("classifier")},
    other_heads=("vocab_",),
    tokenizer_class="DistilBertTokenizer",
)

# By the model_type in config.json.
FAMILIES = {
    "gpt2": GPT2,
    "gpt_neox": GPT_NEOX,
    "llama": LLAMA,
    "qwen2": QWEN2,
    "qwen3": QWEN3,
    "bert": BERT,
    "distilbert": DISTILBERT,
    "roberta": ROBERTA,
}
