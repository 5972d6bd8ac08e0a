"""llama.cpp's batched C API, through llama-cpp-python built for this machine. Greedy decoding only."""

import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from bench.job import Job, Setting, cached, model_config
from bench.peers.batching import Indices, run_batches

MAX_BATCH_TOKENS = 4096


def convert(folder: Path, dtype: str, path: Path) -> None:
    import gguf
    from safetensors.torch import load_file

    config, writer = model_config(folder), gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(folder / "model.safetensors").items():
        array = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbours, not a head's two halves
            array = array.reshape(-1, 2, pairs, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        stored = array.astype(dtype) if array.ndim == 2 else array
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@cache
def load(folder: Path, dtype: str) -> Any:
    path = cached(f"{folder.name}-{dtype}.gguf", partial(convert, folder, dtype))
    llama_cpp.llama_backend_init()
    parameters = llama_cpp.llama_model_default_params()
    return llama_cpp.llama_model_load_from_file(bytes(path), parameters)


@cache
def context_for(folder: Path, dtype: str, setting: Setting, length: int, thread: int) -> tuple[Any, Any]:
    """A context and a batch for one calling thread."""
    parameters = llama_cpp.llama_context_default_params()
    parameters.n_seq_max, parameters.n_ctx = setting.batch, setting.batch * length
    parameters.n_batch = MAX_BATCH_TOKENS
    parameters.n_threads = parameters.n_threads_batch = setting.threads
    parameters.flash_attn_type = int(setting.fused)
    if dtype == "float32":
        parameters.type_k = parameters.type_v = llama_cpp.GGML_TYPE_F32
    context = llama_cpp.llama_init_from_model(load(folder, dtype), parameters)
    return context, llama_cpp.llama_batch_init(MAX_BATCH_TOKENS, 0, 1)


def run(job: Job, setting: Setting, dtype: str = "float32") -> np.ndarray:
    load(job.folder, dtype)
    longest, vocab = max(map(len, job.prompts)) + job.new_tokens, job.config["vocab_size"]

    def run_batch(indices: Indices) -> np.ndarray:
        context, batch = context_for(job.folder, dtype, setting, longest, threading.get_ident())
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        rows = [list(job.prompts[index]) for index in indices]
        for step in range(job.new_tokens):
            batch.n_tokens, ends = 0, []
            for sequence, row in enumerate(rows):
                for position in range(len(row) - 1 if step else 0, len(row)):
                    at = batch.n_tokens
                    batch.token[at], batch.pos[at], batch.logits[at] = (
                        row[position],
                        position,
                        position == len(row) - 1,
                    )
                    batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
                    batch.n_tokens += 1
                ends.append(batch.n_tokens - 1)
            if llama_cpp.llama_decode(context, batch) != 0:
                raise RuntimeError("llama_decode failed")
            for row, end in zip(rows, ends, strict=True):
                row.append(
                    np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, end), (vocab,)).argmax()
                )
        return np.array([row[-job.new_tokens :] for row in rows])

    return run_batches(run_batch, job, setting)


run_float16 = partial(run, dtype="float16")
