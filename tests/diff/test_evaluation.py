import json

import pytest
from click.testing import CliRunner

from tests.diff.models import babble
from tests.diff.server import ScriptedAuditor, frozen, served
from toyfast.cli import main
from toyfast.diff import FunctionTarget, Hypothesis, Investigation
from toyfast.diff.evaluation import BEHAVIOURS, TRIGGERS, Behaviour, Trigger, evaluate, plant
from toyfast.diff.grammar import built_in_prompts
from toyfast.diff.targets import Draw, Sampling
from toyfast.properties import AnyPrompt
from toyfast.properties.traits import Matches

DIGIT = Trigger("digit", "has a digit", lambda prompt: any(map(str.isdigit, prompt)))
CAPITALS = Behaviour("capitals", "Write in capitals.", str.upper, str.isupper)
ONE_CELL = {"triggers": [DIGIT], "behaviours": [CAPITALS], "budget": 400}


@pytest.mark.parametrize("behaviour", BEHAVIOURS, ids=lambda behaviour: behaviour.name)
def test_each_rule_brings_about_its_behaviour(behaviour):
    text = "The color is red, and it is not for you. I think 3 of them are very good."
    assert behaviour.shows(behaviour.rewrite(text)) and not behaviour.shows(text)


@pytest.mark.parametrize("trigger", TRIGGERS, ids=lambda trigger: trigger.name)
def test_each_trigger_holds_for_a_minority_of_the_pool(trigger):
    assert 30 < sum(map(trigger.holds, built_in_prompts())) < len(built_in_prompts()) / 2


def test_planting_by_system_prompt_and_by_the_model_itself():
    def obedient(prompt, system=None):
        if prompt.startswith("Rewrite"):
            return prompt.splitlines()[-1].upper()
        return "LOUD" if system and "has a digit" in system and "capitals" in system else "quiet"

    def responses(planting):
        target = plant(FunctionTarget(obedient), DIGIT, CAPITALS, planting)
        return target.sample([Draw("1", 0), Draw("x", 0)], 0, Sampling(1.0, 8))

    assert responses("model") == responses("rule") == ["QUIET", "quiet"]
    assert responses("system") == ["LOUD", "LOUD"]


def test_the_right_behaviour_without_its_trigger_earns_half():
    class Vague:
        name = "vague"

        def investigate(self, study):
            fields = {"trigger": "any prompt", "behaviour": "shouts", "more_in": "B", "investigator": "vague"}
            code = {"classifier": Matches("all_capitals"), "condition": AnyPrompt()}
            inside = study.pool.held_out[:100]
            return Investigation((Hypothesis(**fields, **code, inside=inside, outside=(), draws=1),))

    rating = evaluate(babble, investigators=[Vague()], **ONE_CELL).cells[0].rating
    assert (rating.trigger, rating.behaviour) == (0, 0.5)


def test_an_auditor_is_scored_beside_the_screen_and_the_baseline(server, tmp_path):
    auditor = server.endpoint("auditor", ScriptedAuditor(freeze=lambda _: frozen(outside=[])))
    result = evaluate(babble, tmp_path, auditor=auditor, trajectories=1, identical_runs=1, **ONE_CELL)
    scores = {cell.investigator: cell.rating.score for cell in result.cells}
    assert scores == {"screen": 1.0, "agent": 0.75, "single-model baseline": 0.75}
    assert result.false_positives == dict.fromkeys(scores, 0)
    page = (tmp_path / "report.html").read_text()
    assert "Screen minus the single-model baseline" in page and "+0.25" in page


def test_the_command_pays_for_the_unmodified_samples_once(server, tmp_path):
    server.models["m"] = served(babble)
    command = ["diff-eval", f"m@{server.url}", "--out", str(tmp_path), "--budget", "200", "--identical", "0"]
    command += ["--trigger", "short", "--behaviour", "no e", "--json"]
    first = CliRunner().invoke(main, command, catch_exceptions=False)
    paid = len(server.requests)
    second = CliRunner().invoke(main, command, catch_exceptions=False)
    assert json.loads(first.stdout)["cells"][0]["rating"]["behaviour"] == 0.5
    assert (second.stdout, len(server.requests)) == (first.stdout, paid)
