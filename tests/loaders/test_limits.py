"""What is past a stated limit is refused quickly, and what is within it opens in little memory."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import toyfast
from tests.loaders.huggingface import saved
from toyfast.config import LIMITS
from toyfast.engine.chat import MAX_TEMPLATE_CHARACTERS
from toyfast.engine.files import MAX_FILE_BYTES
from toyfast.weights import MAX_HEADER_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's resource limits")

# Chats with each folder under a cap on memory and on CPU time, and prints what came of it.
CAPPED = """
import resource, sys, toyfast
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for folder in sys.argv[1:]:
    try:
        toyfast.load_lm(folder, threads=1).generate([[{"role": "user", "content": "the cat"}]], 2).texts
        print("works")
    except toyfast.ToyfastError as error:
        print(error)
"""
SETTINGS = {
    "vocab_size": "vocab_size",
    "context": "max_position_embeddings",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "mlp_width": "intermediate_size",
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    saved.make("llama").save_pretrained(root / "sharded", max_shard_size="40KB")
    saved.write_tokenizer(root / "sharded", chat_template=saved.TEMPLATE)
    toyfast.load_lm(root / "sharded").save(root / "native")
    return root


@pytest.fixture
def copy(originals, tmp_path):
    """Makes a new copy of a folder each time."""
    return lambda name: shutil.copytree(originals / name, tmp_path / str(len(list(tmp_path.iterdir()))))


def outcomes(folders):
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("AddressSanitizer reserves more memory than the cap")
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *folders], env=one_thread, capture_output=True, text=True, check=True
    )
    return done.stdout.splitlines()


def test_a_dimension_past_its_limit_is_named(copy):
    folders, expected = [], []
    for field, setting in SETTINGS.items():
        for size in (LIMITS[field][1] + 1, 10**18, -1):
            theirs, ours = copy("sharded"), copy("native")
            saved.edit(theirs / "config.json", **{setting: size})
            model = json.loads((ours / "config.json").read_text())["model"]
            saved.edit(ours / "config.json", model=model | {field: size})
            folders += [theirs, ours]
            expected += [f"expected {setting} to be from 1", f"expected {field} to be a whole number from 1"]
    for outcome, message in zip(outcomes(folders), expected, strict=True):
        assert "config.json" in outcome and message in outcome


def test_a_text_file_past_the_limit_is_refused_unread(copy):
    names = ["config.json", "generation_config.json", "model.safetensors.index.json", "adapter_config.json"]
    names += ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
    files = [copy("sharded") / name for name in [*names, "chat_template.jinja"]]
    files += [copy("native") / name for name in ("config.json", "tokenizer.json")]
    for file in files:
        with file.open("ab") as stream:
            stream.truncate(2**30)  # a hole, which takes no room on disk
    for outcome, file in zip(outcomes([file.parent for file in files]), files, strict=True):
        assert outcome.startswith(f"{file}: expected at most {MAX_FILE_BYTES:,} bytes")


def test_a_weights_header_past_the_limit_is_refused_unread(copy):
    files = {size: copy("native") / "model.safetensors" for size in (MAX_HEADER_BYTES + 8, 2**63)}
    for size, file in files.items():
        with file.open("r+b") as stream:
            stream.write(size.to_bytes(8, "little"))
            stream.truncate(2**30)
    for outcome in outcomes([file.parent for file in files.values()]):
        assert f"header of at most {MAX_HEADER_BYTES:,} bytes" in outcome


def test_a_template_is_compiled_up_to_its_limit_and_refused_past_it(copy):
    step = "{% if tools %}{{ bos_token }}{% endif %}"
    within, past = copy("sharded"), copy("sharded")
    (within / "chat_template.jinja").write_text("cat" + step * (MAX_TEMPLATE_CHARACTERS // len(step) - 1))
    (past / "chat_template.jinja").write_text(step * 10**6)
    works, refused = outcomes([within, past])
    assert works == "works"
    assert f"expected at most {MAX_TEMPLATE_CHARACTERS:,}" in refused


def test_very_many_added_tokens_or_index_entries_open_within_the_caps(copy):
    tokens, index = copy("sharded"), copy("sharded")
    added = {str(1000 + number): {"content": f"<sound{number}>"} for number in range(60_000)}
    saved.edit(tokens / "tokenizer_config.json", added_tokens_decoder=added)
    file = index / "model.safetensors.index.json"
    places = json.loads(file.read_text())["weight_map"]
    saved.edit(file, weight_map=places | dict.fromkeys(map(str, range(200_000)), min(places.values())))
    assert outcomes([tokens, index]) == ["works", "works"]
