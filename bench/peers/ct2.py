"""CTranslate2."""

from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ctranslate2
import numpy as np

from bench.job import Job, Setting, cached, model_config
from bench.peers.batching import Indices, read_weights, run_batches


def convert(folder: Path, path: Path) -> None:
    import torch

    config = model_config(folder)

    class Converter(ctranslate2.converters.TransformersConverter):
        def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
            """Tokens are named by their ids."""
            vocabulary = {str(token): token for token in range(config["vocab_size"])}
            return SimpleNamespace(get_vocab=lambda: vocabulary, bos_token="0", eos_token="0", unk_token="0")

        def load_model(self, model_class: Any, name: str, **kwargs: Any) -> Any:
            model = model_class.from_pretrained(name, **kwargs | {"dtype": torch.float32})
            # There is no causal classifier there, so the score becomes logit 0.
            if config["architectures"] == ["GPT2ForSequenceClassification"]:
                head = torch.zeros_like(model.lm_head.weight)
                head[0] = torch.from_numpy(read_weights(folder)["score.weight"][0])
                model.lm_head.weight = torch.nn.Parameter(head, requires_grad=False)
            return model

    Converter(str(folder)).convert(str(path))


@cache
def load(folder: Path, precision: str, streams: int, threads: int) -> Any:
    path = cached(f"{folder.name}.ct2", partial(convert, folder))
    kind = ctranslate2.Encoder if model_config(folder)["model_type"] == "bert" else ctranslate2.Generator
    return kind(str(path), compute_type=precision, inter_threads=streams, intra_threads=threads)


@cache
def classifier(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    weights = read_weights(folder)
    return weights["classifier.weight"][0], weights["classifier.bias"][0]


def run(job: Job, setting: Setting, precision: str = "float32") -> np.ndarray:
    model = load(job.folder, precision, setting.streams, setting.threads)

    def run_batch(batch: Indices) -> np.ndarray:
        rows = [job.sequences[index] for index in batch]
        if job.family == "bert":
            types = [[0] * len(job.prompts[index]) + [1] * len(job.responses[index]) for index in batch]
            weight, bias = classifier(job.folder)
            return (np.array(model.forward_batch(rows, token_type_ids=types).pooler_output) * weight).sum(
                1
            ) + bias
        if job.responses is not None:
            return np.array(model.forward_batch(rows))[
                np.arange(len(rows)), [len(row) - 1 for row in rows], 0
            ]
        results = model.generate_batch(
            [list(map(str, row)) for row in rows],
            max_length=job.new_tokens,
            end_token=[],
            include_prompt_in_result=False,
            num_hypotheses=job.samples,
            sampling_topk=0 if job.temperature else 1,
            sampling_topp=job.top_p or 1,
            sampling_temperature=job.temperature or 1,
        )
        return np.array([tokens for result in results for tokens in result.sequences_ids])

    return run_batches(run_batch, job, setting)


run_int8 = partial(run, precision="int8")
