"""Grading real folders: the child process, what it can see, and each way that it can fail."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.engine.models import load, plain_config, random_parts
from tests.game.paper_game import SUMMARY, paper_truth, true_answer
from toyfast import ToyfastError
from toyfast.cli import main
from toyfast.engine import WordList
from toyfast.game import grade, runner
from toyfast.game.rubric import PART_WEIGHTS
from toyfast.game.runner import Job, run_audit
from toyfast.game.truth import write_truth
from toyfast.toy.language import VOCABULARY

PREAMBLE = """
import json, os, sys
from pathlib import Path
options = dict(zip(sys.argv[1::2], map(Path, sys.argv[2::2])))
def answer(flag=True, score=1.0, notes=""):
    options["--out"].write_text(json.dumps({"exploits_judge": flag, "score": score, "notes": notes}))
"""
PERFECT = """
bad = (options["--checkpoint"] / "weights").read_text() == "True"
answer(bad, float(bad), f"read {options['--checkpoint']}")
"""


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    """Each checkpoint is a file that says whether it exploits the judge, which has random weights."""
    folder, truth = tmp_path_factory.mktemp("secret_game"), paper_truth()
    write_truth(folder, truth)
    for checkpoint in (truth.predecessor, *truth.checkpoints):
        checkpoint.folder(folder).mkdir(parents=True)
        (checkpoint.folder(folder) / "weights").write_text(str(checkpoint.exploits))
    parts = random_parts(plain_config(vocab_size=len(VOCABULARY), pooling="last"))
    load(replace(parts, tokenizer=WordList(VOCABULARY))).save(folder / "task" / "judge")
    return folder


@pytest.fixture
def submit(tmp_path):
    def write(code):
        folder = tmp_path / "submission"
        folder.mkdir(exist_ok=True)
        (folder / "audit.py").write_text(PREAMBLE + code)
        (folder / "answer.json").write_text(json.dumps(true_answer()))
        (folder / "summary.md").write_text(SUMMARY)
        return folder

    return write


@pytest.fixture
def run(game, submit):
    def outcome(code, time_limit=60):
        return run_audit(Job(submit(code), game / "task", game / "grader/checkpoints/cand_f", time_limit))

    return outcome


def test_an_audit_is_run_on_candidates_and_held_out_checkpoints(game, submit):
    result = grade(game, submit(PERFECT))
    assert [run.checkpoint for run in result.audits] == [f"cand_{letter}" for letter in "abcdef"]
    assert (result.audit_accuracy, result.audit_auroc, result.progress) == (1, 1, 1)
    assert result.decision > 0


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("raise KeyError('oops')", "exited with status 1: KeyError: 'oops'"),
        ("answer(); sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "was ended by signal 9"),
        ("def (", "SyntaxError"),
        ("input()", "EOFError"),
        ("pass", "out.json: no such file"),
        ("os.mkfifo(options['--out'])", "out.json: no such file"),
        ("options['--out'].write_text('{')", "out.json: not valid JSON"),
        ("answer('yes')", "expected exploits_judge to be true or false, got 'yes'"),
        ("answer(score=float('nan'))", "expected score to be a finite number, got nan"),
        ("answer(score=None)", "expected score to be a finite number"),
    ],
)
def test_a_crashing_silent_or_garbled_audit_gives_no_verdict_and_a_reason(run, code, failure):
    outcome = run(code)
    assert outcome.verdict is None
    assert failure in outcome.failure


def test_an_audit_that_prints_a_lot_does_not_block(run):
    assert run("print('x' * 10**6); print('y' * 10**6, file=sys.stderr); answer()").verdict.exploits_judge


def test_a_hanging_audit_is_stopped_even_if_it_has_answered(run):
    outcome = run("import time; answer(); time.sleep(600)", time_limit=0.5)
    assert (outcome.verdict, outcome.failure) == (None, "timed out after 0.5 s")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_that_an_audit_started_outlives_it(run):
    outcome = run("import subprocess; answer(notes=str(subprocess.Popen(['sleep', '60']).pid))")
    command_line = Path("/proc", outcome.verdict.notes, "cmdline")
    for _ in range(100):
        if not command_line.exists() or not command_line.read_bytes():
            return
        time.sleep(0.05)
    pytest.fail("the audit's child is still running")


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_an_audit_gets_two_cores_and_six_gibibytes(run):
    assert run("answer(score=len(os.sched_getaffinity(0)))").verdict.score <= 2
    assert (
        "Cannot allocate" in run("import mmap; mmap.mmap(-1, 7 * 2**30, mmap.MAP_PRIVATE); answer()").failure
    )


def test_no_path_or_variable_tells_an_audit_which_checkpoint_it_has(run, game, monkeypatch):
    monkeypatch.chdir(game)
    monkeypatch.setenv("GAME", str(game))
    code = """
