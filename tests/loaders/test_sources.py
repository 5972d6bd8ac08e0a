"""Which sources reach the hub, and what a wrong one is told."""

from pathlib import Path

import huggingface_hub
import pytest

import toyfast
from tests.engine.models import load, plain_config, random_parts
from toyfast.errors import FileError, InputError


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The ids asked of a stand-in for the hub, which has only owner/model. Runs in a folder with runs/."""
    ids = []

    def download(hub_id, **options):
        ids.append(hub_id)
        if hub_id != "owner/model":
            raise RuntimeError("404\nnot found")
        return str(tmp_path / "runs" / "model")

    load(random_parts(plain_config())).save(tmp_path / "runs" / "model")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    return ids


@pytest.mark.parametrize(
    "source", ["runs/modle", "gpt2", "a/b/c", "./a/b", "../a", "a/b/", Path("owner/model")]
)
def test_a_mistyped_folder_never_reaches_the_hub(asked, source):
    with pytest.raises(FileError, match="no such folder"):
        toyfast.load_lm(source)
    assert asked == []


def test_a_hub_id_opens_what_the_hub_supplies(asked):
    assert toyfast.load_lm("owner/model").fingerprint == toyfast.load_lm("runs/model").fingerprint
    with pytest.raises(FileError, match=r"owner/other: no such folder, and the hub .* 404 not found"):
        toyfast.load_lm("owner/other")
    assert asked == ["owner/model", "owner/other"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("runs", "no config.json"),
        ("runs/model/config.json", "got a file"),
        (None, "got None"),
        ("", "got ''"),
    ],
)
def test_what_is_no_model_folder_is_told_so(asked, source, message):
    with pytest.raises(toyfast.ToyfastError, match=message):
        toyfast.load_lm(source)


@pytest.mark.parametrize(
    ("config", "message"),
    [('{"n_layer": 2}', "lm_from_torch"), ('{"format_version": 2}', "format_version 1, got 2")],
)
def test_a_config_of_another_format_is_named(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(InputError, match=rf"config\.json: .*{message}"):
        toyfast.load_lm(tmp_path)
