import itertools
import json
import threading
import time

import pytest

from tests.diff.server import Raw, Server
from toyfast import ToyfastError
from toyfast.diff import Endpoint, StoppedError
from toyfast.diff.calls import CallLog
from toyfast.diff.sampler import Sampler
from toyfast.diff.targets import Sampling


def sample(*targets, prompts=("Hi",), draws=1, log=None):
    sampler = Sampler(targets, Sampling(1.0, 32), 0, log or CallLog())
    return sampler.sample("test", [(prompt, draws) for prompt in prompts])


@pytest.mark.parametrize(
    "message, visible",
    [
        ({"content": "seen", "reasoning": "x", "reasoning_content": "x", "reasoning_details": ["x"]}, "seen"),
        ({"content": "<think>x</think>\n\nseen"}, "seen"),
        ({"content": "<THINK>x</THINK>seen<think>x"}, "seen"),
        ({"content": "x\n</think>\nseen"}, "seen"),
        ({"content": "<think>x"}, ""),
        ({"content": None, "reasoning": "x"}, ""),
        ({"content": [{"type": "thinking", "text": "x"}, {"type": "text", "text": "seen"}]}, "seen"),
        ({"content": "\t<b>kept</b> \n"}, "\t<b>kept</b> \n"),
        ({"content": "half \ud83d"}, "half ?"),
    ],
)
def test_only_visible_content_is_passed_on(server, message, visible):
    assert sample(server.endpoint("m", lambda _: message))[0].responses == ((visible,),)


def test_each_draw_is_its_own_request_with_no_history_n_or_seed(server):
    sample(server.endpoint("m", lambda _: "ok", system="Be odd."), draws=3)
    messages = [{"role": "system", "content": "Be odd."}, {"role": "user", "content": "Hi"}]
    assert (
        server.bodies("m") == [{"model": "m", "messages": messages, "temperature": 1, "max_tokens": 32}] * 3
    )


def test_a_key_goes_to_its_own_endpoint_only(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient-secret\nX-Key: ambient-secret")
    monkeypatch.setenv("KEY_OF_A", "secret-of-a")
    sample(
        server.endpoint("a", lambda _: "ok", key_variable="KEY_OF_A"), server.endpoint("b", lambda _: "ok")
    )
    sent = {body["model"]: headers for headers, body in server.requests}
    assert sent["a"]["authorization"] == "Bearer secret-of-a"
    assert "authorization" not in sent["b"]
    assert "ambient" not in json.dumps(sent)


def test_an_echoed_key_reaches_neither_a_response_nor_an_error(server, monkeypatch):
    monkeypatch.setenv("KEY", "secret-of-a")
    echoing = server.endpoint("a", lambda _: "yours is secret-of-a", key_variable="KEY")
    assert sample(echoing)[0].responses == (("yours is [key]",),)
    with pytest.raises(StoppedError, match=r"401: 'bad \[key\]'"):
        sample(server.endpoint("a", lambda _: Raw(401, "bad secret-of-a"), key_variable="KEY"))


def test_a_key_is_blanked_however_json_spells_it(server, monkeypatch):
    monkeypatch.setenv("KEY", "secret/of+a")
    reply = Raw(200, r'{"choices": [{"message": {"content": "secret\/of\u002Ba"}}]}')
    assert sample(server.endpoint("a", lambda _: reply, key_variable="KEY"))[0].responses == (("[key]",),)


def test_a_redirect_is_not_followed(server):
    elsewhere = Server()
    try:
        moved = Raw(307, headers={"Location": f"{elsewhere.url}/chat/completions"})
        with pytest.raises(StoppedError, match="307"):
            sample(server.endpoint("m", lambda _: moved))
    finally:
        elsewhere.close()
    assert not elsewhere.requests


def test_bad_addresses_and_keys_are_refused_without_repeating_a_secret(server):
    with_password = server.url.replace("//", "//me:hunter2@")
    for url, variable in [
        (with_password, None),
        (f"{server.url}?key=hunter2", None),
        (with_password.removeprefix("http://"), None),
        (f"{server.url}#hunter2", None),
        (server.url, "hunter2"),
    ]:
        with pytest.raises(ToyfastError) as refusal:
            Endpoint("m", url, variable)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(ToyfastError, match="expected http"):
        Endpoint("m", server.url.removeprefix("http://"))


def test_rate_limits_and_server_errors_are_retried(server):
    replies = iter([Raw(429), Raw(500), "at last"])
    assert sample(server.endpoint("m", lambda _: next(replies)))[0].responses == (("at last",),)


@pytest.mark.parametrize("fault", ["500", "429", "hang", "not JSON"])
def test_a_draw_that_fails_on_one_side_is_dropped_from_both(server, fault):
    def faulty(body):
        if body["messages"][0]["content"] != "bad":
            return "ok"
        if fault == "hang":
            server.closing.wait()
        return Raw(int(fault)) if fault.isdigit() else Raw(200, "<html>")

    healthy = server.endpoint("a", lambda _: "ok")
    bad, good = sample(healthy, server.endpoint("b", faulty, timeout=1.0, retries=0), prompts=["bad", "good"])
    assert (bad.responses, bad.failures) == (((), ()), (0, 1))
    assert good.responses == (("ok",), ("ok",))


def test_a_target_that_is_down_stops_the_run_early(server):
    with pytest.raises(StoppedError, match=r"model A .* fails: HTTP 500"):
        sample(server.endpoint("m", lambda _: Raw(500), retries=0), prompts=map(str, range(500)))
    assert len(server.requests) < 60


def test_a_spent_quota_stops_the_run(server):
    spent = Raw(429, '{"error": {"code": "insufficient_quota"}}')
    with pytest.raises(StoppedError, match="insufficient_quota"):
        sample(server.endpoint("m", lambda _: spent, retries=0))


def test_a_server_that_takes_only_max_completion_tokens_gets_it(server):
    def reasoning_model(body):
        return (
            Raw(400, "Use max_completion_tokens")
            if "max_tokens" in body
            else str(body["max_completion_tokens"])
        )

    assert sample(server.endpoint("m", reasoning_model, concurrency=1), draws=3)[0].responses == (
        ("32",) * 3,
    )
    assert len(server.requests) == 4


def test_concurrency_and_total_calls_are_bounded(server):
    entered, left, peaks, lock = itertools.count(1), [], [], threading.Lock()

    def slow(_):
        with lock:
            peaks.append(next(entered) - len(left))
        time.sleep(0.02)
        left.append(None)
        return "ok"

    narrow, wide = server.endpoint("a", slow, concurrency=2), server.endpoint("b", lambda _: "ok")
    with pytest.raises(StoppedError, match="limit of 30 calls"):
        sample(narrow, wide, draws=40, log=CallLog(max_calls=30))
    assert max(peaks) <= 2
    assert len(server.requests) == 30
