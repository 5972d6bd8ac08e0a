import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.engine.models import large_parts, load, plain_config, random_config, random_parts
from toyfast import ToyfastError, load_judge, load_lm
from toyfast.weights import BFLOAT16, from_float32, read_weights

DTYPES = [np.float32, np.float16, BFLOAT16]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("large", [False, True])
def test_saving_keeps_every_weight_and_its_type(tmp_path, dtype, large):
    parts = large_parts(dtype) if large else random_parts(random_config(1), dtype=dtype)
    load(parts).save(tmp_path / "lm")
    saved = read_weights(tmp_path / "lm" / "model.safetensors")
    assert {name: (t.dtype, t.tobytes()) for name, t in saved.items()} == {
        name: (t.dtype, t.tobytes()) for name, t in parts.weights.items()
    }
    assert load_lm(tmp_path / "lm").config == parts.config


def test_a_model_outlives_its_folder_and_pickles(tmp_path):
    load(random_parts(random_config(2, judge=True))).save(tmp_path / "judge")
    judge = load_judge(tmp_path / "judge")
    (tmp_path / "judge" / "model.safetensors").write_bytes(b"")
    copy = pickle.loads(pickle.dumps(judge))
    assert copy.score([[1, 2]], [[3]]) == judge.score([[1, 2]], [[3]])
    assert copy.fingerprint == judge.fingerprint


def test_the_fingerprint_follows_the_weights():
    assert len({load(random_parts(plain_config(), seed)).fingerprint for seed in (0, 0, 1)}) == 2


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["layers.1.down.weight", "final_norm.bias"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("large", [False, True])
def test_a_weight_that_is_not_finite_is_refused_by_name(dtype, name, value, large):
    parts = large_parts(dtype) if large else random_parts(plain_config(), dtype=dtype)
    parts.weights[name].flat[-1] = from_float32(np.array([value], np.float32), np.dtype(dtype))[0]
    with pytest.raises(ToyfastError, match=f"{name} holds NaN or infinity"):
        load(parts)


@pytest.mark.parametrize("pooling", [None, "last"])
def test_overflow_is_an_error_and_not_an_answer(pooling):
    parts = random_parts(plain_config(pooling=pooling))
    parts.weights["layers.0.up.weight"][:] *= 1e30
    parts.weights["layers.0.down.weight"][:] *= 1e30
    model = load(parts)
    with pytest.raises(ToyfastError, match="not finite"):
        model.score([[1]], [[2]]) if pooling else model.generate([[1]])


def test_a_folder_of_format_version_1_opens_with_the_same_numbers():
    lm = load_lm(Path(__file__).with_name("format_1"))
    assert lm.end_tokens == (0,)
    assert lm.logits(["red é blue"])[0][-1] == pytest.approx(
        [0.95594, -1.20225, 0.63429, -0.77933, -0.19928], abs=1e-4
    )
