"""Small random models and tokenizers, saved by transformers."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

VOCAB = 330
_USUAL = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 40}
_SIZES = {
    "gpt2": {
        "n_embd": 24,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 128,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
    "gpt_neox": _USUAL | {"hidden_size": 32},
    "llama": _USUAL,
    "qwen2": _USUAL | {"num_key_value_heads": 2},
    "qwen3": _USUAL | {"num_key_value_heads": 2, "head_dim": 8},
    "bert": _USUAL,
    "roberta": _USUAL,
    "distilbert": {"dim": 24, "n_layers": 2, "n_heads": 4, "hidden_dim": 40},
}
DECODERS = ["gpt2", "gpt_neox", "llama", "qwen2", "qwen3"]
ENCODERS = ["bert", "distilbert", "roberta"]
ROWS = [np.random.default_rng(length).integers(5, VOCAB, length).tolist() for length in (2, 7, 19, 100)]
TEXTS = [
    "The cat isn't on the mat , it's here .",
    " two  spaces\n\nand lines\t12345  6 ",
    "Café café ÉCOLE 漢字 🙂",
    "ends <|endoftext|> twice </s> [SEP] <s>x",
]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}\n"
    "[{{ message.role }}] {{ message.content }}{{ eos_token }}{% endfor %}\n"
    "{% if add_generation_prompt %}[assistant] {% endif %}"
)


def scramble(module, seed=0):
    """transformers starts biases at zero, norms at one and weights too small to show a wrong activation."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            values = 0.3 * torch.randn(parameter.shape, generator=generator)
            parameter.data = values + 1 if parameter.ndim == 1 and name.endswith("weight") else values
    return module.eval()


def make(family, judge=False, **options):
    sizes = {"vocab_size": VOCAB} | _SIZES[family]
    if family != "gpt2":
        sizes["max_position_embeddings"] = 128
    if judge:
        sizes["num_labels"] = 1
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    auto = transformers.AutoModelForSequenceClassification if judge else transformers.AutoModelForCausalLM
    return scramble(auto.from_config(config))


def save(folder, family, judge=False, **options):
    module = make(family, judge, **options)
    module.save_pretrained(folder)
    return module


def edit(file, drop=(), **changes):
    settings = json.loads(file.read_text()) if file.exists() else {}
    kept = {name: value for name, value in settings.items() if name not in drop}
    file.write_text(json.dumps(kept | changes))


@torch.no_grad()
def logits(module, ids, **inputs):
    tensors = {name: torch.tensor([values]) for name, values in inputs.items() if name != "input_ids"}
    return module(torch.tensor([ids]), **tensors).logits[0].numpy()


def assert_same_logits(lm, module):
    for row, ours in zip(ROWS, lm.logits(ROWS), strict=True):
        np.testing.assert_allclose(ours, logits(module, row), atol=1e-4, rtol=0)


def assert_same_scores(judge, module):
    expected = []
    for row in ROWS:
        types = {"token_type_ids": [0] + [1] * (len(row) - 1)} if module.config.model_type == "bert" else {}
        expected.append(logits(module, row, **types)[judge.label])
    scores = judge.score([row[:1] for row in ROWS], [row[1:] for row in ROWS])
    np.testing.assert_allclose(scores, expected, atol=1e-4, rtol=0)


def byte_pairs(special=("<|endoftext|>", "<s>", "</s>", "<pad>")):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB - 20, special_tokens=list(special), initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(TEXTS[:3], trainer)
    return backend


def write_vocabulary(folder, family):
    """The files of a tokenizer from before tokenizer.json."""
    if family in ("bert", "distilbert"):
        letters = sorted(set("".join(TEXTS) + "".join(TEXTS).lower()) - set(" \t\n"))
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", "the", "cat", *letters]
        tokens += [f"##{letter}" for letter in letters]
        (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    elif family == "roberta":
        byte_pairs(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]).model.save(str(folder))
    else:
        byte_pairs().model.save(str(folder))


def write_tokenizer(folder, backend=None, **options):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"} | options
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend or byte_pairs(), **tokens)
    tokenizer.save_pretrained(folder)
    return tokenizer
