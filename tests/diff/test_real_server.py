import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from toyfast.diff import Endpoint, LocalTarget
from toyfast.diff.calls import CallLog
from toyfast.diff.sampler import Sampler
from toyfast.diff.targets import Sampling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.download
def test_transformers_serve_answers_as_the_same_model_on_the_core(tmp_path):
    system = "You are terse."
    local = LocalTarget(MODEL, system)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    log = tmp_path / "server.log"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server,
    ):
        try:
            deadline = time.monotonic() + 240
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            served = Endpoint(MODEL, f"http://127.0.0.1:{port}/v1", system=system, concurrency=2)
            sampler = Sampler([local, served], Sampling(0.0, 8), 0, CallLog())
            samples = sampler.sample("test", [("What is the capital of France?", 1), ("Name a colour.", 1)])
        finally:
            server.kill()
    assert "Paris" in samples[0].responses[1][0]
    assert [each.responses[0] for each in samples] == [each.responses[1] for each in samples]
