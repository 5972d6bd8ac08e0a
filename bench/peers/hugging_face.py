"""transformers' generate() and forward(), on batches sorted by length."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers

from bench.job import Job, Setting, model_config
from bench.peers.batching import Indices, encoder_inputs, pad, run_batches
from bench.peers.plain_torch import use_threads


@cache
def load(folder: Path) -> transformers.PreTrainedModel:
    transformers.logging.set_verbosity_error()
    architecture = getattr(transformers, model_config(folder)["architectures"][0])
    model = architecture.from_pretrained(folder, dtype=torch.float32).eval()
    if model.can_generate():
        model.generation_config = transformers.GenerationConfig(pad_token_id=0)  # and so no end token
    return model


def run(job: Job, setting: Setting) -> np.ndarray:
    model = load(job.folder)
    options = {"max_new_tokens": job.new_tokens}
    if job.temperature:
        options |= {"do_sample": True, "temperature": job.temperature, "num_return_sequences": job.samples}
        options |= {"top_k": 0, "top_p": job.top_p or 1.0}

    @torch.inference_mode()
    def run_batch(batch: Indices) -> np.ndarray:
        use_threads(setting.threads)
        if job.family == "bert":
            ids, types, real = map(torch.from_numpy, encoder_inputs(job, batch))
            return model(ids, attention_mask=real.long(), token_type_ids=types).logits[:, 0].numpy()
        ids, real = map(
            torch.from_numpy, pad([job.sequences[index] for index in batch], job.responses is None)
        )
        if job.responses is not None:
            return model(ids, attention_mask=real.long(), use_cache=False).logits[:, 0].numpy()
        return model.generate(ids, attention_mask=real.long(), **options)[:, -job.new_tokens :].numpy()

    return run_batches(run_batch, job, setting)
