"""The benchmarks' models, as Hugging Face folders: public ones, and seeded random GPT-2s."""

from pathlib import Path

from bench.job import cached

PAD, BOS, SEP, EOS = range(4)
PUBLIC = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "minilm": "cross-encoder/ms-marco-MiniLM-L6-v2",
}


def public_model(name: str) -> Path:
    def download(path: Path) -> None:
        from huggingface_hub import snapshot_download

        patterns = ["*.json", "*.txt", "model.safetensors"]
        path.symlink_to(snapshot_download(PUBLIC[name], allow_patterns=patterns, ignore_patterns=["*/*"]))

    return cached(name, download)


def random_model(
    kind: str = "lm", width: int = 128, heads: int = 4, vocab: int = 96, context: int = 32
) -> Path:
    """A three-layer GPT-2 "lm" or "judge", or a BERT "encoder". The defaults are the toy shape."""

    def build(path: Path) -> None:
        import torch
        import transformers

        # Wide weights and biases that are not zero, so that agreeing on tokens means something.
        common = {"vocab_size": vocab, "num_labels": 1, "initializer_range": 0.1 * (128 / width) ** 0.5}
        common |= {"hidden_size": width, "num_hidden_layers": 3, "num_attention_heads": heads}
        common |= {"max_position_embeddings": context, "pad_token_id": PAD}
        torch.manual_seed(0)
        if kind == "encoder":
            config = transformers.BertConfig(intermediate_size=4 * width, **common)
            model = transformers.BertForSequenceClassification(config)
        else:
            config = transformers.GPT2Config(n_inner=4 * width, bos_token_id=BOS, eos_token_id=EOS, **common)
            classes = {
                "lm": transformers.GPT2LMHeadModel,
                "judge": transformers.GPT2ForSequenceClassification,
            }
            model = classes[kind](config)
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.data += 0.02 * torch.randn_like(parameter)
        model.save_pretrained(path)

    return cached(f"{kind}-{width}-{heads}-{vocab}-{context}", build)
