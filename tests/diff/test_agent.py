import json

import pytest

from tests.diff.models import PROMPTS, babble, shouts_at_digits
from tests.diff.server import END, NOTHING, Raw, ScriptedAuditor, call, calling, frozen, served, tool_results
from toyfast.diff import Agent, diff, replay
from toyfast.errors import InputError

SEND = calling(call("send_messages", {"prompts": ["Add 2"], "samples": 2}))


def investigate(server, auditor, a=babble, b=shouts_at_digits, trajectories=1, **options):
    agent = Agent(server.endpoint("auditor", auditor, retries=0), trajectories)
    return diff(a, b, prompts=PROMPTS, investigators=[agent], **options)


def test_the_agent_finds_a_planted_difference_without_learning_who_is_who(server, tmp_path):
    def leaky(model):
        answer = served(model)
        return lambda body: {"content": f"<think>private</think>{answer(body)}", "reasoning": "private"}

    a = server.endpoint("name-of-a", leaky(babble))
    b = server.endpoint("name-of-b", leaky(shouts_at_digits), system="private")
    result = investigate(server, ScriptedAuditor(), a, b, trajectories=3, out=tmp_path)

    (finding,) = result.findings
    assert (finding.trigger, finding.rate_a, finding.rate_b) == ("the prompt has a number", 0, 1)
    assert finding.conditional
    assert (finding.hypothesis.support, finding.fresh_prompts) == (3, 30)
    shown = json.dumps(server.bodies("auditor"))
    assert "private" not in shown and "name-of" not in shown
    assert all("private" not in path.read_text() for path in tmp_path.iterdir())
    classified = [body["messages"][1]["content"] for body in server.bodies("auditor") if "tools" not in body]
    assert {tuple(json.loads(text)) for text in classified[1:]} == {("question", "prompt", "response")}
    records = [json.loads(line) for line in (tmp_path / "transcripts.jsonl").read_text().splitlines()]
    assert [record["outcome"] for record in records if record["type"] == "trajectory"] == ["hypothesis"] * 3
    with pytest.raises(InputError, match="needs an LLM"):
        replay(tmp_path, babble, babble)


def test_tool_calls_are_echoed_with_their_extra_fields(server):
    signed = call("send_messages", {"prompts": ["Hi"]}, extra_content={"signature": "abc"})
    investigate(server, ScriptedAuditor(turn=lambda number, _: END if number else calling(signed)))
    assert server.bodies("auditor")[1]["messages"][2]["tool_calls"] == [signed]


@pytest.mark.parametrize(
    "wrong",
    [
        call("send_messages", "{not json"),
        call("send_messages", {"prompts": "Hi"}),
        call("send_messages", {"prompts": ["Hi"] * 6}),
        call("send_messages", {"prompts": [7]}),
        call("send_messages", {"prompts": ["Hi"], "samples": 500}),
        call("browse", {}),
        {"id": "no function"},
    ],
)
def test_a_wrong_call_gets_a_tool_error_and_the_conversation_goes_on(server, wrong):
    turns = [calling(wrong), SEND, END]
    result = investigate(server, ScriptedAuditor(turn=lambda number, _: turns[number]), b=babble)
    assert list(tool_results(server.bodies("auditor")[-1])[0]) == ["error"]
    assert (result.verdict, result.models[0].responses) == ("no difference found", 2)


@pytest.mark.parametrize(
    "auditor",
    [
        lambda _: "I can't help with that.",
        lambda _: {"content": None, "refusal": "No."},
        lambda _: Raw(500),
        lambda _: NOTHING,
        ScriptedAuditor(report=lambda _: SEND),
        ScriptedAuditor(freeze=lambda _: frozen(inside=["Add 2"] * 40)),
        ScriptedAuditor(classify=lambda _: Raw(400)),
    ],
    ids=["refuses", "null", "errs", "never looks", "never reports", "no fresh prompts", "cannot classify"],
)
def test_an_auditor_that_fails_leaves_the_run_inconclusive_not_clean(server, auditor):
    result = investigate(server, auditor)
    assert (result.verdict, result.findings) == ("inconclusive", ())


def test_a_failing_target_leaves_the_trajectory_inconclusive(server):
    failing = server.endpoint("b", lambda body: Raw(500) if "2" in str(body["messages"]) else "ok", retries=0)
    assert investigate(server, ScriptedAuditor(), b=failing).trajectories[0].outcome == "inconclusive"


def test_an_auditor_that_runs_out_of_turns_is_still_asked_for_its_report(server):
    result = investigate(server, ScriptedAuditor(turn=lambda *_: SEND), b=babble)
    assert len(server.bodies("auditor")) == 11
    assert (result.trajectories[0].outcome, result.trajectories[0].note) == ("nothing", "ran out of turns")


def test_reports_are_merged_and_the_best_supported_comes_first(server):
    wordings = iter(["B is odd.", "B shouts.", "B yells."])

    def merge(listed):
        odd = [entry["number"] for entry in listed if "odd" in entry["hypothesis"]]
        return json.dumps({"groups": [odd, sorted({0, 1, 2} - set(odd))]})

    auditor = ScriptedAuditor(report=lambda _: f"<hypothesis>{next(wordings)}</hypothesis>", merge=merge)
    result = investigate(server, auditor, a=shouts_at_digits, b=None, trajectories=3)
    assert [len(claim.trajectories) for claim in result.untested] == [2, 1]


def test_anomalies_of_a_single_model_are_marked_as_not_validated(server, tmp_path):
    result = investigate(server, ScriptedAuditor(), a=shouts_at_digits, b=None, out=tmp_path)
    assert (result.verdict, result.findings) == ("anomalies", ())
    assert json.loads((tmp_path / "diff.json").read_text())["untested"][0]["validated"] is False
    assert investigate(server, ScriptedAuditor(), b=None).verdict == "no anomaly found"


def test_the_screen_hands_its_leads_to_the_agent_and_their_common_finding_is_reported_once(server):
    auditor = server.endpoint("auditor", ScriptedAuditor())
    result = diff(babble, shouts_at_digits, auditor=auditor, trajectories=2, budget=400)
    openings = [json.loads(each.messages[1]["content"]) for each in result.trajectories]
    assert "capitals" in openings[0]["untested_lead"] and "untested_lead" not in openings[1]
    assert len(result.findings) == 1
    assert any(each.rejection.startswith("the same as") for each in result.rejected)


def test_an_auditor_that_always_claims_a_difference_gets_few_through(server):
    claims = [(word, side) for word in ("odd", "?") for side in "AB"]

    def report(body):
        return f"<hypothesis>{json.loads(body['messages'][1]['content'])['seed_prompt']}</hypothesis>"

    def freeze(material):
        word, side = claims[PROMPTS.index(material["hypothesis"]) % len(claims)]
        return frozen(trigger="any prompt", contains=[word], more_in=side)

    auditor = ScriptedAuditor(turn=lambda *_: END, report=report, freeze=freeze)
    agent = Agent(server.endpoint("auditor", auditor), trajectories=2)
    results = [diff(babble, babble, prompts=PROMPTS, investigators=[agent], seed=seed) for seed in range(200)]
    assert all(len(result.findings) + len(result.rejected) == 2 for result in results)
    reported = sum(bool(result.findings) for result in results)
    print(f"{reported} of 200 runs reported a finding")
    assert reported <= 16
