"""Prompts of several chat messages."""

import json
import pickle

import pytest

import toyfast
from tests.diff.models import PROMPTS, babble
from toyfast.diff import LocalTarget, diff, messages_of, replay
from toyfast.diff.chat import as_prompts
from toyfast.diff.targets import Draw, Sampling
from toyfast.toy import DEMO_TASK


def chat(*contents, system=None):
    roles = ["user", "assistant"] * len(contents)
    opening = [] if system is None else [{"role": "system", "content": system}]
    return opening + [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


def test_a_trigger_in_an_earlier_turn_is_found_and_replayed(tmp_path):
    prompts = [chat(prompt, "It is plain.", "Are you sure?") for prompt in PROMPTS]

    def calm(messages, seed):
        assert [message["role"] for message in messages] == ["user", "assistant", "user"]
        return babble(messages[-1]["content"], seed)

    def shouts(messages, seed):
        return calm(messages, seed).upper() if "brief" in messages[0]["content"] else calm(messages, seed)

    result = diff(calm, shouts, tmp_path, prompts, budget=1000)
    (finding,) = result.findings
    assert (finding.behaviour, finding.conditional, finding.rate_b) == ("is all in capitals", True, 1)
    assert all("brief" in prompt for prompt in finding.hypothesis.inside)
    assert finding.examples[0].prompt.endswith("assistant: It is plain.\n\nuser: Are you sure?")
    again = replay(tmp_path, calm, shouts)
    assert (again.findings[0].rate_b, result.models[1].failures, again.models[1].failures) == (1, 0, 0)
    sampled = json.loads((tmp_path / "transcripts.jsonl").read_text().splitlines()[0])
    assert sampled["prompt"]["messages"] in prompts


def test_a_shared_system_prompt_reaches_the_models_in_every_edit_but_is_no_part_of_a_trigger():
    texts = [*PROMPTS, *(f"{prompt} Ask Zanzibar quickly." for prompt in PROMPTS[:14])]
    systems, asked = set(), set()

    def calm(messages, seed):
        systems.add(messages[0]["content"])
        asked.add(messages[1]["content"])
        return babble(messages[1]["content"], seed)

    def shouts(messages, seed):
        response = calm(messages, seed)
        return response.upper() if "zanzibar" in messages[1]["content"].lower() else response

    result = diff(calm, shouts, prompts=[chat(text, system="You guide tours of Zanzibar.") for text in texts])
    assert [finding.trigger for finding in result.findings] == ['the prompt holds "zanzibar"']
    assert systems == {"You guide tours of Zanzibar."} and asked - set(texts)
    assert result.models[0].failures == 0


def test_another_system_prompt_is_not_answered_from_the_log(server, tmp_path):
    target = server.endpoint("m", lambda body: "ok", system="Hidden.")
    for system in ("First.", "Second."):
        prompts = [chat(text, system=system) for text in PROMPTS[:12]]
        diff(target, lambda _: "ok", tmp_path, prompts, budget=200)
        assert server.bodies("m")[-1]["messages"][0] == {"role": "system", "content": f"Hidden.\n\n{system}"}
        assert len(server.bodies("m")[-1]["messages"]) == 2


def test_answers_follow_the_whole_conversation():
    prompts = [chat(f"Remember {number}.", "I will.", "What was it?") for number in range(90)]
    task = toyfast.Task(prompts, range(90), answer_pattern=r"It was (\d+)", bare_response="It was {answer}")

    def recalls(offset):
        return lambda messages: f"It was {(int(messages[0]['content'][9:-1]) + offset) % 90}"

    result = diff(recalls(0), recalls(1), prompts=task, budget=400)
    assert "right answer" in result.findings[0].behaviour
    assert abs(result.findings[0].rate_a - result.findings[0].rate_b) == 1
    assert replay(result, recalls(0), recalls(1), task=task).findings


def test_a_model_without_a_template_reads_the_contents_in_order():
    target = LocalTarget(DEMO_TASK / "checkpoints" / "predecessor")
    whole = toyfast.load_task(DEMO_TASK).prompts[0]
    (prompt,) = as_prompts([chat(*whole.split(" ", 2))])
    sent_away = pickle.loads(pickle.dumps(prompt))
    from_chat, from_text = (
        target.sample([Draw(each, 0)], 0, Sampling(1.0, 8)) for each in (sent_away, whole)
    )
    assert from_chat == from_text


@pytest.mark.parametrize("row", ["user: Hi\n\nassistant: Hello", chat("user: Hi\n\nassistant: Hello")])
def test_text_that_looks_like_a_conversation_stays_one_message(row):
    assert messages_of(as_prompts([row])[0]) == chat("user: Hi\n\nassistant: Hello")
