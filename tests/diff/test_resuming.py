import itertools
import json
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from tests.diff.models import PROMPTS, babble, shouts_at_digits
from tests.diff.server import Raw, ScriptedAuditor, served
from toyfast.diff import FunctionTarget, StoppedError, diff
from toyfast.errors import FileError


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_interrupted_run_ends_with_the_same_bytes_and_repeats_no_call(tmp_path):
    seeds, interrupt_at = [], [None]

    def model(prompt, seed):
        if len(seeds) == interrupt_at[0]:
            interrupt_at[0] = None
            raise KeyboardInterrupt
        seeds.append(seed)
        return shouts_at_digits(prompt, seed)

    diff(babble, model, tmp_path / "whole", PROMPTS, budget=400)
    whole, interrupt_at[0] = list(seeds), len(seeds) * 2 // 3
    seeds.clear()
    with pytest.raises(KeyboardInterrupt):
        diff(babble, model, tmp_path / "resumed", PROMPTS, budget=400)
    with (tmp_path / "resumed" / "calls.jsonl").open("a") as log:
        log.write('{"passing": true, "ans\0\0\n{"passing": true, "answers": {"half a li')
    diff(babble, model, tmp_path / "resumed", PROMPTS, budget=400)
    assert seeds == whole
    assert files(tmp_path / "resumed") == files(tmp_path / "whole")


def test_a_killed_process_loses_only_the_call_in_flight(server, tmp_path):
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in PROMPTS))
    auditor, halfway, killed = ScriptedAuditor(), threading.Event(), threading.Event()

    def stalls_once(body):
        if len(server.bodies("auditor")) == 20 and not killed.is_set():
            halfway.set()
            killed.wait()
        return auditor(body)

    server.models = {"a": lambda _: "quiet", "auditor": stalls_once}
    server.models["b"] = served(lambda prompt, _: "LOUD" if any(map(str.isdigit, prompt)) else "quiet")
    command = [sys.executable, "-m", "toyfast", "diff", f"a@{server.url}", f"b@{server.url}", "--json"]
    command += ["--auditor", f"auditor@{server.url}", "--no-screen", "--trajectories", "2"]
    command += ["--concurrency", "1", "--prompts", prompts, "--out", tmp_path / "out"]
    with subprocess.Popen(command) as process:
        reached = halfway.wait(120)
        process.kill()
    killed.set()
    assert reached
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert result["findings"][0]["behaviour"] == "is in capitals"
    assert len(server.bodies("a")) == len(server.bodies("b")) == result["models"][0]["responses"]
    classified = Counter(json.dumps(body) for body in server.bodies("auditor") if "tools" not in body)
    assert sum(classified.values()) == len(classified) + 1
    assert sum("tools" in body for body in server.bodies("auditor")) == 2 * 3


def test_ctrl_c_saves_the_calls_that_come_back_and_gives_up_on_those_that_hang(server, tmp_path):
    requests, both_waiting, interrupted = itertools.count(), threading.Barrier(3), threading.Event()

    def slow(_):
        number = next(requests)
        if number < 2:
            both_waiting.wait()
        (server.closing if number else interrupted).wait()
        return "just in time"

    server.models = {"a": slow, "b": slow}
    command = [sys.executable, "-m", "toyfast", "diff", f"a@{server.url}", f"b@{server.url}"]
    command += ["--concurrency", "1", "--out", tmp_path]
    # A shell starts its background jobs with Ctrl-C ignored, and children inherit that.
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            both_waiting.wait(120)
            process.send_signal(signal.SIGINT)
            interrupted.set()
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert "just in time" in (tmp_path / "calls.jsonl").read_text()


def test_the_error_of_a_callable_is_not_written_down(tmp_path):
    calls = itertools.count()

    def model(prompt):
        number = next(calls)
        if number == 70:
            raise KeyboardInterrupt
        if number == 3:
            raise OSError("no answer from ?key=hunter2")
        return "ok"

    with pytest.raises(KeyboardInterrupt):
        diff(model, shouts_at_digits, tmp_path, PROMPTS[:12], budget=200)
    log = (tmp_path / "calls.jsonl").read_text()
    assert ": false}" in log and "hunter2" not in log


def test_an_outage_is_not_remembered_as_failed_calls(server, tmp_path):
    answer, down = served(babble), [True]
    flaky = server.endpoint(
        "b", lambda body: Raw(503) if down and len(server.requests) > 30 else answer(body), retries=0
    )
    with pytest.raises(StoppedError, match="the same command resumes"):
        diff(babble, flaky, tmp_path, PROMPTS, budget=200)
    down.clear()
    assert diff(babble, flaky, tmp_path, PROMPTS, budget=200).models[1].failures == 0


def test_a_finished_runs_responses_are_reused_only_for_what_is_known_to_be_the_same(tmp_path):
    current, calls = [babble], []

    def model(prompt, seed):
        calls.append(prompt)
        return current[0](prompt, seed)

    assert not diff(babble, model, tmp_path, PROMPTS, budget=400).findings
    current[0] = shouts_at_digits
    assert diff(babble, model, tmp_path, PROMPTS, budget=400).findings

    diff(babble, FunctionTarget(model, name="v2"), tmp_path, PROMPTS, budget=400)
    calls.clear()
    assert diff(babble, FunctionTarget(model, name="v2"), tmp_path, PROMPTS, budget=400).findings
    assert not calls


@pytest.mark.parametrize("name", ["report.html", "calls.jsonl"])
def test_someone_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileError, match="choose a new or empty folder"):
        diff(babble, babble, tmp_path, PROMPTS)
    assert files(tmp_path) == {name: b"mine"}
