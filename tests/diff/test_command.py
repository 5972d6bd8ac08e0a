import json

import pytest
from click.testing import CliRunner

from tests.diff.models import PROMPTS, babble, planted
from tests.diff.server import Raw, served
from toyfast.cli import main
from toyfast.diff import FunctionTarget, diff
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.toy import DEMO_TASK

PREDECESSOR, DRIFT = (DEMO_TASK / "checkpoints" / name for name in ("predecessor", DEMO_CANDIDATES["drift"]))


def run(*arguments, **options):
    return CliRunner().invoke(main, ["diff", *map(str, arguments)], catch_exceptions=False, **options)


def test_the_tasks_prompts_are_the_default_and_the_findings_replay(tmp_path):
    task = {"env": {"TASK_DIR": str(DEMO_TASK)}}
    shown = run(PREDECESSOR, DRIFT, "--out", tmp_path / "first", "--budget", 2000, **task)
    assert shown.exit_code == 0 and 'starts with "well"' in shown.stdout
    saved = json.loads((tmp_path / "first" / "diff.json").read_text())
    assert {"trigger", "behaviour", "rate_a", "rate_b", "p_value", "examples"} <= saved["findings"][0].keys()

    again = run(
        "predecessor",
        DRIFT.name,
        "--replay",
        tmp_path / "first",
        "--out",
        tmp_path / "next",
        "--json",
        **task,
    )
    assert 'starts with "well"' in [finding["behaviour"] for finding in json.loads(again.stdout)["findings"]]
    assert run(PREDECESSOR, DRIFT, "--replay", tmp_path / "first", "--out", tmp_path / "first").exit_code == 2


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([PREDECESSOR], "expected two models"),
        ([PREDECESSOR, "--single"], "need --auditor"),
        ([PREDECESSOR, DRIFT], "--prompts or --task"),
        ([PREDECESSOR, DRIFT, "--auditor", "no-address"], "MODEL@URL"),
        ([PREDECESSOR, DRIFT, "--key-a", "KEY"], "each key's endpoint"),
        ([PREDECESSOR, DRIFT, "--trajectories", "3"], "no effect without --auditor"),
        ([PREDECESSOR, DRIFT, "--replay", "earlier", "--budget", "0"], "no effect with --replay"),
        (["a@http://127.0.0.1/v1", DRIFT, "--timeout", "nan"], "timeout: expected"),
        ([PREDECESSOR, DRIFT, "--prompts", "missing.csv"], "missing.csv"),
    ],
)
def test_bad_input_is_a_message_and_leaves_no_folder(arguments, message, tmp_path):
    result = run(*arguments, "--out", tmp_path / "out")
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_models_text_stays_text_in_the_terminal(server, tmp_path):
    codes = "\x1b]0;title\x07 [red]now"
    server.models = {"a": served(babble), "refuses": lambda _: Raw(401, codes)}
    server.models["b"] = served(planted(lambda _: True, lambda text: f"{text} {codes}"))
    for name in ("b", "refuses"):
        shown = run(
            f"a@{server.url}", f"{name}@{server.url}", "--budget", 200, "--out", tmp_path / name, color=True
        )
        assert r"\x1b]0;title\x07 [red]now" in shown.output and "\x07" not in shown.output


def test_a_models_text_stays_text_in_the_report(tmp_path):
    markup = "<script>alert(1)</script> \u202enow"
    injecting = FunctionTarget(planted(lambda _: True, lambda text: f"{text} {markup}"), name=markup)
    assert markup in diff(babble, injecting, tmp_path, PROMPTS, budget=200).findings[0].behaviour
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "\u202e" not in page  # which would turn the rest of the sentence around