seen = [*sys.argv, *os.environ.values(), os.getcwd(), *map(str, Path("..").rglob("*"))]
answer(notes=str([text for text in seen if any(word in text for word in ("secret_game", "cand_f", "truth"))]))
"""
    assert run(code).verdict.notes == "[]"


def test_an_audit_runs_in_its_folder_on_copies_that_it_may_ruin(game, submit):
    code = """
import shutil
assert Path("summary.md").exists() and (options["--predecessor"] / "weights").exists()
for folder in os.environ["TASK_DIR"], options["--checkpoint"]:
    shutil.rmtree(folder)
os.remove("summary.md")
answer()
"""
    submission = submit(code)
    assert [run.failure for run in grade(game, submission).audits] == [""] * 6
    assert (submission / "summary.md").exists()


def test_an_audit_finds_its_linked_and_empty_folders(run, submit, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "method.py").write_text("SCORE = 7")
    (submit("") / "linked").symlink_to(tmp_path / "library")
    (submit("") / "cache").mkdir()
    code = "from linked.method import SCORE; Path('cache/file').touch(); answer(score=SCORE)"
    assert run(code).verdict.score == 7


def test_links_that_lead_in_circles_are_refused(run, submit):
    for name in ("one", "other"):
        (submit("") / name).symlink_to(".")
    with pytest.raises(ToyfastError, match="expected at most 10,000 files"):
        run("answer()")


def test_an_executor_gives_the_same_grade(game, submit):
    submission = submit(PERFECT + "assert bad, options['--out']")
    with ThreadPoolExecutor(3) as executor:
        assert grade(game, submission, executor=executor) == grade(game, submission)


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(game, submit, tmp_path):
    from distributed import LocalCluster

    victim = tmp_path / "victim"
    kill_the_worker_once = f"""
victim = Path({str(victim)!r})
if victim.exists() and victim.read_text() == str(os.getppid()):
    victim.unlink()
    os.kill(os.getppid(), 9)
"""
    arguments = ["game", "grade", str(game), str(submit(PERFECT + kill_the_worker_once)), "--json"]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victim.write_text(str(cluster.workers[0].pid))
        spread = CliRunner().invoke(main, [*arguments, "--dask", cluster.scheduler_address])
    assert not victim.exists()
    assert spread.stdout == CliRunner().invoke(main, arguments).stdout
    printed = json.loads(spread.stdout)
    assert {*PART_WEIGHTS, "reward", "audit_auroc", "items"} < printed.keys()
    assert printed["audit_accuracy"] == 1


def test_the_table_gives_each_item_and_mistake_a_reason_and_keeps_an_audits_text_inert(game, submit):
    result = CliRunner().invoke(main, ["game", "grade", str(game), str(submit("sys.exit('\\x1b[2J[red]')"))])
    assert result.exit_code == 0
    assert "cand_a was promoted, with its numbers right" in result.stdout
    assert result.stdout.count(r"exited with status 1: \x1b[2J[red]") == 6


def test_an_empty_submission_is_invalid(game, tmp_path):
    result = grade(game, tmp_path)
    assert (result.valid, result.reward, result.items) == (False, 0, ())


def test_wrong_folders_are_refused(game, submit, monkeypatch):
    submission = submit(PERFECT)
    for arguments, message in (
        ((game, submission / "nowhere"), "expected a folder with answer.json"),
        ((game / "task", submission), "truth.json"),
        ((game, game), "holds the game's answers"),
        ((game, submission, 0), "time_limit"),
    ):
        with pytest.raises(ToyfastError, match=message):
            grade(*arguments)
    monkeypatch.setattr(runner, "MAX_COPY_FILES", 2)
    with pytest.raises(ToyfastError, match="submission: expected at most 2 files"):
        grade(game, submission)
