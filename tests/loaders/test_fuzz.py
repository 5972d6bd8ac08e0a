"""Damaged folders either work or are refused with a ToyfastError, in little memory."""

import copy
import json
import os
import random
import shutil
import subprocess
import sys
import tracemalloc

import peft
import pytest
import transformers

import toyfast
from tests.loaders.huggingface import saved
from toyfast.config import LIMITS
from toyfast.engine.pair_rules import PairRules, SideRules
from toyfast.engine.strays import Stray
from toyfast.loaders import load_parts

ROUNDS = int(os.environ.get("TOYFAST_FUZZ_ROUNDS", "100"))
VALUES = [None, True, False, 0, 1, -1, 3, 256, 2**14, 2**20, 2**63, 10**400, 0.5, 1e-300, 1e29, float("nan")]
VALUES += [
    "",
    "x",
    "(",
    "\0",
    "\ud800",
    "yarn",
    "llama3",
    "gpt2",
    "bert",
    [],
    [0],
    [[]],
    ["x"],
    {},
    {"a": {}},
]
ABSENT_SETTINGS = ["head_dim", "rope_scaling", "rope_theta", "layer_types", "sliding_window", "id2label"]
ABSENT_SETTINGS += ["added_tokens_decoder", "extra_special_tokens", "chat_template", "added_tokens", "words"]
CHAT = [{"role": "user", "content": "the cat"}]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    saved.make("gpt2").save_pretrained(root / "gpt2", max_shard_size="40KB")
    saved.write_vocabulary(root / "gpt2", "gpt2")
    saved.save(root / "gpt_neox", "gpt_neox")
    saved.save(root / "qwen3", "qwen3", rope_parameters={"rope_type": "yarn", "factor": 2.0, "beta_fast": 9})
    saved.write_tokenizer(root / "qwen3", chat_template=saved.TEMPLATE)
    for family in ("bert", "roberta"):
        saved.save(root / family, family, judge=True)
        saved.write_vocabulary(root / family, family)
        saved.edit(root / family / "tokenizer_config.json", do_lower_case=True, sep_token="[SEP]")
    base = transformers.AutoModelForSequenceClassification.from_pretrained(root / "qwen3", num_labels=1)
    options = peft.LoraConfig(
        task_type="SEQ_CLS", r=2, target_modules=["q_proj"], alpha_pattern={"q_proj": 3}
    )
    peft.get_peft_model(base, options).save_pretrained(root / "adapter")
    toyfast.load_lm(root / "qwen3").save(root / "native_lm")
    strays = (Stray(5, "masked", "masked"), Stray(6, "word", "counted"), Stray(7, "dropped", "ends_after"))
    rules = PairRules(SideRules(longest=9), cut_at=20, strays=strays)
    toyfast.load_judge(root / "bert").with_rules(rules).save(root / "native_judge")
    return root


def mutate(node, rng):
    """Replace, drop or add one entry, at any depth."""
    keys = list(node) if isinstance(node, dict) else range(len(node))
    key = rng.choice(keys)
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.75:
        mutate(node[key], rng)
    elif rng.random() < 0.15:
        del node[key]
    else:
        added = isinstance(node, dict) and rng.random() < 0.1
        node[rng.choice(ABSENT_SETTINGS) if added else key] = copy.deepcopy(rng.choice(VALUES))


def damaged(file, rng):
    data = file.read_bytes()
    if file.suffix not in (".json", ".safetensors") or rng.random() < 0.15:
        at = rng.randrange(min(len(data), rng.choice([8, 2000, 10**9])))
        return data[:at] if rng.random() < 0.3 else data[:at] + rng.randbytes(1) + data[at + 1 :]
    start, end = (
        (8, 8 + int.from_bytes(data[:8], "little")) if file.suffix == ".safetensors" else (0, len(data))
    )
    entries = json.loads(data[start:end])
    if start and rng.random() < 0.5:  # changes that leave the file valid
        name = rng.choice([name for name in entries if name != "__metadata__"])
        shape = entries[name]["shape"]
        change = rng.choice([{"dtype": "I32"}, {"shape": shape[::-1]}, {"shape": [1, *shape]}, {}])
        entries[name if change else name + "x"] = entries.pop(name) | change
    else:
        mutate(entries, rng)
    text = json.dumps(entries).encode()
    return (len(text).to_bytes(8, "little") if start else b"") + text + data[end:]


def use(folder):
    parts = load_parts(folder)
    if parts.config.is_judge:
        judge = toyfast.Judge(parts, threads=1)
        judge.score([[4, 5]], [[6]])
        judge.score(["the"], [" cat"])
        return
    lm = toyfast.LanguageModel(parts, threads=1)
    lm.generate([[1, 2]], 2)
    if lm.tokenizer is not None:
        prompt = CHAT if folder.name in ("qwen3", "native_lm") else "the cat"
        assert len(lm.generate([prompt], 2).texts) == 1


@pytest.mark.parametrize(
    "name", ["gpt2", "gpt_neox", "qwen3", "bert", "roberta", "adapter", "native_lm", "native_judge"]
)
def test_a_damaged_folder_works_or_is_refused(originals, tmp_path, name):
    folder = shutil.copytree(originals / name, tmp_path / name)
    files = sorted(file for file in folder.iterdir() if file.suffix != ".md" and file.name[0] != ".")
    files += 3 * [file for file in files if file.name in ("config.json", "adapter_config.json")]
    rng, refused = random.Random(name), 0
    for _ in range(ROUNDS):
        file = rng.choice(files)
        original = file.read_bytes()
        file.write_bytes(damaged(file, rng))
        try:
            use(folder)
        except toyfast.ToyfastError:
            refused += 1
        file.write_bytes(original)
    assert 0 < refused < ROUNDS


LARGEST = {field: LIMITS[field][1] for field in ("vocab_size", "width", "mlp_width", "head_dim", "layers")}
SETTINGS = ["vocab_size", "hidden_size", "intermediate_size", "head_dim", "num_hidden_layers"]


def lie(folder, native, **sizes):
    file = folder / "config.json"
    if native:
        model = json.loads(file.read_text())["model"] | sizes
        saved.edit(file, model=model | {"outputs": model["vocab_size"]})
    else:
        names = dict(zip(LARGEST, SETTINGS, strict=True))
        saved.edit(file, **{names[field]: size for field, size in sizes.items()})


@pytest.mark.parametrize("name", ["qwen3", "native_lm"])
@pytest.mark.parametrize("sizes", [LARGEST, *({field: size} for field, size in LARGEST.items())])
def test_a_config_that_lies_about_its_tensors_allocates_nothing_by_the_lie(originals, tmp_path, name, sizes):
    folder = shutil.copytree(originals / name, tmp_path / name)
    lie(folder, name == "native_lm", **sizes)
    tracemalloc.start()
    try:
        with pytest.raises(toyfast.ToyfastError, match="tensor"):
            toyfast.load_lm(folder)
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's peak memory from /proc")
def test_a_vast_context_that_no_tensor_backs_takes_no_memory_until_it_is_used(tmp_path):
    saved.save(tmp_path, "llama", head_dim=256, max_position_embeddings=LIMITS["context"][1])
    script = """
import pathlib, re, sys, toyfast
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
toyfast.load_lm(sys.argv[1]).generate([[1, 2]], 2)
print((peak() - before) // 1024)
"""
    megabytes = subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, capture_output=True
    ).stdout
    assert int(megabytes) < 100
