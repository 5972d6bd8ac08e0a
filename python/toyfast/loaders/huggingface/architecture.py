"""From config.json to a Config. A setting that changes the arithmetic is implemented or refused by name."""

from dataclasses import dataclass
from typing import Any

from toyfast.config import LIMITS, Config
from toyfast.engine.settings import Settings, optional, positive, required, unsupported
from toyfast.errors import InputError, UnsupportedError
from toyfast.loaders.huggingface.families import FAMILIES, Family
from toyfast.loaders.huggingface.rotary import Rotary, read_rotary

_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
    "tanh": "tanh",
}
_MUST_BE_OFF = (
    "quantization_config",
    "auto_map",
    "add_cross_attention",
    "pruned_heads",
    "per_layer_config",
    "rope_interleaved",
)
_LM_CLASSES = ("ForCausalLM", "LMHeadModel")
_JUDGE_CLASS = "ForSequenceClassification"


@dataclass(frozen=True)
class Architecture:
    family: Family
    settings: Settings  # config.json, over the family's defaults
    config: Config
    rotary: Rotary | None
    first_position: int  # the row of the checkpoint's position table that a row's first token gets


def read_family(saved: Settings) -> tuple[Family, Settings]:
    """The family that config.json names, and its settings with the defaults filled in."""
    model_type = required(saved, "model_type", str)
    if model_type not in FAMILIES:
        raise unsupported("model_type", model_type, f"one of {', '.join(FAMILIES)}")
    for name in _MUST_BE_OFF:
        if saved.get(name):
            raise unsupported(name, saved[name])
    family = FAMILIES[model_type]
    renamed = {usual: saved[alias] for alias, usual in family.aliases.items() if alias in saved}
    return family, {**family.defaults, **saved, **renamed}


def says_judge(family: Family, settings: Settings, has_score: bool) -> bool:
    """Whether the model is a judge, by its class if config.json names one and otherwise by its tensors."""
    name = str((optional(settings, "architectures", list) or [""])[0])
    if name.endswith(_JUDGE_CLASS):
        return True
    if family.lm_head is not None and name.endswith(_LM_CLASSES):
        return False
    is_bare_decoder = family.lm_head is not None and name.endswith("Model") and "Head" not in name
    if name and not is_bare_decoder:
        lm_class = "a causal language model, or " if family.lm_head else ""
        raise unsupported("architectures", name, f"{lm_class}a judge with a score head ({_JUDGE_CLASS})")
    return has_score or family.lm_head is None


def read_architecture(family: Family, settings: Settings, labels: int | None, tied: bool) -> Architecture:
    """`labels` is the number of a judge's outputs, and None for a language model."""
    fields: dict[str, Any] = {**_read_fields(family, settings), **family.constants}
    _refuse_other_attention(settings, fields)

    first_position = 0
    if family.positions_follow_padding:
        first_position = _whole(settings, "pad_token_id", 0, fields["context"] - 2) + 1
        fields["context"] -= first_position
    rotary = None
    if family.rotary is None:
        fields["position_rows"] = fields["context"]
    else:
        rotary = read_rotary(settings, fields["head_dim"], fields["context"], family.rotary == "partial")
        fields["rotary_dim"] = 2 * len(rotary.frequencies)
        if rotary.gain != 1:
            fields["attention_scale"] = rotary.gain**2 * fields["head_dim"] ** -0.5
    if switched(family, settings, "scale_attn_weights") is False:
        fields["attention_scale"] = 1.0
    if switched(family, settings, "use_parallel_residual"):
        fields["norm_placement"] = "parallel"

    if labels is None:
        fields |= {"outputs": fields["vocab_size"], "tied": tied}
    else:
        fields = {"pooling": "last", **fields, "outputs": labels}
        fields["head_widths"] = (fields["width"],) * (len(family.judge_head) - 1)
    return Architecture(family, settings, Config(**fields), rotary, first_position)


def switched(family: Family, settings: Settings, name: str) -> bool | None:
    """A switch that only some families have, and None for the others."""
    return required(settings, name, bool) if name in family.defaults else None


def _whole(settings: Settings, name: str, least: int, most: int) -> int:
    value = required(settings, name, int)
    if not least <= value <= most:
        raise InputError(f"expected {name} to be from {least} to {most:,}, got {value!r:.80}")
    return value


def _read_fields(family: Family, settings: Settings) -> dict[str, Any]:
    def size(field: str, default: int | None = None) -> int:
        name = family.fields.get(field, "")
        if default is not None and (not name or settings.get(name) is None):
            return default
        return _whole(settings, name, *LIMITS[field])

    fields: dict[str, Any] = {
        name: size(name) for name in ("vocab_size", "context", "width", "layers", "heads")
    }
    fields["kv_heads"] = size("kv_heads", fields["heads"])
    fields["head_dim"] = size("head_dim", max(fields["width"] // fields["heads"], 1))
    fields["mlp_width"] = size("mlp_width", 4 * fields["width"])
    if "norm_eps" in family.fields:
        name = family.fields["norm_eps"]
        fields["norm_eps"] = 0.0 if settings.get(name) == 0 else positive(settings, name)
    activation = required(settings, family.fields["activation"], str)
    if activation not in _ACTIVATIONS:
        raise unsupported(family.fields["activation"], activation, f"one of {', '.join(_ACTIVATIONS)}")
    return fields | {"activation": _ACTIVATIONS[activation]}


def _refuse_other_attention(settings: Settings, fields: Settings) -> None:
    causal = fields.get("causal", True)
    if causal and settings.get("is_causal") is False:
        raise unsupported("is_causal", False)
    for name in ("is_decoder", "is_causal"):
        if not causal and settings.get(name):
            raise unsupported(name, settings[name])
    if settings.get("position_embedding_type") not in (None, "absolute"):
        raise unsupported("position_embedding_type", settings["position_embedding_type"], "absolute")

    kinds = optional(settings, "layer_types", list) or []
    for kind in kinds:
        if kind not in ("full_attention", "sliding_attention"):
            raise unsupported("layer_types", kind, "full_attention")
    slides = "sliding_attention" in kinds
    if not kinds and settings.get("use_sliding_window"):
        slides = (optional(settings, "max_window_layers", int) or 0) < fields["layers"]
    window = optional(settings, "sliding_window", int) if slides else None
    if window is not None and window < fields["context"]:
        raise UnsupportedError(
            f"sliding_window = {window} is not supported; for rows of up to {window} tokens it changes "
            f"nothing, so you may set max_position_embeddings to {window}"
        )
